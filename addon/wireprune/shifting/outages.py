"""What a model's failure means for shifting: the cause that is stored, and how long the model is left alone."""

from wireprune.model.shifts import OUTAGES, Cause
from wireprune.wire.errors import UpstreamError

SHORT_WAIT_S = 10  # the agent would rather wait that out than lose its cache
COOLDOWN_S, _QUOTA_COOLDOWN_S, _MAX_COOLDOWN_S = 300, 3600, 86400


def cause_of(error: UpstreamError) -> Cause:
    if error.kind == "empty":
        return "server"
    return next((outage for outage in OUTAGES if outage == error.kind), "failure")


def cooldown_s(error: UpstreamError) -> float:
    """A stated wait under `SHORT_WAIT_S` has been waited out in vain by now, so the default applies."""
    if error.wait is not None and error.wait >= SHORT_WAIT_S:
        return min(error.wait, _MAX_COOLDOWN_S)
    return _QUOTA_COOLDOWN_S if error.kind == "quota" else COOLDOWN_S


def concerns_all(error: UpstreamError) -> bool:
    """False if the error says more about this conversation than about the model."""
    return error.kind not in ("context", "invalid", "policy")
