"""The proxy variables: those that were already set, and those that send an agent through wireprune."""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from urllib.parse import SplitResult, urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

from wireprune.catalog.providers import has_provider_within, known_provider
from wireprune.catalog.routes import LOOPBACK, parse_host
from wireprune.support.errors import UserError

DEFAULT_PORT = 8742
_BASE_URL_VARIABLES = ("ANTHROPIC_BASE_URL", "OPENAI_BASE_URL", "GOOGLE_GEMINI_BASE_URL", "OLLAMA_HOST")


def _either_case(environment: Mapping[str, str], name: str) -> str:
    return environment.get(name.lower()) or environment.get(name, "")


def gateways(environment: Mapping[str, str]) -> list[str]:
    """Hosts that the agent's own base URL variables name."""
    found = []
    for url in filter(None, map(environment.get, _BASE_URL_VARIABLES)):
        try:
            extra = parse_host(url.partition("?")[0])
        except ValueError:
            continue  # the agent reports a malformed URL itself
        if not known_provider(extra.host):
            host = f"[{extra.host}]" if ":" in extra.host else extra.host
            found.append(f"{host}:{extra.port}" if extra.port else host)
    return found


@dataclass(frozen=True)
class CompanyProxy:
    """The outbound proxy that the environment named before wireprune was started."""

    https: SplitResult | None
    http: SplitResult | None
    no_proxy: str

    @classmethod
    def find(cls, environment: Mapping[str, str], own_port: int) -> "CompanyProxy":
        https, http = (_proxy_url(environment, name, own_port) for name in ("HTTPS_PROXY", "HTTP_PROXY"))
        return cls(https, http, _either_case(environment, "NO_PROXY"))

    def for_request(self, scheme: str, host: str, port: int) -> SplitResult | None:
        domains = ",".join(entry.removeprefix("*.") for entry in _entries(self.no_proxy))
        bypassed = host in LOOPBACK or proxy_bypass_environment(f"{host}:{port}", {"no": domains})
        return None if bypassed else self.https if scheme == "https" else self.http


def _proxy_url(environment: Mapping[str, str], name: str, own_port: int) -> SplitResult | None:
    if not (value := _either_case(environment, name) or _either_case(environment, "ALL_PROXY")):
        return None
    try:
        url = urlsplit(value if "://" in value else f"http://{value}")
        is_self = url.port == own_port and url.hostname in LOOPBACK  # as in a shell set up by `wireprune env`
    except ValueError:
        raise UserError(f"{name} is not a URL. Set it to one like http://proxy:8080, or unset it") from None
    if url.scheme not in ("http", "https") or not url.hostname:
        if name == "HTTP_PROXY" and not _either_case(environment, name):
            return None
        raise UserError(f"{name} or ALL_PROXY names a {url.scheme} proxy; wireprune can use only an HTTP one")
    return None if is_self else url


def proxy_address(url: SplitResult) -> tuple[str, int]:
    return url.hostname or "", url.port or (443 if url.scheme == "https" else 80)


def variables(environment: Mapping[str, str], port: int, extra_hosts: Sequence[str]) -> dict[str, str]:
    """The variables that send an agent through wireprune.

    Plain HTTP is proxied only if there is a gateway, which might use it, and loopback only if a gateway is there.
    """
    url, extras = f"http://127.0.0.1:{port}", {parse_host(entry).host for entry in extra_hosts}
    if extras & {*LOOPBACK}:
        extras |= {*LOOPBACK}
    listed = dict.fromkeys((*_entries(_either_case(environment, "NO_PROXY")), *LOOPBACK))
    direct = ",".join(entry for entry in listed if not _hides_a_provider(entry, extras))
    found = {"HTTPS_PROXY": url, "NO_PROXY": direct} | ({"HTTP_PROXY": url} if extras else {})
    return found | {name.lower(): value for name, value in found.items()} | {"PI_PROXY": url, "NODE_USE_ENV_PROXY": "1"}


def _entries(no_proxy: str) -> list[str]:
    return no_proxy.replace(",", " ").split()


def _hides_a_provider(entry: str, gateway_hosts: Collection[str]) -> bool:
    """An entry of NO_PROXY covers its whole domain, or its whole network, as in curl."""
    host = re.sub(r"^\[(.*)\](:\d+)?$|^([^:]*):\d+$", r"\1\3", entry.lower()).lstrip("*").strip(".")
    with suppress(ValueError):
        network = ip_network(host, strict=False)
        return any(_is_within(gateway, network) for gateway in gateway_hosts)
    return not host or has_provider_within(host) or any(f".{each}".endswith(f".{host}") for each in gateway_hosts)


def _is_within(host: str, network: IPv4Network | IPv6Network) -> bool:
    try:
        return ip_address(host) in network
    except ValueError:
        return False
