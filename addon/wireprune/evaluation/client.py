"""One Chat Completions request to the server under test."""

import json
from dataclasses import dataclass, field
from http import HTTPStatus
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from pydantic import BaseModel, ValidationError

from wireprune.evaluation.tools import Json
from wireprune.support.errors import UserError

_EXCERPT_CHARACTERS = 300
_TIMEOUT_SECONDS = 900  # a large model on a CPU can take minutes over one prompt

# Statuses that one history can cause, as with a call to an unknown tool. Any other error ends the run.
_REFUSALS = {HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY, HTTPStatus.INTERNAL_SERVER_ERROR}


class RefusedError(UserError):
    """The server would not answer this request, but may answer others."""


class Call(BaseModel):
    name: str
    arguments: str


class Reply(BaseModel):
    text: str = ""
    calls: list[Call] = []
    cut_short: bool = False
    prompt_tokens: int | None = None
    # The message as it was sent, since some servers want reasoning and signatures back. Absent in 0.1.0's files.
    message: Json | None = None


class _NoRedirects(HTTPRedirectHandler):
    """Refuses redirects, since urllib would send the API key to wherever one points."""

    def redirect_request(self, *args: object, **kwargs: object) -> None:
        return None


@dataclass(frozen=True)
class Client:
    base_url: str
    api_key: str = field(default="", repr=False)

    def __post_init__(self) -> None:
        try:
            parts = urlsplit(self.base_url)
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        if not usable or parts.username or parts.query:
            raise UserError("--base-url must look like http://127.0.0.1:8080/v1, with no user name or query")
        # Http.client would refuse such a key too, but would quote it in the error.
        if not (self.api_key.isascii() and self.api_key.isprintable()):
            raise UserError("the API key contains a line break or another character that a header cannot carry")

    @property
    def url(self) -> str:
        return self.base_url.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"

    def ask(self, body: Json) -> Reply:
        completion = self.post(body)
        try:
            choice = completion["choices"][0]
            message = choice["message"]
            return Reply(
                text=_text(message.get("content")),
                calls=[call["function"] for call in message.get("tool_calls") or []],
                cut_short=choice.get("finish_reason") == "length",
                prompt_tokens=(completion.get("usage") or {}).get("prompt_tokens"),
                message=message,
            )
        except (LookupError, TypeError, AttributeError, ValidationError):
            excerpt = self._excerpt(json.dumps(completion).encode())
            raise UserError(f"the reply from {self.url} is not a chat completion: {excerpt}") from None

    def post(self, body: Json) -> Json:
        headers = {"Content-Type": "application/json", "User-Agent": "wireprune-eval"}
        if self.api_key:
            headers["Authorization"] = f"Bearer {self.api_key}"
        request = Request(self.url, json.dumps(body).encode(), headers)
        try:
            with build_opener(_NoRedirects).open(request, timeout=_TIMEOUT_SECONDS) as response:
                content = response.read()
        except HTTPError as error:
            raise self._explain(error) from None
        except TimeoutError:
            raise UserError(f"no reply from {self.url} within {_TIMEOUT_SECONDS} s") from None
        except (OSError, HTTPException, UnicodeError) as error:
            reason = str(getattr(error, "reason", error))
            raise UserError(f"cannot reach {self.url}: {self._excerpt(reason.encode())}") from None
        try:
            completion: Json = json.loads(content)
        except ValueError:
            raise UserError(f"the reply from {self.url} is not JSON: {self._excerpt(content)}") from None
        return completion

    def _explain(self, error: HTTPError) -> UserError:
        with error:
            message = f"{self.url} answered {error.code}: {self._excerpt(error.read())}"
        if error.code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            cause = "the API key was rejected" if self.api_key else "no API key was sent"
            return UserError(f"{message} ({cause}; see --api-key-env)")
        return RefusedError(message) if error.code in _REFUSALS else UserError(message)

    def _excerpt(self, content: bytes) -> str:
        """A server's words, safe to print: no key, and repr() escapes terminal control characters."""
        text = content.decode(errors="replace")
        if self.api_key:
            text = text.replace(self.api_key, "<key>")
        return repr(text[:_EXCERPT_CHARACTERS])


def _text(content: str | list[Json] | None) -> str:
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part["type"] == "text")
    return content or ""
