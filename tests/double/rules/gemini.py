"""What Gemini refuses."""

import re

from tests.double.exchange import Refusal
from tests.double.mint import from_base64, unseal

SKIP_VALIDATION = ("skip_thought_signature_validator", "context_engineering_is_the_way_to_go")
SIGNATURES_OPTIONAL = re.compile(r"gemini-[12]|gemma|claude")
PART_FIELDS = {
    "text",
    "thought",
    "thoughtSignature",
    "inlineData",
    "fileData",
    "functionCall",
    "functionResponse",
    "executableCode",
    "codeExecutionResult",
    "toolCall",
    "toolResponse",
    "videoMetadata",
    "mediaResolution",
    "partMetadata",
}


def refusals(exchange):
    contents = exchange.body["contents"]
    if not contents:
        yield Refusal("G11", "* GenerateContentRequest.contents: contents is not specified\n")
        return
    yield from _shape_refusals(contents)
    if not exchange.counting:  # Agents count fragments of a history too.
        yield from _pairing_refusals(contents)
        yield from _order_refusals(exchange, contents)
        yield from _signing_refusals(exchange, contents)


def _having(content, key):
    return [part for part in content["parts"] if key in part]


def _shape_refusals(contents):
    for index, content in enumerate(contents):
        if content["role"] not in {"user", "model"}:
            yield Refusal("G11", "Please use a valid role: user, model.")
        if not content["parts"]:
            yield Refusal(
                "G11", f"* GenerateContentRequest.contents[{index}].parts: contents.parts must not be empty.\n"
            )
        unknown = [(name, "") for name in content.keys() - {"role", "parts"}]
        unknown += [
            (name, f".parts[{place}]")
            for place, part in enumerate(content["parts"])
            for name in part.keys() - PART_FIELDS
        ]
        for name, where in unknown:
            yield Refusal(
                "G13",
                f"Invalid JSON payload received. Unknown name \"{name}\" at 'contents[{index}]{where}': Cannot find "
                "field.",
            )


def _pairing_refusals(contents):
    asked, asked_ids = [], set()
    for content in [*contents, {"parts": []}]:
        answered = sorted(part["functionResponse"]["name"] for part in _having(content, "functionResponse"))
        if answered and not asked:
            yield Refusal(
                "G10", "Please ensure that function response turn comes immediately after a function call turn."
            )
        elif answered != asked:
            yield Refusal(
                "G10",
                "Please ensure that the number of function response parts is equal to the number of function call "
                "parts of the function call turn.",
            )
        responses = [part["functionResponse"] for part in _having(content, "functionResponse")]
        if not all(isinstance(response.get("response", {}), dict) for response in responses):
            yield Refusal(
                "G6", "Invalid value at 'function_response.response' (type.googleapis.com/google.protobuf.Struct)"
            )
        answered_ids = {response.get("id") for response in responses}
        if None not in asked_ids | answered_ids and answered_ids != asked_ids:
            yield Refusal("G8", "Please ensure that each function response has the id of its function call.")
        calls = [part["functionCall"] for part in _having(content, "functionCall")]
        asked, asked_ids = sorted(call["name"] for call in calls), {call.get("id") for call in calls}


def _order_refusals(exchange, contents):
    previous = "model"
    for content in contents:
        if content["role"] == previous and _having(content, "functionCall"):
            yield Refusal(
                "G11",
                "Please ensure that function call turn comes immediately after a user turn or after a function "
                "response turn.",
            )
        # Gemini CLI's own routing request has two user turns in a row, and no tools.
        elif content["role"] == previous and (previous == "model" or exchange.body.get("tools")):
            yield Refusal("G11", "Please ensure that multiturn requests alternate between user and model.")
        previous = content["role"]
    if previous == "model":
        yield Refusal("G12", "Requests ending with a model turn are not supported.")


def _signing_refusals(exchange, contents):
    prompts = [
        index
        for index, content in enumerate(contents)
        if content["role"] == "user" and _having(content, "text") and not _having(content, "functionResponse")
    ]
    turn_start = prompts[-1] if prompts else 0  # G15
    for index, content in enumerate(contents):
        for place, part in enumerate(content["parts"]):
            if part.get("thoughtSignature"):
                yield from signature_refusals(exchange, part["thoughtSignature"], index, place)
            elif content["role"] == "model" and "inlineData" in part and not SIGNATURES_OPTIONAL.search(exchange.model):
                where = f"content position {index + 1}, part position {place + 1}"
                yield Refusal("image-signature", f"Image part is missing a thought_signature in {where}.")
        calls = _having(content, "functionCall")
        if index > turn_start and calls and not calls[0].get("thoughtSignature"):
            yield from unsigned_call_refusals(exchange, calls[0]["functionCall"]["name"], index)


def signature_refusals(exchange, signature, index, place):
    raw = from_base64(signature)
    if signature in SKIP_VALIDATION or (raw or b"").decode("latin-1") in SKIP_VALIDATION:  # G16
        return
    if raw is None:
        yield Refusal(
            "G17",
            f"Invalid value at 'contents[{index}].parts[{place}].thought_signature' (TYPE_BYTES), Base64 decoding "
            f'failed for "{signature}"',
        )
    elif unseal(exchange.signer, signature) is None:
        yield Refusal("G17", "Corrupted thought signature.")


def unsigned_call_refusals(exchange, name, index):
    if not SIGNATURES_OPTIONAL.search(exchange.model):
        yield Refusal(
            "G14",
            "Function call is missing a thought_signature in functionCall parts. This is required for tools to work "
            "correctly, and missing thought_signature may lead to degraded model performance. Additional data, "
            f"function call `default_api:{name}` , position {index + 1}. Please refer to "
            "https://ai.google.dev/gemini-api/docs/thought-signatures for more details.",
        )
