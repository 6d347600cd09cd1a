"""Servers that run models on the user's own machine."""

from wireprune.catalog.tables import AnyCase, Row, rows


class LocalServer(Row):
    name: str
    port: int
    command: str = ""
    process: AnyCase | None = None
    page: str
    listing: str = ""
    window: tuple[str, ...]
    loads: str = ""


class _Hosted(Row):
    model: AnyCase


SERVERS = rows("local.toml", "server", LocalServer)
BY_PORT = {server.port: server for server in SERVERS}
OWN_PORTS = tuple(server.port for server in SERVERS if not server.process)  # hardly anything else listens on these
_HOSTED = rows("local.toml", "hosted", _Hosted)


def is_hosted(model: str) -> bool:
    return any(row.model.search(model) for row in _HOSTED)
