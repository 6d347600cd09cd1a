"""From the bytes of a reply to its JSON events."""

import base64
import json
from contextlib import suppress

from botocore.eventstream import EventStreamBuffer
from mitmproxy.net import encoding


class Interrupted(Exception):
    """The reply stopped before its last event."""


def decompressed(headers, body):
    # Some HTTP clients decompress and still pass the header on.
    with suppress(ValueError):
        return encoding.decode(body, headers.get("content-encoding", "identity"))
    return body


def read_events(headers, body):
    """A plain reply is one event."""
    content_type = headers.get("content-type", "")
    if "amazon.eventstream" in content_type:
        return list(_aws_events(body))
    if "event-stream" in content_type:
        documents = [line[5:] for line in body.splitlines() if line.startswith(b"data:") and line != b"data: [DONE]"]
    else:
        documents = body.splitlines() if "ndjson" in content_type else [body]
    try:
        events = [json.loads(document) for document in documents]
    except ValueError as error:
        raise Interrupted from error
    events = events[0] if events and isinstance(events[0], list) else events
    if any(event.get("error") or event.get("object") == "error" for event in events):
        raise Interrupted
    return events


def _aws_events(body):
    frames = EventStreamBuffer()
    frames.add_data(body)
    for frame in frames:
        if frame.headers[":message-type"] == "exception":
            raise Interrupted
        kind, payload = frame.headers[":event-type"], json.loads(frame.payload)
        yield json.loads(base64.b64decode(payload["bytes"])) if kind == "chunk" else {kind: payload}
