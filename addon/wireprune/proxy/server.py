"""mitmproxy as `wireprune run` and `wireprune serve` start it: on loopback, decrypting provider hosts only."""

import asyncio
import logging
import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from mitmproxy import addons, exceptions, http, options, tls
from mitmproxy.addons.proxyserver import Proxyserver
from mitmproxy.master import Master

from wireprune.catalog.routes import LOOPBACK, parse_host
from wireprune.launch import discovery, local_servers, network
from wireprune.launch.trust import Trust
from wireprune.proxy.addon import live_hooks, tune_mitmproxy
from wireprune.proxy.outbound import check_listeners
from wireprune.proxy.runtime import Runtime
from wireprune.proxy.saver import FlowSaver
from wireprune.proxy.upstream import Upstream
from wireprune.settings import Settings
from wireprune.support.errors import UserError

_MAX_NOTED = 20


@dataclass
class Witness:
    """Notes what could explain a run without model traffic."""

    hosts: dict[str, None] = field(default_factory=dict)
    distrusted: dict[str, None] = field(default_factory=dict)

    def http_connect(self, flow: http.HTTPFlow) -> None:
        if len(self.hosts) < _MAX_NOTED:
            host, port = flow.request.host, flow.request.port
            self.hosts[host if port in (80, 443) else f"{host}:{port}"] = None

    requestheaders = http_connect

    def tls_failed_client(self, data: tls.TlsData) -> None:
        if data.conn.sni and len(self.distrusted) < _MAX_NOTED:
            self.distrusted[data.conn.sni] = None

    def websocket_message(self, flow: http.HTTPFlow) -> None:
        if flow.websocket:
            del flow.websocket.messages[:-1]  # mitmproxy would keep every frame of an hour-long socket


class _StartupErrors(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.ERROR)
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.messages.append(record.getMessage().splitlines()[0].rstrip("."))


class Server:
    def __init__(
        self, settings: Settings, mitm_options: list[str], record: Path | None = None, ca_home: Path | None = None
    ) -> None:
        """`ca_home` is that of a server that this one replaces, whose CA the clients already trust."""
        found = [*network.gateways(os.environ), *local_servers.running()]
        gateways = [host for host in found if not _is_wireprune(host, settings)]
        self.settings = settings.model_copy(update={"hosts": [*settings.hosts, *gateways]})
        self.runtime, self.witness = Runtime(), Witness()
        self.runtime.use(self.settings)
        assert self.runtime.gateway
        self.totals, self.news = self.runtime.gateway.totals, self.runtime.gateway.notices.reported  # they outlive it
        self._mitm_options, self._record = mitm_options, record
        self.ca_home = ca_home or self.settings.state_folder
        try:
            self.variables, self._trust_options = self._trust(self.ca_home)
        except OSError as error:
            self._scratch = tempfile.TemporaryDirectory()
            self.ca_home = Path(self._scratch.name)
            self.variables, self._trust_options = self._trust(self.ca_home)
            self.runtime.warn(
                f"can't keep a CA in {self.settings.state_folder} ({error.strerror}), so one was made for now"
            )

    def _trust(self, folder: Path) -> tuple[dict[str, str], dict[str, str | None]]:
        trust = Trust(folder, os.environ)
        trust.create()
        return trust.variables(), {
            "confdir": str(trust.folder),
            "ssl_verify_upstream_trusted_ca": str(trust.upstream_bundle()),
            "ssl_verify_upstream_trusted_confdir": os.environ.get("SSL_CERT_DIR") or None,
        }

    async def serve(
        self, modes: list[str], host: str, port: int, ready: Callable[[list[tuple[str, int]], Callable[[], None]], None]
    ) -> None:
        """`ready` gets the addresses, and a function that stops the server."""
        master, errors = Master(options.Options()), _StartupErrors()
        logging.getLogger().addHandler(errors)
        try:
            self._assemble(master, modes, host, port)
        except exceptions.OptionsError as error:
            raise UserError(str(error)) from None
        proxy = master.addons.get("proxyserver")
        assert isinstance(proxy, Proxyserver)
        if not await proxy.setup_servers() or errors.messages:
            raise UserError(
                f"the proxy can't start: {'; '.join(errors.messages)}. `wireprune doctor` says how to mend it"
            )
        logging.getLogger().removeHandler(errors)
        master.addons.add(_Ready(lambda: ready([address[:2] for address in proxy.listen_addrs()], master.shutdown)))
        try:
            await master.run()
        finally:
            await asyncio.sleep(0)
            self.runtime.close()

    def _assemble(self, master: Master, modes: list[str], host: str, port: int) -> None:
        assert self.runtime.gateway
        ours: list[object] = live_hooks(self.runtime)
        if self._record:
            saver = FlowSaver(self._record, self.runtime)
            ours = [saver, *ours, saver.tap]
        company = network.CompanyProxy.find(os.environ, port)
        if all(mode.startswith(("regular", "reverse:")) for mode in modes) and (company.https or company.http):
            ours.append(upstream_addon := Upstream(company))
            self.runtime.company_proxy = upstream_addon.requestheaders
            if proxy := company.https:  # only this mode sends a tunnel on through another proxy
                upstream = f"upstream:{proxy.scheme}://{proxy.netloc.rpartition('@')[2]}"
                modes = [mode.replace("regular", upstream) if mode.startswith("regular") else mode for mode in modes]
        master.addons.add(*addons.default_addons(), *ours, self.witness)
        # In reverse mode the client has come on purpose, and all of it is read.
        decrypted = [] if any(m.startswith("reverse:") for m in modes) else self.runtime.gateway.routes.host_patterns()
        master.options.update(mode=modes, listen_host=host, listen_port=port, allow_hosts=decrypted)
        master.options.update(onboarding=False, **self._trust_options)
        master.options.set(*self._mitm_options)
        check_listeners(self.settings, master.options.mode, master.options.listen_host)
        tune_mitmproxy(self.runtime, master.options)


def _is_wireprune(host: str, settings: Settings) -> bool:
    """A base URL may name `wireprune serve`, and two in a row would record everything twice."""
    extra = parse_host(host)
    return extra.host in LOOPBACK and discovery.gateways_at(settings.state_folder, extra.port or 0) is not None


@dataclass
class _Ready:
    running: Callable[[], None]
