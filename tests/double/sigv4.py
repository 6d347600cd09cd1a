"""AWS request signatures, checked by signing the request again (B2)."""

import hashlib
import re
from urllib.parse import urlsplit

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from tests.double.exchange import Refusal

AWS_ACCESS_KEY = "DOUBLEACCESSKEY"
AWS_SECRET_KEY = "double-secret"

AUTHORIZATION = re.compile(
    r"AWS4-HMAC-SHA256 Credential=(?P<key>[^/]+)/\d+/(?P<region>[^/]+)/(?P<service>[^/]+)/aws4_request,"
    r" ?SignedHeaders=(?P<names>[^,]+), ?Signature=(?P<signature>\w+)"
)
UNKNOWN_KEY = Refusal(
    "B2", "The security token included in the request is invalid.", 403, "UnrecognizedClientException"
)
MISMATCH = Refusal(
    "B2",
    "The request signature we calculated does not match the signature you provided. Check your AWS Secret Access "
    "Key and signing method. Consult the service documentation for details.",
    403,
    "InvalidSignatureException",
)


class _Verifier(SigV4Auth):
    def headers_to_sign(self, request):
        return request.headers  # The sender chose them, not botocore.


def signature_refusal(url, headers, body, secrets):
    authorization = headers.get("authorization", "")
    if not authorization.startswith("AWS4-"):
        return None
    claim = AUTHORIZATION.match(authorization)
    if not claim or claim["key"] not in secrets:
        return UNKNOWN_KEY
    body_hash = hashlib.sha256(body).hexdigest()
    if headers.get("x-amz-content-sha256", body_hash) != body_hash:
        return MISMATCH
    sent = {"host": urlsplit(url).netloc, **headers}
    request = AWSRequest("POST", url, {name: sent.get(name, "") for name in claim["names"].split(";")}, body)
    request.context["timestamp"] = headers.get("x-amz-date", "")
    verifier = _Verifier(Credentials(claim["key"], secrets[claim["key"]]), claim["service"], claim["region"])
    expected = verifier.signature(verifier.string_to_sign(request, verifier.canonical_request(request)), request)
    return None if expected == claim["signature"] else MISMATCH
