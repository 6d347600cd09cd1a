"""What the Interactions API refuses: the shapes in Google's SDK, Gemini's own rules, and what its users report.

It gives one vague sentence for most faults, so only the rule's id tells them apart.
"""

from itertools import groupby

from tests.double.dialects.interactions import CONTENT_TYPES, side_of
from tests.double.exchange import Refusal
from tests.double.rules import gemini

INVALID = "Request contains an invalid argument."
STEP_FIELDS = {
    "user_input": {"content"},
    "system_input": {"content", "added_tools", "removed_tools"},
    "model_output": {"content", "error"},
    "thought": {"signature", "summary"},
    "function_call": {"id", "name", "arguments"},
    "function_result": {"call_id", "name", "result", "is_error"},
}
SERVER_TOOLS = {
    *("code_execution", "file_search", "google_maps", "google_search", "mcp_server_tool"),
    *("processing", "retrieval", "tool_search", "url_context"),
}


def refusals(exchange):
    steps = exchange.body["input"]
    for index, step in enumerate(steps):
        yield from _shape_refusals(f"input[{index}]", step)
        if (step.get("signature") or step["type"] == "thought") and not _is_readable(exchange, step):
            yield Refusal("G17", INVALID)
    spoken = [step for step in steps if side_of(step) != "system"]
    runs = [(side, list(run)) for side, run in groupby(spoken, side_of)]
    if not runs or runs[0][0] != "user":
        yield Refusal("G11", INVALID)
    elif runs[-1][0] != "user":
        yield Refusal("G12", "Requests ending with a model turn are not supported.")
    yield from _pairing_refusals(runs)
    if not gemini.SIGNATURES_OPTIONAL.search(exchange.model):
        yield from _thought_refusals(runs)


def _is_readable(exchange, step):
    return step.get("signature") and not any(gemini.signature_refusals(exchange, step["signature"], 0, 0))


def _of_type(kind, items):
    return [item for item in items if item["type"] == kind]


def _shape_refusals(where, step):
    kind = step["type"]
    if kind not in STEP_FIELDS:
        if kind.removesuffix("_call").removesuffix("_result") not in SERVER_TOOLS:
            yield Refusal("G13", f"The value '{kind}' is not supported for 'type' at '{where}'.")
        return
    for key in sorted(step.keys() - STEP_FIELDS[kind] - {"type"}):
        yield Refusal("G13", f"Unknown parameter '{key}' at '{where}'.")
    if kind in {"user_input", "model_output"}:
        if not step.get("content"):
            yield Refusal("G11", INVALID)
        for part in step.get("content") or []:
            if part["type"] not in CONTENT_TYPES:
                yield Refusal("G13", f"The value '{part['type']}' is not supported for 'type' at '{where}.content'.")
    parts = step.get("content") or step.get("result")
    if isinstance(parts, list) and not all(part.get("text") for part in _of_type("text", parts)):
        yield Refusal("G11", "Missing text in content of type text")


def _pairing_refusals(runs):
    asked = []
    for side, steps in [*runs, ("user", [])]:
        if side == "user":
            results = _of_type("function_result", steps)
            answered = [(result["call_id"], result.get("name") or "") for result in results]
            if sorted(answered) != sorted(asked) or steps[: len(results)] != results:
                yield Refusal("G10", INVALID)
        elif {step["id"] for step in steps if _is_server(step, "_call")} != {
            step["call_id"] for step in steps if _is_server(step, "_result")
        }:
            yield Refusal("G10", INVALID)
        asked = [(call["id"], call["name"]) for call in _of_type("function_call", steps)]
        if len(dict(asked)) < len(asked):
            yield Refusal("call-id-repeats", INVALID)


def _is_server(step, suffix):
    return step["type"].endswith(suffix) and step["type"] not in STEP_FIELDS


def _thought_refusals(runs):
    # As in G15, a prompt beside a result starts no new turn.
    prompts = [index for index, (side, steps) in enumerate(runs) if steps[0]["type"] == "user_input"]
    for index, (_, steps) in enumerate(runs):
        kinds = [step["type"] for step in steps]
        is_open = index > max(prompts, default=0)
        if is_open and "function_call" in kinds and "thought" not in kinds[: kinds.index("function_call")]:
            yield Refusal("G14", INVALID)
        outputs = _of_type("model_output", steps)
        if kinds[0] != "thought" and any(_of_type("image", output.get("content") or []) for output in outputs):
            yield Refusal("image-signature", "Model turns with images must start with a thought block")
