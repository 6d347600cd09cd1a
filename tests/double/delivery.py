"""From a reply or an error to the chunks that carry it, over HTTP or a WebSocket."""

from tests.double import wire
from tests.double.exchange import Answer
from tests.double.script import Say

JSON = {"content-type": "application/json"}
AT_ONCE = Say()


class Delivery:
    """For one request. A `say` sets the pace."""

    def __init__(self, entry, mint, coding):
        self._entry, self._mint, self._coding = entry, mint, coding

    def plain(self, reply, say=AT_ONCE):
        return self._http(JSON, [wire.dump(reply)], say)

    def stream(self, framing, events, say=AT_ONCE):
        if self._entry.over_websocket:
            return _paced({}, [wire.dump(event | self._lane()) for event in events], say, streamed=True)
        content_type, frame = wire.FRAMINGS[framing]
        return self._http({"content-type": content_type}, frame(events), say, streamed=True)

    def error(self, status, headers, body):
        over_websocket = self._entry.over_websocket
        if over_websocket and isinstance(body, dict):
            body = {"type": "error", "status": status, **body, **self._lane()}
            if headers:  # Codex reads a frame's `headers` as it would a reply's.
                body["headers"] = headers
        chunks = [body if isinstance(body, bytes) else wire.dump(body)]
        answer = Answer(status, {}, chunks) if over_websocket else self._http(JSON | headers, chunks, AT_ONCE)
        answer.status = status
        return answer

    def error_in_stream(self, route, framing, headers, body, opening=(), gate=None):
        """A 200, the events of `opening`, and once `gate` is set the error that `headers` and `body` would carry."""
        pace = Say(gate=gate, gate_after=len(opening))
        if route.form == "bedrock":
            frame = wire.aws_exception(headers["x-amzn-errortype"], body)
            frames = [*wire.FRAMINGS[framing][1](opening), frame]
            return self._http({"content-type": wire.AWS_EVENTS}, frames, pace, streamed=True)
        if route.dialect == "responses":
            response = {
                "id": self._mint.id("resp_", 48),
                "object": "response",
                "model": self._entry.model,
                "output": [],
            }
            error = body.get("error", body)
            failure = {"code": error.get("code") or error.get("type"), "message": error["message"]}
            response = opening[0]["response"] if opening else response
            events = [
                *(opening or [{"type": "response.created", "response": response | {"status": "in_progress"}}]),
                {"type": "response.failed", "response": response | {"status": "failed", "error": failure}},
            ]
            return self.stream(framing, [event | {"sequence_number": n} for n, event in enumerate(events)], pace)
        event = body[0] if isinstance(body, list) else body
        name = {"named_sse": {"type": "error"}, "step_sse": {"event_type": "error"}}.get(framing, {})
        return self.stream(framing, [*opening, name | event], pace)

    def _http(self, headers, chunks, say, *, streamed=False):
        headers = {**headers, "request-id": self._mint.id("req_")}
        if self._coding:
            headers["content-encoding"] = self._coding
            chunks = wire.compress(chunks, self._coding)
        return _paced(headers, chunks, say, streamed=streamed)

    def _lane(self):
        body = self._entry.body
        return {"stream_id": body["stream_id"]} if isinstance(body, dict) and "stream_id" in body else {}


def _paced(headers, chunks, say, *, streamed):
    cut = say.cut_after is not None
    chunks = wire.first_bytes(chunks, say.cut_after) if cut else chunks
    return Answer(200, headers, chunks, streamed, say.delay, say.gate, say.gate_after, cut)
