"""How long a provider asks to be left alone."""

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

_WAIT_IN_BODY = re.compile(rb'"(?:retryDelay|resets_in_seconds)":\s*"?(\d+(?:\.\d+)?)')


def stated_wait(body: bytes, headers: Mapping[str, str]) -> float | None:
    """In seconds. `headers` are by lower-case name."""
    named = headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0.0, float(named)) if math.isfinite(float(named)) else None
    with suppress(ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(named).timestamp() - time.time())
    found = _WAIT_IN_BODY.search(body)
    return float(found[1]) if found else None
