"""Targets' keys. They are read from the environment once, and are sent only as a header to their own host."""

import re
from collections.abc import Iterable, Mapping

from wireprune.settings.shift import Target
from wireprune.support.errors import UserError


class Keys:
    def __init__(self, targets: Mapping[str, Target], environment: Mapping[str, str], *, required: bool) -> None:
        """Raises UserError if one is missing and they are `required`."""
        self._keys: dict[str, str] = {}
        self._problems: dict[str, str] = {}
        for name, target in targets.items():
            if not target.key_env:
                continue
            key = environment.get(target.key_env, "").strip()
            # A name that isn't in capitals may be a key that was pasted in its place.
            variable = f"the variable {target.key_env}" if target.key_env.isupper() else "the variable in key_env"
            if not key:
                self._problems[target.key_env] = f"shift target {name!r} needs its key in {variable}, which is not set"
            elif not re.fullmatch(r"[ -~]+", key):
                self._problems[target.key_env] = f"shift target {name!r}: {variable} holds a character that no key has"
            else:
                self._keys[target.key_env] = key
        if required and self._problems:
            raise UserError(next(iter(self._problems.values())))

    def problem(self, target: Target) -> str:
        """Why its key can't be sent, if it can't."""
        return self._problems.get(target.key_env, "")

    def of(self, target: Target) -> str:
        return self._keys.get(target.key_env, "")

    def header(self, target: Target) -> dict[str, str]:
        if not target.key_env:
            return {}
        key, name = self._keys[target.key_env], target.key_header.lower()
        return {name: f"Bearer {key}" if name == "authorization" else key}

    def values(self) -> Iterable[str]:
        """For a recording to take out."""
        return self._keys.values()

    def hidden(self, body: bytes) -> bytes:
        """Some hosts quote a key in their errors."""
        for key in self._keys.values():
            body = body.replace(key.encode(), b"[key]")
        return body
