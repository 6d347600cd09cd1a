"""The base class of the writers of a reply for an agent."""

import secrets
from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

from wireprune.support import jsonio
from wireprune.support.jsonio import Json
from wireprune.translation.events import Stop, WholeCall

EVENT_STREAM, JSON = "text/event-stream", "application/json"


class AgentRequest(NamedTuple):
    """What the form of a reply depends on."""

    path: str
    fields: Json
    streams: bool


class AgentError(NamedTuple):
    status: int
    message: str
    is_overflow: bool = False
    sizes: tuple[int, int] | None = None  # of an overflow: the prompt's tokens, and the most that the target takes


class ReplyWriter(ABC):
    """Each method gives the bytes of a stream. For a plain reply they are dropped, and `whole` is sent."""

    needs_content: ClassVar[bool] = False  # its agents fail on a reply with neither text nor a call

    def __init__(self, request: AgentRequest, model: str) -> None:
        self._request, self._model, self._id = request, model, secrets.token_hex(12)

    @property
    def content_type(self) -> str:
        return EVENT_STREAM if self._request.streams else JSON

    def start(self) -> bytes:
        return b""

    @abstractmethod
    def text(self, text: str) -> bytes: ...

    @abstractmethod
    def call(self, event: WholeCall) -> bytes: ...

    @abstractmethod
    def stop(self, event: Stop) -> bytes: ...

    @abstractmethod
    def whole(self, event: Stop) -> Json:
        """The reply as one object, after `stop`."""

    @abstractmethod
    def keep_alive(self) -> bytes: ...

    @abstractmethod
    def error_body(self, error: AgentError) -> Json: ...

    def error_event(self, error: AgentError) -> bytes:
        """Ends a stream that has begun."""
        return data_event(self.error_body(error))

    def is_told_in_stream(self, error: AgentError) -> bool:
        """Whether the agent knows this error only as an event, after a status of 200."""
        return False


def data_event(event: Json) -> bytes:
    return b"data: %s\n\n" % jsonio.dumps(event)


def named_event(event: Json) -> bytes:
    return b"event: %s\ndata: %s\n\n" % (event["type"].encode(), jsonio.dumps(event))
