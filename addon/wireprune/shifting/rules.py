"""Rules are CEL expressions. The library is loaded only when there is one."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any

from wireprune.settings.shift import Rule
from wireprune.support.errors import UserError

type Values = Mapping[str, float | str | bool]

_INTEGERS = ("tokens", "context_window", "turns")
_DECIMALS = ("cost", "context_pct", "elapsed_min", "idle_min")
_NUMBERS = (*_INTEGERS, *_DECIMALS)
_STRINGS = ("model", "agent")
_SWITCHES = ("afk", "cache_cold")
_MIXED = f"; arithmetic can't mix integers ({', '.join(_INTEGERS)}, 2) with decimals: write 2.0 or double(tokens)"
_PLACE = re.compile(r"<input>:(\d+):(\d+): (.*)")
_UNBOUND = re.compile(r'No value with name "(\w+)"')
_WHY_UNKNOWN = {
    "cost": "a model in this conversation has no price; give it one in prices.json",
    "context_window": "the model's context window is not listed",
    "context_pct": "the model's context window is not listed",
}


class NoLibrary(UserError):
    pass


class Undecided(Exception):
    """A rule is neither true nor false. The message says why."""


class Conditions:
    def __init__(self, rules: Sequence[Rule]) -> None:
        """Raises UserError for the first rule that is wrong."""
        self._environment = _environment() if rules else None
        self._compiled = {rule.name: self._compile(rule) for rule in rules}

    def holds(self, rule: Rule, values: Values) -> bool:
        """Raises Undecided."""
        result = self._compiled[rule.name].eval(data=dict(values)).value()
        if isinstance(result, bool):
            return result
        unbound = _UNBOUND.search(str(result))  # the library returns an error as its text
        raise Undecided(_WHY_UNKNOWN.get(unbound[1], str(result)) if unbound else str(result))

    def _compile(self, rule: Rule) -> Any:
        assert self._environment
        try:
            compiled = self._environment.compile(rule.when)
        except (RuntimeError, TypeError) as error:
            raise UserError(f"shift rule {rule.name!r}: {_explain(str(error), rule.when)}") from None
        # Numbers are declared dynamic, so only trials show some mistakes. A division by zero may be a trial's own.
        for values in _trials():
            result = compiled.eval(data=values).value()
            if not isinstance(result, bool) and "by zero" not in str(result):
                problem = f"must be true or false, but gave {result!r}{_MIXED if 'overload' in str(result) else ''}"
                raise UserError(f"shift rule {rule.name!r}: `{rule.when}` {problem}")
        return compiled


def _trials() -> Iterator[dict[str, float | str | bool]]:
    """Low and high, since `&&` and `||` hide a mistake on one side when the other decides."""
    for number, switch in product((1, 10**6), (True, False)):
        numbers: dict[str, float] = dict.fromkeys(_INTEGERS, number) | dict.fromkeys(_DECIMALS, float(number))
        yield numbers | dict.fromkeys(_STRINGS, "main") | dict.fromkeys(_SWITCHES, switch)


def _environment() -> Any:
    try:
        from cel_expr_python import cel
    except ImportError:
        raise NoLibrary("shift rules need the `shift` extra: pip install 'wireprune[shift]'") from None
    # As doubles, numbers could not be compared with `1`, nor as integers with `1.5`.
    kinds = ((_NUMBERS, cel.Type.DYN), (_STRINGS, cel.Type.STRING), (_SWITCHES, cel.Type.BOOL))
    return cel.NewEnv(variables={name: kind for names, kind in kinds for name in names})


def _explain(message: str, expression: str) -> str:
    if not (found := _PLACE.search(message)):
        return message
    line, column, problem = found.groups()
    place = f"column {column}" if line == "1" else f"line {line}, column {column}"
    known = f"; the variables are {', '.join((*_NUMBERS, *_STRINGS, *_SWITCHES))}" if "undeclared" in problem else ""
    return f"""{problem.removesuffix(" (in container '')")}, at {place} of `{expression}`{known}"""
