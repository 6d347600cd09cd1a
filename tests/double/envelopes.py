"""A refusal, in the error format of whoever makes it."""

from tests.double.vendors import vendor_of

ANTHROPIC_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    500: "api_error",
    529: "overloaded_error",
}
GOOGLE_STATUSES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    500: "INTERNAL",
    503: "UNAVAILABLE",
}
INTERACTION_CODES = {404: "not_found", 429: "too_many_requests", 500: "api_error", 503: "service_unavailable"}
AWS_TYPES = {429: "ThrottlingException", 500: "InternalServerException", 503: "ServiceUnavailableException"}


def envelope(route, refusal, mint):
    """The headers and the JSON body."""
    vendor, status = vendor_of(route.host), refusal.status
    if route.form == "bedrock" or refusal.rule == "B2":
        kind = refusal.code or AWS_TYPES.get(status, "ValidationException")
        return {"x-amzn-errortype": kind}, {"message": refusal.message}
    if route.dialect == "anthropic" and vendor != "deepseek":  # DeepSeek has one format for all its APIs.
        return {}, {"type": "error", "error": _anthropic(vendor, refusal), "request_id": mint.id("req_011")}
    if route.dialect == "ollama":
        return {}, {"error": refusal.message}
    if route.dialect == "interactions":
        return {}, {"error": {"message": refusal.message, "code": INTERACTION_CODES.get(status, "invalid_request")}}
    if route.dialect == "gemini":
        return {}, _google(refusal)
    return {}, [_google(refusal)] if vendor == "gemini" else _openai_like(vendor, refusal)


def _anthropic(vendor, refusal):
    error = {"type": ANTHROPIC_TYPES.get(refusal.status, "invalid_request_error"), "message": refusal.message}
    if vendor == "zai" and refusal.code:
        error |= {"code": refusal.code, "message": f"[{refusal.code}][{refusal.message}]"}
    return error | (refusal.fields or {})


def _google(refusal):
    name = GOOGLE_STATUSES.get(refusal.status, "INVALID_ARGUMENT")
    return {"error": {"code": refusal.status, "message": refusal.message, "status": name, **(refusal.fields or {})}}


def _openai_like(vendor, refusal):
    rule, message, status, code, param, fields = refusal
    if rule == "C19" and status == 400:
        return {"object": "error", "message": message, "type": "BadRequestError", "param": None, "code": status}
    if vendor == "openrouter":
        return {"error": {"message": message, "code": status}}
    if vendor == "zai":
        return {"error": {"code": code or "1214", "message": message}}
    if vendor == "mistral":
        return _mistral(refusal)
    kind = "server_error" if status >= 500 else "invalid_request_error"
    return {"error": {"message": message, "type": kind, "param": param, "code": code, **(fields or {})}}


def _mistral(refusal):
    error = {"object": "error", "message": refusal.message, "type": refusal.code, "param": None, "code": "3230"}
    if refusal.status == 422:
        place = ["body", *(refusal.param or "messages").split(".")]
        detail = {"type": "extra_forbidden", "loc": place, "msg": refusal.message}
        return error | {"message": {"detail": [detail]}, "type": "invalid_request_error", "code": None}
    return error | {"type": refusal.code or "invalid_request_message_order"} | (refusal.fields or {})
