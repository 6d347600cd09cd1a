"""A call whose arguments Vertex streams piece by piece, each under its JSON path (G9)."""

import json

from tests.double.wire import halves, without


def are_wanted(exchange):
    config = (exchange.body.get("toolConfig") or {}).get("functionCallingConfig") or {}
    return config.get("streamFunctionCallArguments") or config.get("stream_function_call_arguments")


def pieces(part):
    call = part["functionCall"]
    yield {**part, "functionCall": {**without(call, "args"), "willContinue": True}}
    for argument in _partial_arguments("$", call["args"]):
        yield {"functionCall": {"partialArgs": [argument], "willContinue": True}}
    yield {"functionCall": {}}


def _partial_arguments(path, value):
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _partial_arguments(path + (f".{key}" if key.isidentifier() else f"[{json.dumps(key)}]"), item)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _partial_arguments(f"{path}[{index}]", item)
    elif isinstance(value, str):
        yield from ({"jsonPath": path, "stringValue": piece, "willContinue": True} for piece in halves(value))
        yield {"jsonPath": path, "stringValue": ""}
    elif value is None:
        yield {"jsonPath": path, "nullValue": "NULL_VALUE"}
    else:
        yield {"jsonPath": path, "boolValue" if isinstance(value, bool) else "numberValue": value}
