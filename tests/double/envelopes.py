"""A refusal, in the error format of whoever makes it."""

from tests.double.routes import chat_vendor

ANTHROPIC_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    500: "api_error",
    529: "overloaded_error",
}
GOOGLE_STATUSES = {
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    500: "INTERNAL",
    503: "UNAVAILABLE",
}
AWS_TYPES = {429: "ThrottlingException", 500: "InternalServerException", 503: "ServiceUnavailableException"}


def envelope(route, refusal, mint):
    """The headers and the JSON body."""
    _, message, status, code, _ = refusal
    if route.form == "bedrock" or refusal.rule == "B2":
        return {"x-amzn-errortype": code or AWS_TYPES.get(status, "ValidationException")}, {"message": message}
    if route.dialect == "anthropic":
        error = {"type": ANTHROPIC_TYPES.get(status, "invalid_request_error"), "message": message}
        return {}, {"type": "error", "error": error, "request_id": mint.id("req_011")}
    if route.dialect == "ollama":
        return {}, {"error": message}
    google = {"error": {"code": status, "message": message, "status": GOOGLE_STATUSES.get(status, "INVALID_ARGUMENT")}}
    if route.dialect == "gemini":
        return {}, google
    vendor = chat_vendor(route.host)
    return {}, [google] if vendor == "gemini" else _openai_like(vendor, refusal)


def _openai_like(vendor, refusal):
    rule, message, status, code, param = refusal
    if rule == "C19":
        return {"object": "error", "message": message, "type": "BadRequestError", "param": None, "code": status}
    if vendor == "openrouter":
        return {"error": {"message": message, "code": status}}
    if vendor == "mistral" and status == 422:
        detail = {"type": "extra_forbidden", "loc": ["body", *param.split(".")], "msg": message}
        return {
            "object": "error",
            "message": {"detail": [detail]},
            "type": "invalid_request_error",
            "param": None,
            "code": None,
        }
    if vendor == "mistral":
        return {
            "object": "error",
            "message": message,
            "type": code or "invalid_request_message_order",
            "param": None,
            "code": "3230",
        }
    kind = "server_error" if status >= 500 else "invalid_request_error"
    return {"error": {"message": message, "type": kind, "param": param, "code": code}}
