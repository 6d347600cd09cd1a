"""What each provider says when it can't serve a valid request. From its error docs and from users' reports."""

from tests.double.exchange import Refusal
from tests.double.vendors import vendor_of


def _says(status, message, code=None, **fields):
    return Refusal("outage", message, status, code, fields=fields)


def _google_detail(kind, **fields):
    return [{"@type": f"type.googleapis.com/google.rpc.{kind}", **fields}]


def _google_quota(quota_id):
    message = "You exceeded your current quota, please check your plan and billing details."
    return _says(429, message, details=_google_detail("QuotaFailure", violations=[{"quotaId": quota_id}]))


def _code_assist(status, message, reason):
    return _says(
        status, message, details=_google_detail("ErrorInfo", reason=reason, domain="cloudcode-pa.googleapis.com")
    )


_TOO_LONG = "This model's maximum context length is 131072 tokens. However, you requested 140211 tokens."
_GEMINI_TOO_LONG = _says(400, "The input token count (1200293) exceeds the maximum number of tokens allowed (1048576).")
_OPENAI = {
    "rate": _says(429, "Rate limit reached on tokens per min (TPM).", "rate_limit_exceeded", type="tokens"),
    "quota": _says(
        429,
        "You exceeded your current quota, please check your plan and billing details.",
        "insufficient_quota",
        type="insufficient_quota",
    ),
    "overload": _says(503, "Our servers are currently overloaded. Please try again later.", "server_is_overloaded"),
    "context": _says(400, "Your input exceeds the context window of this model.", "context_length_exceeded"),
}
# "quota" is spent credit. "plan" is a subscription's limit, and is the same where a provider has only one.
WORDINGS = {
    "openai": _OPENAI,
    "chatgpt": _OPENAI
    | {
        "quota": _says(
            429,
            "The usage limit has been reached",
            type="usage_limit_reached",
            plan_type="plus",
            resets_in_seconds=9000,
        )
    },
    "anthropic": {
        "rate": _says(
            429, "This request would exceed your organization's rate limit of 30,000 input tokens per minute."
        ),
        "quota": _says(
            400, "Your credit balance is too low to access the Anthropic API. Please go to Plans & Billing."
        ),
        "plan": _says(429, "This request would exceed your account's rate limit. Please try again later."),
        "overload": _says(529, "Overloaded"),
        "context": _says(400, "prompt is too long: 1036683 tokens > 1000000 maximum"),
    },
    "gemini": {
        "rate": _google_quota("GenerateRequestsPerMinutePerProjectPerModel"),
        "quota": _google_quota("GenerateRequestsPerDayPerProjectPerModel"),
        "overload": _says(503, "The model is overloaded. Please try again later."),
        "context": _GEMINI_TOO_LONG,
    },
    "code_assist": {
        "rate": _code_assist(429, "You have exhausted your capacity on this model.", "RATE_LIMIT_EXCEEDED"),
        "quota": _code_assist(429, "You have exhausted your capacity on this model.", "QUOTA_EXHAUSTED"),
        "overload": _code_assist(503, "No capacity available for the model on the server", "MODEL_CAPACITY_EXHAUSTED"),
        "context": _GEMINI_TOO_LONG,
    },
    "bedrock": {
        "rate": _says(429, "Too many tokens, please wait before trying again."),
        "quota": _says(
            400, "Your request exceeds the service quota for your account.", "ServiceQuotaExceededException"
        ),
        "overload": _says(503, "Bedrock is unable to process your request."),
        "context": _says(400, "Input is too long for requested model."),
    },
    "deepseek": {
        "rate": _says(429, "Rate Limit Reached", "invalid_request_error", type="rate_limit_error"),
        "quota": _says(402, "Insufficient Balance", "invalid_request_error", type="unknown_error"),
        "overload": _says(503, "Service is too busy.", "service_unavailable_error", type="service_unavailable_error"),
        "context": _says(400, _TOO_LONG, "invalid_request_error"),
    },
    "zai": {
        "rate": _says(429, "Rate limit reached for requests", "1302"),
        "quota": _says(429, "Insufficient balance or no resource package. Please recharge.", "1113"),
        "plan": _says(429, "Usage limit reached for 5 hour. Your limit will reset at 2026-12-01 19:56:23", "1308"),
        "overload": _says(529, "The service may be temporarily overloaded, please try again later", "1305"),
        "context": _says(400, "Prompt exceeds max length", "1261"),
    },
    "kimi": {
        "rate": _says(429, "Your account request reached max RPM: 20.", type="rate_limit_reached_error"),
        "quota": _says(
            429, "Your account is suspended due to insufficient balance.", type="exceeded_current_quota_error"
        ),
        "overload": _says(
            429, "The engine is currently overloaded, please try again later", type="engine_overloaded_error"
        ),
        "context": _says(400, "Invalid request: Your request exceeded model token limit: 262144"),
    },
    "openrouter": {
        "rate": _says(429, "Rate limit exceeded."),
        "quota": _says(402, "Insufficient credits. Add more using https://openrouter.ai/settings/credits"),
        "overload": _says(503, "No instances available"),
        "context": _says(400, _TOO_LONG.replace("model's", "endpoint's")),
    },
    "mistral": {
        "rate": _says(429, "Rate limit exceeded", "rate_limited"),
        "quota": _says(402, "Check your subscription.", "payment_required"),
        "overload": _says(503, "Service unavailable.", "internal_server_error"),
        "context": _says(
            400,
            "Prompt contains 140211 tokens, too large for model with 131072 maximum context length",
            "invalid_request_invalid_args",
        ),
    },
    "ollama": {
        "rate": _says(429, "too many concurrent requests"),
        "quota": _says(429, "you have reached your weekly usage limit, please wait or upgrade to continue"),
        "overload": _says(503, "server busy, please try again.  maximum pending requests exceeded"),
        "context": _says(400, "prompt too long; exceeded max context length by 9139 tokens"),
    },
}
_EVERYWHERE = {
    "server": _says(500, "Internal server error"),
    "policy": _says(400, "Output blocked by content filtering policy"),
}
BY_DIALECT = {"anthropic": "anthropic", "gemini": "gemini", "interactions": "gemini", "ollama": "ollama"}


def wording(route, kind):
    wordings = WORDINGS[_speaker(route)]
    return wordings.get(kind) or _EVERYWHERE.get(kind) or wordings["quota"]


def _speaker(route):
    if route.form in WORDINGS:
        return route.form
    if route.host == "chatgpt.com":
        return "chatgpt"
    vendor = vendor_of(route.host)
    # A cloud speaks for the maker whose API it serves, and so does a base URL on loopback.
    if vendor not in WORDINGS or vendor in {"openai", "gemini", "bedrock"}:
        return BY_DIALECT.get(route.dialect, "gemini" if vendor == "gemini" else "openai")
    return vendor
