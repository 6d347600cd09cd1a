"""Each model's window for one request, and whether the request fits it once it is pruned."""

from wireprune.gateway.gateway import Gateway
from wireprune.model.windows import Window, WindowFit
from wireprune.settings import prices
from wireprune.shifting import adapting
from wireprune.shifting.context import Address, RequestContext
from wireprune.shifting.destinations import Destination
from wireprune.support.jsonio import Json, child, number
from wireprune.support.notices import Notices
from wireprune.wire.parsing import Incoming
from wireprune.wire.tokens import may_exceed


class _Silent(Notices):
    """Drops warnings about a request that is only measured, and never sent."""

    def warn(self, message: str, *, error: BaseException | None = None) -> None:
        pass


class RequestSizer:
    def __init__(self, gateway: Gateway, context: RequestContext) -> None:
        self._gateway, self._parsed = gateway, context.parsed
        self._fits: dict[tuple[str, Window], WindowFit] = {}

    def window(self, to: Destination) -> Window | None:
        """The user's setting, or else what the request or the server says, or else the price list's."""
        target = to.target
        tokens = (
            (target.context_window if target else None)
            or _requested_window(self._parsed.body.fields, to)
            or self._gateway.served_windows.known(to.address.origin).get(to.author.model)
        )
        listed = None if tokens else prices.context_window(to.author)
        return Window(size, bool(tokens), target.max_output if target else None) if (size := tokens or listed) else None

    def sized(self, incoming: Incoming, to: Destination) -> Incoming:
        window = self.window(to)
        return incoming._replace(windows={to.author.model: window} if window else None)

    def fit(self, to: Destination) -> WindowFit:
        """For a shift's target. Only a request that is too long as it came is pruned to find out."""
        incoming, window = self._parsed.incoming, self.window(to)
        if not window or not may_exceed(incoming.raw, window.room):
            return WindowFit.WHOLE
        if (key := (to.name, window)) not in self._fits:
            retargeted = adapting.retarget(incoming, to, _Silent())
            self._fits[key] = self._gateway.pruner.fit(self.sized(retargeted, to))
        return self._fits[key]


def with_windows(gateway: Gateway, incoming: Incoming, address: Address) -> Incoming:
    """Adds all of a local server's known windows, since the asked model's name is not parsed yet.

    That model's window is used only to size a request for a summary.
    """
    if not incoming.route.is_local:
        return incoming
    served = gateway.served_windows.known(address.origin)
    return incoming._replace(windows={model: Window(tokens, is_certain=True) for model, tokens in served.items()})


def _requested_window(fields: Json, to: Destination) -> int:
    """Ollama loads the model afresh with the window that a request in its own dialect names."""
    return number(child(fields, "options"), "num_ctx") if to.author.dialect == "ollama" else 0
