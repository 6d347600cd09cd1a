"""A throwaway certificate authority that vouches for any host."""

import ssl
from functools import cache
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from mitmproxy import certs


@cache
def _root():
    """Made once in a process, because an RSA key takes longer than most tests."""
    return certs.create_ca("wireprune tests", "provider double", 2048)


def _general_name(host):
    try:
        return x509.IPAddress(ip_address(host))
    except ValueError:
        return x509.DNSName(host)


class Authority:
    def __init__(self, directory):
        self.ca_file = directory / "ca.pem"
        self.ca_file.write_bytes(_root()[1].public_bytes(Encoding.PEM))
        self._directory = directory
        self._contexts = {}

    def context_for(self, host, http2=False):
        if (host, http2) not in self._contexts:
            key, root = _root()
            leaf = certs.dummy_cert(key, root, host, [_general_name(name) for name in {host, "127.0.0.1"}])
            chain = self._directory / f"{leaf.serial}.pem"
            chain.write_bytes(leaf.to_pem() + key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(chain)
            context.set_alpn_protocols(["h2", "http/1.1"] if http2 else ["http/1.1"])
            self._contexts[host, http2] = context
        return self._contexts[host, http2]
