"""Whose request it is: its credentials, the account behind them, and whether a web page sent it."""

import base64
import hmac
import ipaddress
import json
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import parse_qsl

from wireprune.catalog.callers import ACCOUNT_IDS, CREDENTIALS, AccountId
from wireprune.shifting.context import Address, RequestContext
from wireprune.support import jsonio
from wireprune.support.jsonio import Json

_SCHEMES = ("bearer", "basic")


def is_from_web_page(headers: Mapping[str, str]) -> bool:
    if CREDENTIALS.app_origin.fullmatch(headers.get("origin", "")):
        return False
    return any(name in headers and value.fullmatch(headers[name]) for name, value in CREDENTIALS.browser.items())


def credentials(context: RequestContext) -> list[str]:
    """The keys and tokens that the request carries, wherever it carries them."""
    headers, query = context.parsed.incoming.headers, parse_qsl(context.address.path.partition("?")[2])
    values = [value for name, value in headers.items() if CREDENTIALS.headers.fullmatch(name)]
    values += [value for name, value in query if name in CREDENTIALS.parameters]
    return sorted(set(filter(None, map(_bare, values))))


def identity(context: RequestContext) -> list[str]:
    """What tells the agent's account from others. A login's token is renewed, so an id that it names is better."""
    found, token = credentials(context), _bare(context.parsed.incoming.headers.get("authorization", ""))
    if token not in found:
        return found
    matches = (row.pattern.search(_value(row, context, token)) for row in ACCOUNT_IDS if row.token.search(token))
    ids = [match[1] for match in matches if match]
    return [*ids, *(other for other in found if other != token)] if ids else found


def digest(salt: bytes, address: Address, identity: list[str]) -> str:
    """Names an account at a host, and gives away neither its key nor its id."""
    _, host, port = address.origin
    with suppress(ValueError):
        ipaddress.ip_address(host)
        host = ""  # in transparent mode it is any one of the provider's addresses
    return hmac.digest(salt, json.dumps([host, port, identity]).encode(), "sha256")[:12].hex()


def _bare(value: str) -> str:
    if signed := CREDENTIALS.signed.search(value):
        return signed[1]
    scheme, _, rest = value.strip().partition(" ")
    return (rest if scheme.lower() in _SCHEMES else value).strip()


def _value(row: AccountId, context: RequestContext, token: str) -> str:
    if row.header:
        return context.parsed.incoming.headers.get(row.header, "")
    if row.claim:
        return jsonio.string(_claims(token), row.claim)
    if row.path:
        return context.address.path
    node = context.parsed.body.fields
    for key in row.field[:-1]:
        node = jsonio.child(node, key)
    return jsonio.string(node, row.field[-1])


def _claims(token: str) -> Json:
    """A JWT's, unchecked: they only tell accounts apart, and grant nothing."""
    try:
        _, payload, _ = token.split(".")
        claims = jsonio.loads(base64.urlsafe_b64decode(f"{payload}=="))
    except (ValueError, RecursionError):
        return {}
    return claims if isinstance(claims, dict) else {}
