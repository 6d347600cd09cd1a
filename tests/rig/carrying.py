"""Does what mitmproxy and `CallStream` do, without sockets. Waits pass at once, and so does a time-out at a gate."""

from dataclasses import dataclass, field

from wireprune.gateway.commands import Respond, Send, SetTimer, Write
from wireprune.proxy.outbound import forget_key
from wireprune.proxy.stream import OPEN_CALLS


class HungUp(Exception):
    """Thrown into `carry` when the agent has closed the connection."""


@dataclass
class Got:
    """What the agent has received so far."""

    status: int = 0
    fields: tuple = ()
    chunks: list = field(default_factory=list)
    waits: list = field(default_factory=list)


def carry(relay, flow, upstream, got):
    """`upstream(request)` gives the double's Answer. It yields wherever another request could run."""
    relay.requestheaders(flow)
    relay.request(flow)
    try:
        if flow.response:  # wireprune answered by itself
            got.status, got.fields = flow.response.status_code, flow.response.headers.fields
            got.chunks.append(flow.response.raw_content)
        elif opened := OPEN_CALLS.get(flow):
            opened.take_over(flow)
            while send := (yield from _attempt(opened.call, flow, upstream, got)):
                opened.apply_attempt(flow, send)
        else:  # it went on unread
            answer = upstream(flow.request)
            got.status, got.fields = answer.status, _fields(answer)
            got.chunks += answer.chunks
    except HungUp:
        relay.error(flow)
    else:
        relay.response(flow)


def _attempt(call, flow, upstream, got):
    """Returns the next attempt, if there is one."""
    answer = upstream(flow.request)
    forget_key(flow.request)
    yield
    for commands in _events(call, answer):
        for command in commands:
            match command:
                case Respond():
                    got.status, got.fields = command
                case Write(data):
                    got.chunks.append(data)
                case SetTimer("wait", seconds):
                    got.waits.append(seconds)
                    commands += call.timer("wait")
                case Send():
                    return command
        if call.is_over:
            break
        yield
    return None


def _events(call, answer):
    """The commands for each event. A chunk is taken only when its turn has come, so a test can look in between."""
    times_out = call.connected() and answer.gate
    if answer.status is not None:
        yield call.head(answer.status, _fields(answer))
    for index, chunk in enumerate(answer.chunks):
        if times_out and index == answer.gate_after:
            yield call.timer("timeout")
        yield call.data(chunk)
    yield call.broken("The connection was closed.") if answer.cut else call.end()


def _fields(answer):
    return tuple((name.encode(), value.encode()) for name, value in answer.headers.items())
