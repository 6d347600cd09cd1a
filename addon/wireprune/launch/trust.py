"""wireprune's own CA, and bundles that add it to what is already trusted. The system's store is never touched."""

import hashlib
import os
import shutil
import ssl
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import certifi

from wireprune.support import places
from wireprune.support.errors import UserError

# Each of these replaces a program's default bundle; Node's adds to it.
_BUNDLE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "AWS_CA_BUNDLE", "CODEX_CA_CERTIFICATE")
_NODE_VARIABLE = "NODE_EXTRA_CA_CERTS"


class Trust:
    def __init__(self, state_folder: Path, environment: Mapping[str, str]) -> None:
        self.folder = state_folder / "ca"
        self.certificate = self.folder / "mitmproxy-ca-cert.pem"
        self.key = self.folder / "mitmproxy-ca.pem"
        named = {name: Path(environment.get(name, "")) for name in (*_BUNDLE_VARIABLES, _NODE_VARIABLE)}
        self._existing = {name: path for name, path in named.items() if os.path.isfile(path)}

    def create(self) -> None:
        """Creates the CA if it is missing.

        Several processes may start at once, so it is made in a scratch folder and then renamed.
        """
        if self.folder.exists():
            if not (self.key.exists() and self.certificate.exists()):
                raise UserError(f"the CA in {self.folder} is incomplete; delete that folder to have a new one made")
            return
        from mitmproxy.certs import CertStore

        scratch = Path(tempfile.mkdtemp(dir=places.make_private(self.folder.parent)))
        CertStore.create_store(scratch, "mitmproxy", 2048, organization="wireprune", cn="wireprune")
        with suppress(OSError):
            scratch.rename(self.folder)
        shutil.rmtree(scratch, ignore_errors=True)

    def variables(self) -> dict[str, str]:
        default = self._existing.get("SSL_CERT_FILE") or self._existing.get("CURL_CA_BUNDLE")
        bases = {name: [self._existing[name]] for name in self._existing}
        fallback = [default] if default else _system_bundles()
        found = {name: bases.get(name, fallback) for name in _BUNDLE_VARIABLES}
        found[_NODE_VARIABLE] = bases.get(_NODE_VARIABLE, [])
        return {name: str(self._bundle([*files, self.certificate])) for name, files in found.items()}

    def upstream_bundle(self) -> Path:
        """A bundle for verifying upstream servers, with every CA that the agent might have trusted by itself."""
        return self._bundle(self.upstream_files())

    def upstream_files(self) -> list[Path]:
        return [*_system_bundles(), *self._existing.values()]

    def _bundle(self, files: list[Path]) -> Path:
        joined = b""
        for file in dict.fromkeys(files):
            if (content := file.read_bytes().strip()) not in joined:
                joined += content + b"\n"
        path = self.folder / f"bundle-{hashlib.sha256(joined).hexdigest()[:16]}.pem"
        if not path.exists():
            places.write_private(path, joined)
        return path


def _system_bundles() -> list[Path]:
    system = ssl.get_default_verify_paths().openssl_cafile
    return [Path(file) for file in (system, certifi.where()) if os.path.isfile(file)]
