"""API keys: which one a request shows, and where a secret has been."""

from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

from tests.double.exchange import Refusal
from tests.double.wire import dump

KEY_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key")


class Visit(NamedTuple):
    """A request that asks no model anything: an unknown path, a WebSocket's handshake or a poll."""

    host: str
    url: str
    headers: dict
    body: bytes = b""


def keys_in(url, headers):
    shown = {headers[name].removeprefix("Bearer ") for name in KEY_HEADERS if name in headers}
    return shown | set(parse_qs(urlsplit(url).query).get("key", []))


def key_refusal(entry, keys):
    if entry.host in keys and keys[entry.host] not in entry.keys:
        return Refusal("key", "Authentication failed: the API key is invalid.", 401)
    return None


def shows(request, secret):
    """Whether a Visit or a ledger Entry holds `secret` anywhere."""
    body = request.body if isinstance(request.body, bytes) else dump(request.body)
    return secret in request.url or secret.encode() in body or any(secret in v for v in request.headers.values())
