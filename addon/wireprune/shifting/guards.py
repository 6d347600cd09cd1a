"""Checks that a request may go to a target at all.

- A target's key is spent only for the user's own agent, and a web page reaches no other host at all.
- A request that asks whether an action is safe goes only to the host that the agent trusts with it.
- A request that is about one of the provider's own tools goes only where that tool runs.
"""

from collections.abc import Callable

from wireprune.catalog.callers import SERVER_TOOLS, VERDICTS, ServerTools
from wireprune.shifting import accounts
from wireprune.shifting.context import RequestContext
from wireprune.shifting.destinations import Destination, UnusableTarget
from wireprune.support import jsonio
from wireprune.support.jsonio import Json
from wireprune.wire.body import unwrapped

# Says why the other end of the connection is not the user's own, or gives "" if it is. The first call is costly.
type PeerCheck = Callable[[], str]


def check(context: RequestContext, to: Destination, peer: PeerCheck | None) -> None:
    """Raises UnusableTarget."""
    if not to.target:
        return
    is_plain = to.is_plain or bool(to.target.plain) or to.translates  # each leaves server tools out
    if is_plain or to.is_other_host:
        if _asks_for_verdict(context):
            raise UnusableTarget("the request asks whether an action is safe, which is not left to a third party")
        row = SERVER_TOOLS.get(context.asked.dialect)
        if row and (tool := _needed_tool(context, row)) and (is_plain or not _runs_server_tools(to, row)):
            raise UnusableTarget(f"the request is for the provider's own tool {tool}, which the target can't run")
    if to.crosses and accounts.is_from_web_page(context.parsed.incoming.headers):
        raise UnusableTarget("the request comes from a web page (it has a browser's Origin or Sec-Fetch-Site header)")
    if to.target.has_key:
        if not accounts.credentials(context):
            raise UnusableTarget(
                "its key is not spent for a request that has no key of its own. "
                "If your server needs none, give the agent any key, such as `local`"
            )
        if peer and (reason := peer()):
            raise UnusableTarget(f"its key is spent only for your own programs, and {reason}")


def _asks_for_verdict(context: RequestContext) -> bool:
    fields = context.parsed.body.fields
    system, stops = fields.get("system"), fields.get("stop_sequences")
    blocks = [jsonio.string(block, "text") for block in jsonio.objects(fields, "system")]
    texts = [system] if isinstance(system, str) else blocks
    marks = {**jsonio.child(fields, "client_metadata"), **context.parsed.incoming.headers}
    return any(
        (row.system and any(row.system.match(text.lstrip()) for text in texts))
        or (row.stop and isinstance(stops, list) and row.stop in stops)
        or (row.model and row.model.search(context.asked.model))
        or any(marks.get(name) == value for name, value in row.marks.items())
        for row in VERDICTS
    )


def _needed_tool(context: RequestContext, row: ServerTools) -> str:
    """The server tool that the request depends on: one that it forces, or any if it has no tools of the agent's."""
    fields = unwrapped(context.parsed.body.fields)
    tools, choice = jsonio.objects(fields, "tools"), jsonio.child(fields, "tool_choice")
    named = [tool for tool in tools if "name" in choice and tool.get("name") == choice["name"]]
    if forced := next((kind for tool in (choice, *named) for kind in _kinds(tool) if row.tool.fullmatch(kind)), ""):
        return forced
    kinds = [kind for tool in tools for kind in _kinds(tool)]
    if not all(map(row.tool.fullmatch, kinds)):
        return ""
    return next(iter(kinds), "") or next((name for name in row.fields if fields.get(name) is not None), "")


def _kinds(tool: Json) -> list[str]:
    return [jsonio.string(tool, "type")] if "type" in tool else list(tool)


def _runs_server_tools(to: Destination, row: ServerTools) -> bool:
    return bool(to.target and to.target.plain is False) or bool(row.model and row.model.search(to.author.model))
