"""Sends each request on the way that the agent would have sent it: through the company proxy, or directly."""

import base64
from urllib.parse import SplitResult, unquote_to_bytes

from mitmproxy import connection, http

from wireprune.launch.network import CompanyProxy, proxy_address

_HEADER = "proxy-authorization"


class Upstream:
    def __init__(self, company: CompanyProxy) -> None:
        self._company = company

    def requestheaders(self, flow: http.HTTPFlow) -> None:
        request = flow.request
        proxy = self._company.for_request(request.scheme, request.host, request.port)
        via = (proxy.scheme, proxy_address(proxy)) if proxy else None
        if flow.server_conn.via != via:
            flow.server_conn = connection.Server(address=flow.server_conn.address)
            flow.server_conn.via = via  # type: ignore[assignment]
        if request.scheme == "http" and not request.is_http2:
            if not proxy:
                request.authority = ""  # only a proxy is sent the whole URL
            elif request.authority:
                _authorise(request, proxy)

    def http_connect_upstream(self, flow: http.HTTPFlow) -> None:
        for proxy in filter(None, (self._company.https, self._company.http)):
            if flow.server_conn.address == proxy_address(proxy):
                _authorise(flow.request, proxy)


def _authorise(request: http.Request, proxy: SplitResult) -> None:
    if proxy.username:
        secret = unquote_to_bytes(f"{proxy.username}:{proxy.password or ''}")
        request.headers[_HEADER] = b"Basic " + base64.b64encode(secret)
