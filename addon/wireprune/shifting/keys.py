"""Targets' keys. They are read from the environment once, and are sent only as a header to their own host."""

import re
from collections.abc import Iterable, Mapping

from wireprune.settings.shift import Target
from wireprune.support.errors import UserError


class Keys:
    def __init__(self, targets: Mapping[str, Target], environment: Mapping[str, str]) -> None:
        """Raises UserError if one is missing."""
        self._keys: dict[str, str] = {}
        for name, target in targets.items():
            if not target.key_env:
                continue
            key = environment.get(target.key_env, "").strip()
            # A name that isn't in capitals may be a key that was pasted in its place.
            variable = f"the variable {target.key_env}" if target.key_env.isupper() else "the variable in key_env"
            if not key:
                raise UserError(f"shift target {name!r} needs its key in {variable}, which is not set")
            if not re.fullmatch(r"[ -~]+", key):
                raise UserError(f"shift target {name!r}: {variable} holds a character that no key has")
            self._keys[target.key_env] = key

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
