"""One scale for how hard a model thinks, which dialects give as a word or as a budget of tokens."""

_BUDGETS = {"none": 0, "minimal": 1024, "low": 4096, "medium": 10_000, "high": 24_000, "xhigh": 32_000, "max": 48_000}
LEVELS = tuple(_BUDGETS)


def of_word(word: str) -> str:
    return word.lower() if word.lower() in _BUDGETS else ""


def of_budget(tokens: int) -> str:
    """A budget is a ceiling that is seldom reached, so no budget counts as more than `high`."""
    return next((level for level in LEVELS[:4] if tokens <= _BUDGETS[level]), "high")


def budget(level: str, output_limit: int) -> int:
    """It leaves a quarter of the limit for the answer."""
    return min(_BUDGETS[level], output_limit * 3 // 4) if output_limit else _BUDGETS[level]


def common(level: str) -> str:
    """The nearest of the three levels that nearly every model takes."""
    return {"none": "low", "minimal": "low", "xhigh": "high", "max": "high"}.get(level, level)
