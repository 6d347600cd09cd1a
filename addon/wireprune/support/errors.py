class UserError(Exception):
    """Something the user can mend. The message names the cause and is shown as it is."""


class Unreadable(Exception):
    """A body that wireprune can't or won't read. The message never quotes the body."""


class UnknownFormat(Exception):
    """A turn is pinned in a form that this release can't write."""


class StateError(UserError):
    """The session map can't be read or written."""


class CorruptState(StateError):
    """The session map has damaged pages, though it may still open and take a write."""
