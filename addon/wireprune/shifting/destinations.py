"""Where a target would take one request, or why it can't."""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

from wireprune.catalog.routes import Route, RouteTable
from wireprune.catalog.shifting import CROSS_HOST, adaptation_for, move_for
from wireprune.model.fits import Fits
from wireprune.model.history import Author
from wireprune.model.shifts import Adaptation, Shift, ShiftState
from wireprune.settings.shift import ShiftSettings, Target
from wireprune.shifting import other_dialects
from wireprune.shifting.context import Address, RequestContext


class UnusableTarget(Exception):
    """A target can't take this request. The message says why."""


class Destination(NamedTuple):
    name: str  # empty for the model that the agent asks for
    author: Author
    address: Address
    route: Route
    target: Target | None = None
    adaptation: Adaptation = "current"
    crosses: bool = False  # to another host or account, so nothing of the agent's may identify it
    is_other_host: bool = False
    translates: bool = False  # it speaks another dialect than the agent
    fits: Fits = Fits()  # the router adds them when an attempt is to leave

    @property
    def is_plain(self) -> bool:
        return self.adaptation in ("plain", "plain-2")

    @property
    def is_asked(self) -> bool:
        """Whether it is the model that the agent asks for, on the agent's own host."""
        return not self.name


class Destinations:
    def __init__(
        self,
        context: RequestContext,
        settings: ShiftSettings,
        routes: RouteTable,
        state: ShiftState,
    ) -> None:
        self._context, self._settings, self._routes, self._pinned = context, settings, routes, state.adaptations
        self._active = {shift.target: shift.name for shift in state.shifts if shift.state == "active"}
        # Where the agent sent the request.
        self.home = Destination("", context.asked, context.address, context.parsed.incoming.route)

    def named(self, name: str) -> Destination:
        """Raises UnusableTarget."""
        if not name:
            return self.home
        asked, agent = self._context.asked, self._context.agent
        # A request that can't go to another host in its own form, as from Vertex, may still go in translation.
        can_move = move_for(asked.dialect, unquote(self.home.address.path.partition("?")[0]))
        if not (target := self._settings.target_named(name, asked.dialect if can_move else "")):
            raise UnusableTarget("it is no longer in the settings")
        if target.dialect != asked.dialect:
            return self._translated(name, target)
        if agent.tells_apart(asked.model, target.model):
            raise UnusableTarget(f"{agent.name} gives {asked.model} and {target.model} different tools")
        address = self._moved(target) if target.url else self._renamed(target.model)
        is_other_host = address.origin != self.home.address.origin
        crosses = is_other_host or target.has_key
        route = self._routes.route(address.host, address.port, address.path, any_host=True)
        if not route or route.endpoint.dialect != asked.dialect:
            raise UnusableTarget("its model's name can't be put in this request's URL")
        if not target.url:
            route = route._replace(provider=self.home.route.provider)  # in transparent mode the host is an address
        dialect = self._context.parsed.incoming.dialect
        author = Author(asked.dialect, route.provider.name, route.model or dialect.model_named(target.model))
        if author == asked and not crosses:
            return self.home
        if crosses:
            self._check_crossing(is_host_bound=self._context.is_host_bound)
        adaptation = self._pinned.get(author) or adaptation_for(author, target.plain)
        if author == asked and not target.plain:
            adaptation = "current"  # a second key: the agent wrote the request for this very model
        return Destination(name, author, address, route, target, adaptation, crosses, is_other_host)

    def was_removed(self, shift: Shift) -> bool:
        """Whether its target has left the settings. Only a move by hand may use a PROVIDER/MODEL that they lack."""
        if shift.cause == "manual":
            return not self._settings.target_named(shift.name)
        return bool(shift.name) and shift.name not in (*self._settings.targets, *self._settings.used_names)

    def names_another(self, shift: Shift) -> bool:
        """Whether the settings now give the shift's target another model than when it began."""
        try:
            return bool(shift.name) and self.named(shift.name).author.model != shift.target.model
        except UnusableTarget:
            return False

    def sole_holder(self, shifts: Iterable[Shift]) -> Destination | None:
        """The other host that holds this request's history, if the agent won't send it again."""
        context = self._context
        if not context.parsed.fields.is_delta or context.resends or not context.last_turn:
            return None
        for shift in shifts:
            with suppress(UnusableTarget):
                if (to := self.named(shift.name)).crosses and self._holds_history(to):
                    return to
        return None

    def can_reach(self, destination: Destination) -> bool:
        """A history that the server holds can change model only if the agent will send it whole."""
        return self._context.resends or not self.needs_whole(destination)

    def needs_whole(self, destination: Destination) -> bool:
        context = self._context
        if not context.parsed.fields.is_delta:
            return False
        is_plain = destination.is_plain and destination.author.dialect == "anthropic"  # it has no threads
        return is_plain or destination.translates or not self._holds_history(destination)

    def _holds_history(self, destination: Destination) -> bool:
        """Two accounts of one model are one author, so it is the shift in force that says which has the history."""
        context = self._context
        holder = (context.last_turn and context.last_turn.author) or context.asked
        name = self._active.get(holder, "" if holder == context.asked else destination.name)
        return (destination.author, destination.name) == (holder, name)

    def _translated(self, name: str, target: Target) -> Destination:
        context = self._context
        if obstacle := other_dialects.obstacle(context, target):
            raise UnusableTarget(obstacle)
        path = other_dialects.path_for(target, streams=context.is_streamed)
        address = _address_of(target)._replace(path=path)
        route = self._routes.route(address.host, address.port, path, any_host=True)
        if not route or route.endpoint.dialect != target.dialect:
            raise UnusableTarget("its model's name can't be put in a URL")
        author = Author(target.dialect, route.provider.name, route.model or target.model)
        is_known_free = other_dialects.goes_on_with(context, author)
        self._check_crossing(is_host_bound=not is_known_free and other_dialects.is_host_bound(context))
        target = other_dialects.with_key_header(target)
        return Destination(
            name,
            author,
            address,
            route,
            target,
            crosses=True,
            is_other_host=address.origin != self.home.address.origin,
            translates=True,
        )

    def _renamed(self, model: str) -> Address:
        address, route = self.home.address, self.home.route
        if not route.model:
            return address
        path, mark, query = address.path.partition("?")
        before, _, after = unquote(path).rpartition(route.model)
        return address._replace(path=quote(before, "/:@") + quote(model, "@") + quote(after, "/:") + mark + query)

    def _moved(self, target: Target) -> Address:
        path, _, query = self.home.address.path.partition("?")
        base = _address_of(target)
        if base.origin == self.home.address.origin and path.startswith(f"{base.path}/") and not target.has_key:
            return self._renamed(target.model)
        if not (move := move_for(target.dialect, unquote(path))):
            raise UnusableTarget("this form of request can't go to another host")
        kept = "&".join(pair for pair in move.keeps_query if pair in query.split("&"))
        new_path = base.path + move.to.format(model=quote(target.model, "@"))
        return base._replace(path=f"{new_path}?{kept}" if kept else new_path)

    def _check_crossing(self, *, is_host_bound: bool) -> None:
        context = self._context
        if context.kind == "warm-up":
            raise UnusableTarget("warm-ups and token counts stay on their own host")
        if context.over_websocket and not context.agent.leaves_websocket:
            raise UnusableTarget(
                f"a WebSocket can't change host, and {context.agent.name} is not known to go on over HTTP"
            )
        body = context.parsed.body
        if is_host_bound:
            raise UnusableTarget(
                "the history has encrypted content or an MCP server's token, which must stay with its own host"
            )
        if field := next(filter(body.fields.get, CROSS_HOST.host_bound_fields), None):
            raise UnusableTarget(f"the request sets `{field}`, so the agent will look for the reply on its own host")


def _address_of(target: Target) -> Address:
    url = urlsplit(target.url)
    return Address(url.scheme, url.hostname or "", url.port or (443 if url.scheme == "https" else 80), url.path)
