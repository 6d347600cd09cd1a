"""Bytes: JSON, stream framings and compression."""

import base64
import json
import struct
import zlib

import brotli
import orjson
from mitmproxy.net.encoding import zstd


def dump(value, *, sort_keys=False):
    try:
        return orjson.dumps(value, option=orjson.OPT_SORT_KEYS if sort_keys else 0)
    except TypeError:  # Integers past 64 bits, lone surrogates and deep nesting.
        return json.dumps(value, sort_keys=sort_keys, separators=(",", ":")).encode()


def canonical(value):
    return dump(value, sort_keys=True)


def arguments_text(args):
    return args if isinstance(args, str) else dump(args).decode()


def parsed_arguments(text):
    try:
        return json.loads(text)
    except (TypeError, ValueError):
        return text


def text_of(content):
    """The text in content that is a string, a list of parts or absent."""
    if isinstance(content, list):
        return "\n".join(part["text"] for part in content if "text" in part)
    return arguments_text(content or "")


def without(mapping, *keys):
    return {key: value for key, value in mapping.items() if key not in keys}


def halves(text):
    """Deltas, so that whoever reads the stream has to join them."""
    middle = len(text) // 2
    return [piece for piece in (text[:middle], text[middle:]) if piece]


def _named_sse(events):
    return [b"event: %b\ndata: %b\n\n" % (event["type"].encode(), dump(event)) for event in events]


def _step_sse(events):
    named = [b"event: %b\ndata: %b\n\n" % (event["event_type"].encode(), dump(event)) for event in events]
    return [*named, b"event: done\ndata: [DONE]\n\n"]


def _chat_sse(events):
    """An event given as bytes is a comment line."""
    lines = [event if isinstance(event, bytes) else b"data: " + dump(event) for event in events]
    return [line + b"\n\n" for line in [*lines, b"data: [DONE]"]]


def _json_array(events):
    return [
        (b",\r\n" if index else b"[") + json.dumps(event, indent=2).encode() for index, event in enumerate(events)
    ] + [b"]"]


def aws_exception(name, payload):
    kind = name[0].lower() + name[1:]
    return _aws_message({b":exception-type": kind.encode(), b":message-type": b"exception"}, payload)


def _aws_frame(event_type, payload):
    return _aws_message({b":event-type": event_type.encode(), b":message-type": b"event"}, payload)


def _aws_message(fields, payload):
    fields = {**fields, b":content-type": b"application/json"}
    headers = b"".join(
        bytes([len(name)]) + name + struct.pack(">BH", 7, len(value)) + value for name, value in fields.items()
    )
    body = dump(payload)
    prelude = struct.pack(">II", len(headers) + len(body) + 16, len(headers))
    frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + body
    return frame + struct.pack(">I", zlib.crc32(frame))


def _invoke_frames(events):
    return [_aws_frame("chunk", {"bytes": base64.b64encode(dump(event)).decode()}) for event in events]


SSE = "text/event-stream; charset=utf-8"
AWS_EVENTS = "application/vnd.amazon.eventstream"
FRAMINGS = {
    "named_sse": (SSE, _named_sse),
    "step_sse": (SSE, _step_sse),
    "chat_sse": (SSE, _chat_sse),
    "gemini_sse": (SSE, lambda events: [b"data: %b\r\n\r\n" % dump(event) for event in events]),
    "json_array": ("application/json; charset=UTF-8", _json_array),
    "ndjson": ("application/x-ndjson", lambda events: [dump(event) + b"\n" for event in events]),
    "converse_frames": (AWS_EVENTS, lambda events: [_aws_frame(*event) for event in events]),
    "invoke_frames": (AWS_EVENTS, _invoke_frames),
}


def compress(chunks, coding):
    """One compressed stream, flushed so that each chunk can be read as it arrives."""
    if coding == "br":
        packer = brotli.Compressor(quality=1)
        return [packer.process(chunk) + packer.flush() for chunk in chunks] + [packer.finish()]
    packer, mode = {
        "gzip": lambda: (zlib.compressobj(wbits=31), zlib.Z_SYNC_FLUSH),
        "deflate": lambda: (zlib.compressobj(), zlib.Z_SYNC_FLUSH),
        "zstd": lambda: (zstd.ZstdCompressor(), zstd.ZstdCompressor.FLUSH_BLOCK),
    }[coding]()
    return [packer.compress(chunk) + packer.flush(mode) for chunk in chunks] + [packer.flush()]


def first_bytes(chunks, count):
    kept = []
    for chunk in chunks:
        if count > 0:
            kept.append(chunk[:count])
        count -= len(chunk)
    return kept
