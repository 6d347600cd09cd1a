"""AWS SigV4 covers the body, so a rewritten request needs a new signature. botocore is loaded only for that."""

import hashlib
import re
import threading
from typing import Any

from mitmproxy import http

from wireprune.support.errors import UserError

_SIGNATURE = re.compile(
    r"AWS4-HMAC-SHA256 Credential=[^/]+/\d+/(?P<region>[\w-]+)/(?P<service>[\w-]+)/aws4_request,\s*"
    r"SignedHeaders=(?P<headers>[^,]+)"
)
_REPLACED = ("authorization", "x-amz-date", "x-amz-security-token")


def is_signed(request: http.Request) -> bool:
    return bool(request.headers.get("authorization", "").startswith("AWS4-")) or "X-Amz-Signature=" in request.path


class Signer:
    def __init__(self) -> None:
        try:
            import botocore.session
        except ImportError:
            raise UserError("wireprune_aws_resign needs botocore: install wireprune with its `aws` extra") from None
        self._session = botocore.session.Session()
        self._credentials: Any = None
        self._loaded: Any = "the AWS credentials are not loaded yet"  # them, or why there are none
        self._loading = threading.Lock()

    def load(self) -> None:
        """Finds or renews the credentials, which can take a call over the network. Any thread may do it."""
        from botocore.exceptions import BotoCoreError, ClientError

        with self._loading:
            try:
                found = self._session.get_credentials()
                self._loaded = found.get_frozen_credentials() if found else "botocore found no AWS credentials"
            except (BotoCoreError, ClientError) as error:
                self._loaded = f"your AWS credentials can't be loaded ({error})"

    def check(self, request: http.Request) -> None:
        """Raises UserError unless `sign` will work, with what was last loaded."""
        if not _SIGNATURE.match(request.headers.get("authorization", "")):
            raise UserError("only a signature in the Authorization header can be made again")
        self._credentials = self._loaded
        if isinstance(self._credentials, str):
            raise UserError(self._credentials)

    def sign(self, request: http.Request) -> None:
        """For the same region, service and headers as the agent's signature."""
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest

        original = _SIGNATURE.match(request.headers["authorization"])
        assert original
        body = request.raw_content or b""
        if "x-amz-content-sha256" in request.headers:
            request.headers["x-amz-content-sha256"] = hashlib.sha256(body).hexdigest()
        for name in _REPLACED:
            request.headers.pop(name, None)
        headers = {name: request.headers[name] for name in original["headers"].split(";") if name in request.headers}
        url = f"{request.scheme}://{request.host_header or request.host}{request.path}"
        unsigned = AWSRequest(request.method, url, headers, body)
        SigV4Auth(self._credentials, original["service"], original["region"]).add_auth(unsigned)
        for name in _REPLACED:
            if name in unsigned.headers:
                request.headers[name] = unsigned.headers[name]
