"""A Responses reply as stream events."""

from tests.double.wire import halves


def events(exchange, response):
    opening = {**response, "status": "in_progress", "output": [], "usage": None}
    steps = [("created", {"response": opening}), ("in_progress", {"response": opening})]
    if response["background"]:
        queued = {"response": opening | {"status": "queued"}}
        steps[:1] = [("created", queued), ("queued", queued)]
    for index, item in enumerate(response["output"]):
        emptied, inner = _item_steps(item)
        steps.append(("output_item.added", {"output_index": index, "item": item | emptied}))
        steps += [(name, {"item_id": item["id"], "output_index": index, **fields}) for name, fields in inner]
        steps.append(("output_item.done", {"output_index": index, "item": item}))
    steps.append(("incomplete" if response["status"] == "incomplete" else "completed", {"response": response}))
    return [
        {"type": f"response.{name}", "sequence_number": number, **fields} for number, (name, fields) in enumerate(steps)
    ]


def _item_steps(item):
    """What the item lacks when it is announced, and the events that fill it in."""
    kind = item["type"]
    if kind == "message":
        steps = _part_steps("content_part", "output_text", item["content"][0], {"content_index": 0})
        return {"status": "in_progress", "content": []}, steps
    if kind == "reasoning" and item["summary"]:
        steps = _part_steps(
            "reasoning_summary_part", "reasoning_summary_text", item["summary"][0], {"summary_index": 0}
        )
        return {"summary": [], "encrypted_content": item["encrypted_content"][:16]}, steps  # Partial until done (R3).
    if key := {"function_call": "arguments", "custom_tool_call": "input"}.get(kind):
        deltas = [(f"{kind}_{key}.delta", {"delta": piece}) for piece in halves(item[key])]
        return {"status": "in_progress", key: ""}, [*deltas, (f"{kind}_{key}.done", {key: item[key]})]
    return {}, []


def _part_steps(part_name, text_name, part, place):
    return [
        (f"{part_name}.added", {**place, "part": {**part, "text": ""}}),
        *((f"{text_name}.delta", {**place, "delta": piece}) for piece in halves(part["text"])),
        (f"{text_name}.done", {**place, "text": part["text"]}),
        (f"{part_name}.done", {**place, "part": part}),
    ]
