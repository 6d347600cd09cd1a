"""Each check returns what it found, or raises a UserError that says how to mend it. None changes anything.

Only `--probe` contacts a host.
"""

import argparse
import os
import socket
import sys
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import urlsplit

from cryptography import x509
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from wireprune.catalog.routes import RouteTable
from wireprune.cli import common
from wireprune.launch import discovery, network, unapplied
from wireprune.launch.trust import Trust
from wireprune.onboarding.checks import Finding, check_targets
from wireprune.settings import Settings
from wireprune.settings.loading import Assignments
from wireprune.shifting.setup import ShiftSetup
from wireprune.store import upkeep
from wireprune.support.errors import UserError
from wireprune.support.notices import Notices
from wireprune.support.terminal import one_line, show


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-p", "--port", type=common.port, default=network.DEFAULT_PORT, help="of `wireprune serve`")
    parser.add_argument("--probe", action="store_true", help="send each target one tiny request with a tool")
    common.add_settings(parser)


def main(args: argparse.Namespace) -> int:
    has_failed = False
    for subject, finding in _findings(args):
        show(one_line(f"{finding.verdict:6}{subject:8}{finding.text}"))
        has_failed |= finding.verdict == "FAIL"
    return int(has_failed)


def _findings(args: argparse.Namespace) -> Iterator[tuple[str, Finding]]:
    given = common.assignments_of(args)
    try:
        settings, is_read = given.settings(), True
    except UserError as error:
        settings, is_read = given.state_only(), False  # for the checks that need no more
        yield "config", Finding("FAIL", str(error))
    else:
        yield "config", _checked(lambda: _config(given, settings))
    for pid, reason in unapplied.reasons(settings.state_folder).items():
        yield "proxy", Finding("FAIL", f"in the wireprune that is running (pid {pid}), {reason}")
    yield "state", _checked(lambda: _state(settings))
    yield "CA", _checked(lambda: _authority(Trust(settings.state_folder, os.environ)))
    yield "port", _checked(lambda: _port(settings, args.port))
    yield "network", _checked(lambda: _outbound_proxy(args.port))
    if not is_read:
        yield "hosts", Finding("note", "they can't be listed or tried until you have corrected the settings")
        return
    yield "hosts", Finding("ok", _hosts(given, settings))
    if args.probe and not settings.shift.is_on:
        yield "probe", Finding("FAIL", f"there is no target to try. {_how_to_add_a_fallback(given)}")
    for finding in _targets(settings, args):
        yield "target", finding


def _checked(check: Callable[[], str]) -> Finding:
    try:
        return Finding("ok", check())
    except (UserError, OSError) as error:
        return Finding("FAIL", str(error))


def _config(given: Assignments, settings: Settings) -> str:
    # This checks the rules and the prices. A dry run loads no key: each target has its own line for that.
    ShiftSetup(settings.shift.model_copy(update={"dry_run": True}), RouteTable(settings.hosts), Notices())
    path = given.config_file
    return f"{path if given.config or path.exists() else f'no file at {path}'}; mode {settings.mode}"


def _hosts(given: Assignments, settings: Settings) -> str:
    if not settings.shift.is_on:
        return f"a conversation goes only to the host that its agent asks for. {_how_to_add_a_fallback(given)}"
    hosts = dict.fromkeys(urlsplit(form.url).netloc for forms in settings.shift.forms().values() for form in forms)
    others = "".join(f", {host}" for host in hosts if host)
    return f"a conversation may go to: the host that its agent asks for{others}"


def _how_to_add_a_fallback(given: Assignments) -> str:
    way = "edit the config file" if given.config_file.exists() else "run `wireprune init`"  # which overwrites none
    return f"For a fallback, give --fallback PROVIDER/MODEL, or {way}"


def _targets(settings: Settings, args: argparse.Namespace) -> Iterable[Finding]:
    if not args.probe:
        return check_targets(settings.shift)
    from wireprune.onboarding.probe import Prober

    company, trust = network.CompanyProxy.find(os.environ, args.port), Trust(settings.state_folder, os.environ)
    return check_targets(settings.shift, Prober(company, trust).problem)


def _state(settings: Settings) -> str:
    folder = settings.state_folder
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise UserError(f"{nearest} is not a folder that you can write to. Change that, or choose another with --state")
    if nearest != folder:
        return f"{folder} will be made on first use"
    if _others_can_read(folder):
        raise UserError(f"other users can read {folder}. Run `chmod 700` on it")
    return f"{folder}; conversations: {upkeep.check(folder)}"


def _others_can_read(path: Path) -> bool:
    """Always False on Windows, which uses access lists and reports every mode as open to all."""
    return sys.platform != "win32" and bool(path.stat().st_mode & 0o077)


def _authority(trust: Trust) -> str:
    if not trust.folder.exists():
        return f"{trust.folder} will be made on first use"
    mend = f"Delete {trust.folder} to have a new one made"
    try:
        certificate = x509.load_pem_x509_certificate(trust.certificate.read_bytes())
        key = load_pem_private_key(trust.key.read_bytes(), None)
    except (OSError, ValueError):
        raise UserError(f"its files are missing or damaged. {mend}") from None
    if key.public_key() != certificate.public_key():
        raise UserError(f"its key and certificate don't belong together. {mend}")
    if certificate.not_valid_after_utc < datetime.now(UTC):
        raise UserError(f"it has expired. {mend}")
    if _others_can_read(trust.key):
        raise UserError(f"other users can read its key. Run `chmod 600` on {trust.key}")
    return f"{trust.certificate}, valid until {certificate.not_valid_after_utc:%Y-%m-%d}"


def _port(settings: Settings, port: int) -> str:
    if discovery.gateways_at(settings.state_folder, port) is not None:
        return f"`wireprune serve` is running on {port}"
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        raise UserError(
            f"{port} can't be used ({os.strerror(error.errno or 0)}). "
            "For `wireprune serve`, choose another with --port. `wireprune run` finds a free one by itself"
        ) from None
    if os.environ.get("HTTPS_PROXY") == f"http://127.0.0.1:{port}":
        raise UserError(f"HTTPS_PROXY names port {port}, where nothing listens. Start `wireprune serve`")
    return f"{port} is free for `wireprune serve`"


def _outbound_proxy(port: int) -> str:
    proxy = network.CompanyProxy.find(os.environ, port).https
    return "through the proxy at {}:{}".format(*network.proxy_address(proxy)) if proxy else "direct"
