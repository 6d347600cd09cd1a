"""Sends a target one tiny request, the way that real traffic would go, and names the cause if it fails.

No redirect is followed, and no message holds a key.
"""

import os
import re
import ssl
import time
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import urlsplit

import httpx2

from wireprune.catalog.routes import LOOPBACK
from wireprune.catalog.translation import TRANSLATED
from wireprune.launch.network import CompanyProxy
from wireprune.launch.trust import Trust
from wireprune.model.history import Kind
from wireprune.onboarding.probe_requests import request_for
from wireprune.settings.shift import Target
from wireprune.shifting.keys import Keys
from wireprune.support import jsonio
from wireprune.support.errors import Unreadable, UserError
from wireprune.wire.dialects import DIALECTS
from wireprune.wire.errors import UpstreamError, read_error
from wireprune.wire.reading import ReplyReader

CONNECT_S = 10
HOSTED_S, LOCAL_S = 45, 180  # a local server may have to load the model first
_MAX_REPLY, _MAX_QUOTED = 2**22, 200
_ABOUT_TOOLS = re.compile(r"\btool|function.call", re.IGNORECASE)
_ABOUT_MODEL = re.compile(r"\bmodel|模型", re.IGNORECASE)
_LIBRARY_CODES = re.compile(r"^\[(Errno|WinError|SSL)[^]]*\] | \(_ssl\.c:\d+\)$")
_NO_TOOLS = "Agents need tool calls, so choose another model, or turn them on in the server"


class _Reply(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes


class Prober:
    def __init__(self, company: CompanyProxy, trust: Trust) -> None:
        self._company = company
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        for file in trust.upstream_files():
            try:
                self._tls.load_verify_locations(file, os.environ.get("SSL_CERT_DIR") or None)
            except OSError:
                raise UserError(
                    f"{file} has no certificates. Correct it, or unset the variable that names it"
                ) from None

    def problem(self, target: Target, keys: Keys) -> str:
        """The cause and what to do about it, or nothing if the target answered with a tool call."""
        is_local = urlsplit(target.url).hostname in LOOPBACK
        seconds = LOCAL_S if is_local else HOSTED_S
        try:
            reply = self._post(target, keys, seconds)
        except httpx2.ProxyError as error:
            return f"host down: your proxy would not connect to it ({error}). Check HTTPS_PROXY, or ask who runs it"
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            advice = "Start the server" if is_local else "Check its url, your network and HTTPS_PROXY"
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                advice = "If your company has its own CA, name that file in SSL_CERT_FILE"
            return f"host down: can't connect ({_LIBRARY_CODES.sub('', str(error))}). {advice}"
        except httpx2.TimeoutException:
            return f"host down: it gave no whole reply within {seconds} s. Try again later"
        except httpx2.HTTPError:
            return "host down: it broke the connection off. Check its url, or try again later"
        return _judge(target, reply, keys)

    def _post(self, target: Target, keys: Keys, seconds: float) -> _Reply:
        url, body = request_for(target)
        parts, row = urlsplit(url), TRANSLATED.get(target.dialect)
        port = parts.port or (443 if parts.scheme == "https" else 80)
        via = self._company.for_request(parts.scheme, parts.hostname or "", port)
        proxy = httpx2.Proxy(via.geturl(), ssl_context=self._tls if via.scheme == "https" else None) if via else None
        headers = {"user-agent": "wireprune-doctor", **(row.headers if row else {}), **keys.header(target)}
        timeout, deadline = httpx2.Timeout(seconds, connect=CONNECT_S), time.monotonic() + seconds
        received = bytearray()
        with (
            httpx2.Client(proxy=proxy, verify=self._tls, timeout=timeout, trust_env=False) as client,
            client.stream("POST", url, json=body, headers=headers, follow_redirects=False) as response,
        ):
            for chunk in response.iter_bytes():
                received += chunk
                if time.monotonic() > deadline:  # keep-alives can go on for ever
                    raise httpx2.ReadTimeout("")
                if len(received) > _MAX_REPLY:
                    break
        return _Reply(response.status_code, dict(response.headers), bytes(received))


def _judge(target: Target, reply: _Reply, keys: Keys) -> str:
    if 300 <= reply.status < 400:
        return f"wrong url: it answered with a redirect (status {reply.status}), which is not followed. Correct the url"
    if reply.status >= 400:
        return _cause(target, read_error(reply.status, reply.body, b"", {}, reply.headers), keys)
    dialect = DIALECTS[target.dialect]
    read = dialect.reply()
    try:
        reader = ReplyReader(read, reply.headers.get("content-type", ""), "")
        reader.feed(reply.body)
        reader.catch_up(b"\n")  # ends a last line that has no line break
        parts = [part for entry in read.entries() for part in dialect.read(entry).parts]
    except Unreadable:
        parts = []
    if read.error:
        return _cause(target, read_error(0, jsonio.dumps(read.error), b"", {}, reply.headers), keys)
    if any(part.kind is Kind.CALL for part in parts):
        return ""
    if not (read.has_content or read.finished):
        return f"wrong url: what it sent is no reply in the dialect {target.dialect}. Check its url and dialect"
    return f"no tool calls: it answered, but did not call the tool that it was asked to. {_NO_TOOLS}"


def _cause(target: Target, error: UpstreamError, keys: Keys) -> str:
    said = " ".join(keys.hidden(error.message.encode(errors="replace")).decode().split())[:_MAX_QUOTED]
    detail = ": ".join(filter(None, (f"status {error.status}" if error.status else "", said)))
    if error.kind == "authentication" and not target.has_key:
        return f"no key: the host wants one ({detail}). Give the target a key_env or a key_command"
    if error.kind == "authentication":
        source = f"in {target.key_env}" if target.key_env else "that its key_command prints"
        return f"key refused ({detail}). Check the key {source}"
    if error.kind == "quota":
        return f"no credit ({detail}). Add credit with the provider, or wait until its limit resets"
    if error.kind == "rate":
        return f"no credit for now: it limits your rate ({detail}). Try again in a minute"
    is_refusal = error.kind not in ("overload", "server")  # the host works, and objects to the request
    if error.kind != "missing" and _ABOUT_TOOLS.search(said):  # llama.cpp says this with a 500
        return f"no tool calls ({detail}). {_NO_TOOLS}"
    if error.kind == "missing" or (is_refusal and (_ABOUT_MODEL.search(said) or target.model in said)):
        return f"unknown model {target.model} ({detail}). Check its name with the provider, or download it first"
    if error.status in (404, 405):
        return f"unknown model or wrong url ({detail}). Check the name {target.model}, the url and the dialect"
    if not is_refusal:
        return f"host down ({detail}). Try again later"
    return f"it refused the request ({detail}). Check the target's model and dialect"
