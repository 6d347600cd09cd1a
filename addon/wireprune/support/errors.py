class UserError(Exception):
    """Something the user can mend. The message names the cause and is shown as it is."""


class Unreadable(Exception):
    """A body that wireprune can't or won't read. The message never quotes the body."""


class UnknownFormat(Exception):
    """A turn is pinned in a form that this release can't write."""


class StateError(UserError):
    """The session map can't be read or written."""

    def __init__(self, message: str, *, is_passing: bool = False, is_read_only: bool = False) -> None:
        super().__init__(message)
        self.is_passing, self.is_read_only = is_passing, is_read_only
