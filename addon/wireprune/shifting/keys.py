"""Targets' keys. They are kept in memory alone, and are sent only as a header to their own host.

A key_command runs when the settings are loaded, and never for a request.
"""

import re
import subprocess
from collections.abc import Collection, Iterable, Mapping

from wireprune.catalog.presets import PRESETS
from wireprune.settings.shift import Target
from wireprune.support.errors import UserError

type _Source = str | tuple[str, ...]  # a variable's name, or a command

COMMAND_TIMEOUT_S = 60  # time enough to unlock a password manager


class Keys:
    def __init__(
        self,
        targets: Mapping[str, Target],
        environment: Mapping[str, str],
        *,
        required: Collection[str] = (),
        earlier: "Keys | None" = None,
    ) -> None:
        """Raises UserError if a `required` target has none. No command that `earlier` has run runs again."""
        self._environment = environment
        self._variables = {target.key_env for target in targets.values()}
        self._keys: dict[_Source, str] = {}
        self._problems: dict[_Source, str] = {}
        for name, target in targets.items():
            if target.key_command and earlier and (key := earlier.of(target)):
                self._keys[target.key_command] = key
            self._load(target)
            if name in required and (problem := self.problem(target)):
                raise UserError(f"target {name!r} has no key: {problem}")

    def problem(self, target: Target) -> str:
        """Why its key can't be sent, and how to mend that. Nothing if it can."""
        if target.key_env:
            self._load(target)  # `wireprune shift to` may name a provider that the settings don't
        return self._problems.get(_source(target), "")

    def of(self, target: Target) -> str:
        return self._keys.get(_source(target), "")

    def header(self, target: Target) -> dict[str, str]:
        if not target.has_key:
            return {}
        key, name = self._keys[_source(target)], target.key_header.lower()
        return {name: f"Bearer {key}" if name == "authorization" else key}

    def values(self) -> Iterable[str]:
        """For a recording to take out, before it is known which target a request goes to."""
        of_presets = (self._environment.get(preset.key_env, "").strip() for preset in PRESETS)
        return {*self._keys.values(), *filter(None, of_presets)}

    def hidden(self, body: bytes) -> bytes:
        """Some hosts quote a key in their errors."""
        for key in self._keys.values():
            body = body.replace(key.encode(), b"[key]")
        return body

    def environment_without_keys(self) -> dict[str, str]:
        """For any command that wireprune runs."""
        return {name: value for name, value in self._environment.items() if name not in self._variables}

    def _load(self, target: Target) -> None:
        if not (source := _source(target)) or source in self._keys or source in self._problems:
            return
        try:
            self._keys[source] = self._read(source) if isinstance(source, str) else self._run(source)
        except UserError as error:
            self._problems[source] = str(error)

    def _read(self, name: str) -> str:
        self._variables.add(name)
        # A name that isn't in capitals may be a key that was pasted in its place.
        variable = f"the variable {name}" if name.isupper() else "the variable in key_env"
        if not (key := self._environment.get(name, "").strip()):
            raise UserError(
                f"it needs {variable}, which is not set. "
                "Set it and start wireprune again, or give the target a key_command in the config file"
            )
        if not re.fullmatch(r"[ -~]+", key):
            raise UserError(f"{variable} contains a character that no key has. Set it to the key alone")
        return key

    def _run(self, command: tuple[str, ...]) -> str:
        """No message holds the command's output or its arguments: either may have the key."""
        advice = "Run it yourself to see why; it must print the key without asking on the terminal"
        try:
            done = subprocess.run(
                command,
                env=self.environment_without_keys(),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                timeout=COMMAND_TIMEOUT_S,
            )
        except (OSError, ValueError) as error:
            reason = error.strerror if isinstance(error, OSError) else "it contains a null character"
            raise UserError(
                f"its key_command can't be started ({reason}). "
                "Give the program and its arguments; no shell reads them, so ~, $ and | are plain text"
            ) from None
        except subprocess.TimeoutExpired:
            raise UserError(f"its key_command did not end within {COMMAND_TIMEOUT_S} s. {advice}") from None
        if done.returncode:
            raise UserError(f"its key_command failed with exit status {done.returncode}. {advice}")
        key = done.stdout.strip().partition(b"\n")[0].strip()  # `pass` prints its notes below the secret
        if not re.fullmatch(rb"[!-~]+", key):
            raise UserError(f"its key_command printed {'something other than a' if key else 'no'} key. {advice}")
        return key.decode()


def _source(target: Target) -> _Source:
    return target.key_command or target.key_env
