"""Opens a proxy's port before mitmproxy has loaded, so that clients wait for it instead of being refused."""

import asyncio
import os
import socket
from typing import Any

from wireprune.support.errors import UserError


class HoldingLoop(asyncio.SelectorEventLoop):
    """An event loop that listens at once, and gives that socket to mitmproxy when it creates its server.

    mitmproxy has no option to take an open socket.
    """

    def __init__(self, host: str, port: int) -> None:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__()
        try:
            self._listener = socket.create_server((host, port), family=family)
        except OSError as error:
            raise UserError(f"port {port} could not be opened again: {os.strerror(error.errno or 0)}") from None

    async def create_server(self, protocol_factory: Any, *_: Any, **options: Any) -> asyncio.Server:
        return await super().create_server(protocol_factory, sock=self._listener, **options)
