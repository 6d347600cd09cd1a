"""From a request's host and path to its provider and endpoint."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from wireprune.catalog.endpoints import ENDPOINTS, Endpoint
from wireprune.catalog.local import BY_PORT, OWN_PORTS
from wireprune.catalog.providers import PROVIDERS, Provider, known_provider

LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Route(NamedTuple):
    provider: Provider
    endpoint: Endpoint
    model: str  # from the path; empty if the body names the model
    is_local: bool = False  # it is at a local model server's usual port


class ExtraHost(NamedTuple):
    host: str
    port: int | None
    rules: Provider | None


def parse_host(entry: str) -> ExtraHost:
    """Parses HOST[:PORT][=PROVIDER]. A base URL may take the place of the host."""
    address, _, name = entry.strip().partition("=")
    url = urlsplit(address if "://" in address else f"//{address}")
    if not url.hostname or not re.fullmatch(r"[\w.:-]+", url.hostname):
        raise ValueError(f"{entry!r} is not HOST[:PORT][=PROVIDER]")
    if name and name not in PROVIDERS:
        raise ValueError(f"{name!r} is not one of {', '.join(PROVIDERS)}")
    return ExtraHost(url.hostname, url.port, PROVIDERS.get(name))


class RouteTable:
    def __init__(self, extra_hosts: Sequence[str]) -> None:
        self._extras = [parse_host(entry) for entry in extra_hosts]
        self._extras += (ExtraHost("localhost", port, None) for port in OWN_PORTS)
        self._cached_route = lru_cache(256)(self._route)

    def route(self, host: str, port: int, path: str, *, any_host: bool = False) -> Route | None:
        return self._cached_route(host, port, path.partition("?")[0], any_host)

    def covers(self, host: str, port: int) -> bool:
        """Whether any path there has a route."""
        return self._provider(_canonical(host), port, any_host=False) is not None

    def _route(self, host: str, port: int, path: str, any_host: bool) -> Route | None:
        if provider := self._provider(_canonical(host.lower().rstrip(".")), port, any_host):
            path = unquote(path)
            is_local = port in (BY_PORT if provider.name == "localhost" else OWN_PORTS)
            for endpoint in ENDPOINTS:
                if match := endpoint.path.search(path):
                    return Route(provider, endpoint, match.groupdict().get("model") or "", is_local)
        return None

    def host_patterns(self) -> list[str]:
        """Regular expressions for the HOST:PORT of each connection that is worth decrypting."""
        patterns = [rf"^({hosts.pattern})\.?:\d+$" for row in PROVIDERS.values() for hosts in row.host_patterns]
        for extra in self._extras:
            names = LOOPBACK if extra.host in LOOPBACK else (extra.host,)
            patterns.append(rf"^({'|'.join(map(re.escape, names))}):{extra.port or r'\d+'}$")
        return patterns

    def _provider(self, host: str, port: int, any_host: bool) -> Provider | None:
        # A provider's name leaves out the port, so a local server that changes port is still the same author.
        extra = next((e for e in self._extras if _canonical(e.host) == host and e.port in (None, port)), None)
        if extra and extra.rules:
            return extra.rules.model_copy(update={"name": host, "backend": ""})
        if row := known_provider(host):
            return row if row.named_hosts and row.named_hosts.fullmatch(host) else row.model_copy(update={"name": host})
        return Provider(name=host, source="the user") if extra or any_host else None


def _canonical(host: str) -> str:
    return "localhost" if host in LOOPBACK else host
