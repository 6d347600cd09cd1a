"""A provider that takes no broken turn of any kind, in any dialect. A test turns it on with `refuse_broken_turns`."""

import base64
import json
import re

PLAIN = re.compile(r"[a-zA-Z0-9_-]{1,64}")
BASE64 = re.compile(r'[",]([A-Za-z0-9+/]{60,}=*)"')
ICON = b"\0\0\1\0"
RULE = "broken turn"


def refuse_broken_turns(provider, message=None, *, status=400, **where):
    """The error names the fault, unless a message is given."""
    provider.add_rule(first_fault, message or first_fault, status=status, name=RULE, **where)


def first_fault(exchange):
    return next(_faults(exchange), None)


def _faults(exchange):
    history = next(exchange.body[key] for key in ("messages", "input", "contents") if key in exchange.body)
    yield from _call_faults(exchange)
    if any(base64.b64decode(data[:8]).startswith(ICON) for data in BASE64.findall(json.dumps(history))):
        yield "an image could not be decoded"
    for entry in history:
        if entry.get("role") in ("assistant", "model") or entry.get("type") == "model_output":
            yield from _text_faults(entry)


def _call_faults(exchange):
    calls, results, ids = 0, 0, []
    for block in exchange.blocks:
        if block.kind == "call":
            call, calls = block.value, calls + 1
            if not PLAIN.fullmatch(call.name):
                yield "a name is not valid"
            if not isinstance(call.args, dict):
                yield "some arguments are not an object"
            if call.id and not call.id.startswith("functions.") and (call.id in ids or not PLAIN.fullmatch(call.id)):
                yield "an id is repeated or not valid"
            ids.append(call.id)
        elif block.kind == "result":
            results += 1
        elif (block.role, block.kind) == ("user", "text") and calls != results:
            break
    if calls != results:
        yield "calls and results don't pair"


def _text_faults(entry):
    content = entry.get("content") or entry.get("parts") or []
    blocks = [{"text": content}] if isinstance(content, str) else content
    is_blank = [not block["text"].strip() and "thoughtSignature" not in block for block in blocks if "text" in block]
    if sum(is_blank) == len(blocks) and not entry.get("tool_calls"):
        yield "a turn is empty"
    elif any(is_blank) and not isinstance(content, str):
        yield "some text is blank"
