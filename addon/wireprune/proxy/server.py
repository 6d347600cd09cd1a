"""mitmproxy as `wireprune run` and `wireprune serve` start it: on loopback, decrypting provider hosts only."""

import asyncio
import logging
import os
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from mitmproxy import addons, exceptions, http, options, tls
from mitmproxy.addons.proxyserver import Proxyserver
from mitmproxy.master import Master

from wireprune.catalog.routes import LOOPBACK, RouteTable, parse_host
from wireprune.launch import discovery, local_servers, network
from wireprune.launch.trust import Trust
from wireprune.proxy.addon import live_hooks, tune_mitmproxy
from wireprune.proxy.bypass import Bypass
from wireprune.proxy.outbound import check_listeners
from wireprune.proxy.reloading import ConfigWatcher
from wireprune.proxy.runtime import Runtime
from wireprune.proxy.saver import FlowSaver
from wireprune.proxy.upstream import Upstream
from wireprune.settings import Settings
from wireprune.settings.loading import Assignments
from wireprune.support.errors import UserError

_MAX_NOTED = 20


@dataclass
class Witness:
    """Notes what could explain a run without model traffic."""

    hosts: dict[str, None] = field(default_factory=dict)
    distrusted: dict[str, None] = field(default_factory=dict)

    def http_connect(self, flow: http.HTTPFlow) -> None:
        self.note(flow.request.host, flow.request.port)

    def note(self, host: str, port: int) -> None:
        if len(self.hosts) < _MAX_NOTED:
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
        self,
        flags: Assignments,
        record: Path | None = None,
        ca_home: Path | None = None,
        last_good: Settings | None = None,
    ) -> None:
        """`ca_home` and `last_good` are the CA and the settings of a server that this one replaces."""
        self.runtime, self.witness = Runtime(), Witness()
        self._flags, self._watcher = flags, ConfigWatcher(flags.config_file, self.runtime)
        self.on_change: Callable[[], None] = lambda: None  # called when changed settings have been applied
        self._found_hosts: list[str] | None = None
        try:
            self.settings = self._read_settings()
            self.runtime.use(self.settings)
        except UserError as error:
            if not last_good:
                raise
            self.settings = last_good
            self.runtime.use(last_good)
            self._watcher.refuse(error)
        assert self.runtime.gateway
        self.totals, self.news = self.runtime.gateway.totals, self.runtime.gateway.notices.reported  # they outlive it
        self._record = record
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

    def _read_settings(self) -> Settings:
        settings = self._flags.settings(allow_mitm_options=True)
        if self._found_hosts is None:  # once, since later this server's own port would look like a gateway's
            found = [*network.gateways(os.environ), *local_servers.expected()]
            self._found_hosts = [host for host in found if not _is_wireprune(host, settings)]
        return settings.model_copy(update={"hosts": [*settings.hosts, *self._found_hosts]})

    def _follow_config(self, chosen: options.Options) -> None:
        def read() -> Settings:
            check_listeners(settings := self._read_settings(), chosen.mode, chosen.listen_host)
            return settings

        self._watcher.start(read, partial(self._adopt, chosen))

    def _adopt(self, chosen: options.Options, settings: Settings) -> None:
        """For settings that the runtime already uses."""
        if list(chosen.allow_hosts) == _decrypted(self.settings, chosen.mode):  # or else the user has set it
            chosen.update(allow_hosts=_decrypted(settings, chosen.mode))
        self.settings = settings
        self.on_change()

    def _is_model_server(self, chosen: options.Options, host: str, port: int) -> bool:
        """For a port on this machine. A local server that has started after the proxy is read from here on."""
        self.witness.note(host, port)
        if not (gateway := self.runtime.gateway) or gateway.routes.covers(host, port):
            return True
        found = f"localhost:{port}"
        if host not in LOOPBACK or not local_servers.is_served(port) or _is_wireprune(found, self.settings):
            return False
        with self.runtime.fail_open():
            settings = self.settings.model_copy(update={"hosts": [*self.settings.hosts, found]})
            self.runtime.use(settings)
            self._found_hosts = [*(self._found_hosts or ()), found]
            self._adopt(chosen, settings)
        return True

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
                f"the proxy can't start: {'; '.join(errors.messages)}. `wireprune doctor` says how to fix it"
            )
        logging.getLogger().removeHandler(errors)
        master.addons.add(_Ready(lambda: ready([address[:2] for address in proxy.listen_addrs()], master.shutdown)))
        self._follow_config(master.options)
        try:
            await master.run()
        finally:
            asyncio.get_running_loop().set_exception_handler(_report_unless_cancelled)
            self._watcher.stop()
            await asyncio.sleep(0)
            self.runtime.close()

    def _assemble(self, master: Master, modes: list[str], host: str, port: int) -> None:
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
        bypass = Bypass(partial(self._is_model_server, master.options))
        master.addons.add(bypass, *addons.default_addons(), *ours, self.witness)
        decrypted = _decrypted(self.settings, modes)
        master.options.update(mode=modes, listen_host=host, listen_port=port, allow_hosts=decrypted)
        master.options.update(onboarding=False, **self._trust_options)
        master.options.set(*self._flags.others)
        check_listeners(self.settings, master.options.mode, master.options.listen_host)
        tune_mitmproxy(self.runtime, master.options)


def _report_unless_cancelled(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """At exit, Python 3.12.1's asyncio reports each connection that is still open with a traceback."""
    if not isinstance(context.get("exception"), asyncio.CancelledError):
        loop.default_exception_handler(context)


def _decrypted(settings: Settings, modes: Sequence[str]) -> list[str]:
    """mitmproxy's `allow_hosts`. In reverse mode the client has come on purpose, and all of it is read."""
    return [] if any(mode.startswith("reverse:") for mode in modes) else RouteTable(settings.hosts).host_patterns()


def _is_wireprune(host: str, settings: Settings) -> bool:
    """A base URL may name `wireprune serve`, and two in a row would record everything twice."""
    extra = parse_host(host)
    return extra.host in LOOPBACK and discovery.gateways_at(settings.state_folder, extra.port or 0) is not None


@dataclass
class _Ready:
    running: Callable[[], None]
