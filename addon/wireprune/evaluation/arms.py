"""The forms in which one history is sent: untouched, flattened, and through the real rewrite in each style."""

from collections.abc import Callable
from functools import partial
from itertools import groupby

from wireprune.evaluation.tools import Json
from wireprune.proxy.offline import OfflineProxy

BASELINE = "untouched"

# A URL tells the rewrite the dialect, and whether the server is a local one. Nothing is sent there.
ANY_URL = "http://127.0.0.1/v1/chat/completions"


def _flatten(body: Json, switch: int, url: str) -> Json:
    """The control: calls and results as text in the assistant's voice, which the proxy itself never writes."""
    messages: list[Json] = []
    for role, run in groupby(body["messages"][:switch], lambda m: "assistant" if m["role"] == "tool" else m["role"]):
        messages.append({"role": role, "content": "\n".join(map(_as_text, run))})
    if messages[-1]["role"] == "assistant":
        # Servers would refuse the request, or continue that message instead of replying.
        messages.append({"role": "user", "content": "Continue."})
    return body | {"messages": messages + body["messages"][switch:]}


def _as_text(message: Json) -> str:
    if message["role"] == "tool":
        return f"[Tool result: {message['content']}]"
    calls = [call["function"] for call in message.get("tool_calls", [])]
    lines = [message["content"], *(f"[Called {call['name']}({call['arguments']})]" for call in calls)]
    return "\n".join(filter(None, lines))


def _rewrite(body: Json, switch: int, url: str, style: str) -> Json:
    """Prunes the request as if another model had written the turns before `switch`, and its own model the rest."""
    messages = body["messages"]
    url = url if style == "auto" else ANY_URL  # only `auto` depends on the server
    with OfflineProxy(style=style) as proxy:
        for index, message in enumerate(messages):
            if message["role"] == "assistant":
                author = f"before-{body['model']}" if index < switch else body["model"]
                request = body | {"model": author, "messages": messages[:index]}
                proxy.exchange(url, request, _completion(message))
        return proxy.exchange(url, body)


def _completion(message: Json) -> Json:
    finish_reason = "tool_calls" if "tool_calls" in message else "stop"
    return {"object": "chat.completion", "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}]}


# An arm takes the agent's request, the number of its messages that came before the switch, and the server's URL.
ARMS: dict[str, Callable[[Json, int, str], Json]] = {
    BASELINE: lambda body, switch, url: body,
    "flattened": _flatten,
    "inline": partial(_rewrite, style="inline"),
    "record": partial(_rewrite, style="record"),
    "native": partial(_rewrite, style="native"),
    "auto": partial(_rewrite, style="auto"),
}

# The arms that a user can have, and the setting that gives each.
SETTINGS = {BASELINE: "mode=off", "inline": "style=inline", "record": "style=record", "native": "style=native"}
