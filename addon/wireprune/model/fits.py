"""A fit is one change that makes a request acceptable to a shift's target."""

from typing import Literal, NamedTuple

# These words are stored as they stand, so none may be renamed.
type Action = Literal[
    "drop",  # the parameter goes
    "levels",  # it takes the nearest of `values`
    "replace",  # values[0] becomes values[1], or goes if there is no second value
    "range",  # it is kept between values[0] and values[1]
    "rename",  # its name becomes values[0]
    "adaptive",  # a budget for thinking becomes adaptive thinking
    "budget",  # the reverse
    "role",  # messages in the role `subject` get the role values[0]
    "fold",  # Anthropic system messages become user text
    "images",  # each becomes a note
    "beta",  # `subject` leaves the header anthropic-beta
]


class Fit(NamedTuple):
    action: Action
    subject: str = ""  # a parameter of catalog/fitting.toml, the dotted path of any other, a role or a beta
    values: tuple[str | int, ...] = ()


class Fits(NamedTuple):
    """All that an attempt is fitted by."""

    listed: tuple[Fit, ...] = ()  # by the catalogue
    learnt: tuple[Fit, ...] = ()  # from the target's errors, oldest first
    one_off: tuple[Fit, ...] = ()  # for errors that depend on the rest of this request, so they are never stored
    is_trial: bool = False  # `learnt` has changed, and the target has yet to answer

    @property
    def all(self) -> tuple[Fit, ...]:
        return *self.listed, *self.learnt, *self.one_off


class LearntFits(NamedTuple):
    target: str
    fits: tuple[Fit, ...]
