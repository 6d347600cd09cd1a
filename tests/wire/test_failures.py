"""Each failure and each wait is read as its provider means it."""

import json
import time
from datetime import UTC, datetime, timedelta, timezone
from email.utils import format_datetime

import pytest

from wireprune.catalog.errors import REFUSALS
from wireprune.catalog.failures import FAILURES
from wireprune.catalog.waits import WAITS
from wireprune.wire.errors import read_error

NOW = 1_800_000_000
RESET = datetime.fromtimestamp(NOW + 90, UTC)
SPENT = {"anthropic-ratelimit-unified-status": "rejected"}


def read(status, message="", headers=None, request=b"{}", **fields):
    body = json.dumps({"error": {"message": message, **fields}}, ensure_ascii=False).encode()
    return read_error(status, body, request, {}, headers or {})


@pytest.mark.parametrize("row", FAILURES, ids=lambda row: row.kind)
def test_each_sample_and_code_is_read_as_its_kind_under_any_status(row):
    for status in (0, 400, 403, 500):
        for sample in row.samples:
            for code in row.codes if row.needs_both else [None]:
                assert read(status, sample, code=code).kind == row.kind, sample
        for code in () if row.needs_both else row.codes:
            assert read(status, code=code).kind == row.kind, code
    assert {read(0, code=code).kind for code in (*row.broad_codes, *row.statuses)} <= {row.kind}
    assert all(any(map(wording.search, row.samples)) for wording in row.wordings)


def test_no_refused_history_passes_for_a_failure():
    assert {read(400, row.sample).kind for row in REFUSALS} == {"invalid"}


@pytest.mark.parametrize(
    ("kind", "status", "message", "more"),
    [
        ("quota", 429, "You exceeded your current quota.", {"code": "insufficient_quota"}),
        ("quota", 429, "Free allocated quota exceeded. See error-code#token-limit", {"code": "insufficient_quota"}),
        ("quota", 429, "This would exceed your rate limit.", {"type": "rate_limit_error", "headers": SPENT}),
        ("overload", 529, "", {"headers": SPENT}),
        ("invalid", 400, "No.", {"headers": SPENT}),
        ("quota", 429, "Slow down.", {"headers": {"retry-after": "9000"}}),
        ("rate", 429, "Your quota will reset after 2s.", {}),
        ("rate", 429, "Resource has been exhausted (e.g. check quota).", {"status": "RESOURCE_EXHAUSTED"}),
        ("rate", 0, "Too many tokens, please wait.", {"type": "ThrottlingException"}),
        ("quota", 429, "[1310][Limit Exhausted.]", {}),
        ("invalid", 400, "Invalid Responses API request", {"code": "invalid_prompt"}),
        ("invalid", 400, "The number of images exceeds the limit of 20", {}),
        ("invalid", 404, "No endpoints available matching your guardrail restrictions and data policy.", {}),
        ("invalid", 400, "messages.0.content.0.image.source.base64: image exceeds 5 MB maximum", {}),
        ("invalid", 400, "Invalid 'input[3].content': array too long. Expected an array with maximum length 1.", {}),
        ("invalid", 400, "Invalid 'input[3].call_id': string too long.", {}),
        ("invalid", 400, "Input image size exceeds the limit of 10 MB", {}),
        ("invalid", 400, "max_tokens exceeds the model limit of 8192", {}),
        ("invalid", 400, "Unknown parameter: 'safety_identifier'.", {}),
        ("invalid", 400, "Unsupported tool type.", {"type": "server_error"}),
        ("quota", 429, "month allocated quota exceeded.", {"code": "insufficient_quota"}),
        ("quota", 429, "hour allocated quota exceeded.", {"code": "throttling"}),
        ("rate", 429, "concurrency allocated quota exceeded.", {"code": "throttling"}),
        ("context", 400, "Provider returned error", {"metadata": {"error_type": "context_length_exceeded"}}),
        ("policy", 400, "", {"inner_error": {"code": "ResponsibleAIPolicyViolation"}}),
        ("authentication", 401, "Invalid API key. Check your plan and billing details.", {}),
        ("authentication", 403, "The API requires a quota project, which is not set by default.", {}),
        ("authentication", 403, "Forbidden", {}),
        ("server", 502, "<html>Bad Gateway</html>", {}),
        ("server", 0, "Something went wrong.", {}),
        ("policy", 500, "Content Exists Risk", {"request": b'"It said: Content Exists Risk"'}),
    ],
)
def test_signs_that_could_mislead(kind, status, message, more):
    error = {"error": {"message": message, **{k: v for k, v in more.items() if k not in ("headers", "request")}}}
    assert read_error(status, error, more.get("request", b"{}"), {}, more.get("headers", {})).kind == kind


@pytest.mark.parametrize(
    "sample",
    [
        *(sample for row in WAITS for sample in row.samples),
        json.dumps({"retry-after": format_datetime(RESET, usegmt=True)}),
        json.dumps({"resets_at": NOW + 90}),
        json.dumps({"x-ratelimit-reset": f"{NOW + 90}000", "x-ratelimit-remaining": "0"}),
        json.dumps(
            {"anthropic-ratelimit-tokens-reset": RESET.isoformat(), "anthropic-ratelimit-tokens-remaining": "0"}
        ),
        json.dumps({"anthropic-ratelimit-unified-reset": str(NOW + 90), **SPENT}),
        f"Your limit will reset at {RESET.astimezone(timezone(timedelta(hours=8))):%F %T}",
        json.dumps(
            {
                "anthropic-ratelimit-unified-reset": str(NOW + 90),
                "anthropic-ratelimit-unified-overage-reset": str(NOW + 900_000),
                "anthropic-ratelimit-unified-overage-status": "rejected",
            }
        ),
        json.dumps({"resetsAt": NOW + 90}),
        f"Your limit will reset at {RESET:%F %T}",
        f"Limit resets at: {RESET:%F %T} UTC",
        f"Rate limited until {RESET.isoformat()}",
        f"You will regain access on {RESET:%F at %T} UTC.",
    ],
)
def test_each_form_of_wait_is_read(sample, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: NOW)
    if not sample.startswith("{"):
        assert read(429, sample).wait == 90
        return
    named = json.loads(sample)
    assert read(429, metadata=named).wait == read(429, metadata={"raw": sample}).wait == 90
    assert read(429, headers={name.lower(): str(value) for name, value in named.items()}).wait == 90


@pytest.mark.parametrize("error", [{"retryDelay": {"seconds": 90}}, {"message": "请在90秒后重试"}])
def test_a_wait_in_a_duration_object_or_in_escapes_is_read(error):
    assert read_error(429, json.dumps({"error": error}).encode(), b"{}", {}, {}).wait == 90


@pytest.mark.parametrize(
    ("status", "message", "headers"),
    [
        (429, "Please try again later.", {"retry-after": "nan"}),
        (429, "Try again in 3 steps, or retry at 2026-13-45 99:00:00.", {}),
        (429, "", {"x-ratelimit-reset-tokens": "1s", "x-ratelimit-remaining-tokens": "5"}),
        (500, "", {"x-ratelimit-reset": "9000"}),
        (429, "Your limit resets at 08:00:00.", {"ratelimit": "api;r=7;t=90"}),
    ],
)
def test_what_is_no_wait(status, message, headers):
    assert read(status, message, headers).wait is None
