"""A target: a model to shift to, written out in full or as PROVIDER/MODEL.

No error here quotes a value of a target, which could be a misplaced API key.
"""

import os
import re
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from wireprune.catalog.endpoints import ENDPOINTS
from wireprune.catalog.presets import PRESET_BY_NAME, PRESETS, Preset
from wireprune.catalog.routes import LOOPBACK
from wireprune.catalog.shifting import surplus_ending
from wireprune.settings.typed import ANY_CASE, TRIMMED, AsTyped, Command, matching, nearest

type Name = Annotated[str, matching(r"[^\x00-\x1f\x7f-\x9f]{1,200}", "one line of 1 to 200 characters"), TRIMMED]

SHORT_FORM = "PROVIDER/MODEL, such as deepseek/deepseek-v4-pro or ollama/qwen3"
_ANY_ADDRESS = ("", "0.0.0.0", "::")  # where a server listens, which is no address to connect to


class Target(AsTyped):
    model: Name
    provider: Annotated[str, ANY_CASE] = ""  # the catalogue then supplies what is left out
    dialect: Annotated[str, ANY_CASE] = ""
    url: Annotated[str, TRIMMED] = ""
    key_env: Annotated[str, TRIMMED] = ""
    key_command: Command = ()
    key_header: Annotated[str, matching(r"[A-Za-z][A-Za-z0-9-]*", "the name of a header"), TRIMMED] = "authorization"
    max_output: int | None = Field(default=None, gt=0)
    context_window: int | None = Field(default=None, gt=0)
    plain: bool | None = None  # None: the catalogue decides, by the model's name

    @model_validator(mode="before")
    @classmethod
    def _may_be_short(cls, given: object) -> object:
        """Beside a dialect or a url, a slash is part of the model's name, as on OpenRouter."""
        given = {"model": given} if isinstance(given, str) else given
        if not isinstance(given, dict) or any(map(given.get, ("provider", "dialect", "url"))):
            return given
        name = given.get("model")
        return given | split_name(name) if isinstance(name, str) and "/" in name else given

    @field_validator("provider")
    @classmethod
    def _is_a_preset(cls, provider: str) -> str:
        return provider and _preset(provider).name

    @field_validator("dialect")
    @classmethod
    def _is_known(cls, dialect: str) -> str:
        known = dict.fromkeys(endpoint.dialect for endpoint in ENDPOINTS)
        if dialect and dialect not in known:
            raise ValueError(f"it must be one of {', '.join(known)}")
        return dialect

    @field_validator("url")
    @classmethod
    def _is_a_safe_base(cls, url: str) -> str:
        return url and _safe_base(url)

    @field_validator("key_env")
    @classmethod
    def _names_a_variable(cls, name: str) -> str:
        if name and not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            raise ValueError("it must be the name of an environment variable, with no $, and not the key itself")
        return name

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if not (self.dialect or self.provider):
            raise ValueError(f"it needs a dialect, or else no url and a model written as {SHORT_FORM}")
        if self.key_env and self.key_command:
            raise ValueError("it has both key_env and key_command; keep one")
        if self.has_key and not (self.url or self.provider):
            source = "key_env" if self.key_env else "key_command"
            raise ValueError(f"{source} needs a url, so that the key has one host to go to")
        if ending := surplus_ending(self.dialect, urlsplit(self.url).path):
            raise ValueError(f"its url must be a base URL, without {ending}, which wireprune adds")
        if self.provider:
            self._check_against(PRESET_BY_NAME[self.provider])
        return self

    def _check_against(self, preset: Preset) -> None:
        if self.dialect and self.dialect not in preset.urls:
            raise ValueError(f"with {preset.name}, the dialect must be one of {', '.join(preset.urls)}")
        if urlsplit(self.url).path:
            raise ValueError("beside a provider, the url is only the server's address, such as http://localhost:9000")
        if not self.url:
            moved_address(preset)  # raises if the variable is wrong, so that `speaking` never does

    @property
    def has_key(self) -> bool:
        return bool(self.key_env or self.key_command)

    @property
    def dialects(self) -> list[str]:
        return [self.dialect] if self.dialect else list(PRESET_BY_NAME[self.provider].urls)

    def speaking(self, preferred: str = "") -> "Target":
        """The target written out in full: in this dialect if its provider speaks it, or else in its first."""
        if not self.provider:
            return self
        preset = PRESET_BY_NAME[self.provider]
        dialect = preferred if preferred in self.dialects else self.dialects[0]
        url = preset.urls[dialect]
        if address := self.url or moved_address(preset):
            url = address + urlsplit(url).path
        full = {"provider": "", "dialect": dialect, "url": url}
        if not (self.has_key or self.url):  # the provider's key goes to the provider's own host alone
            full["key_env"] = preset.key_env
        if "key_header" not in self.model_fields_set:
            full["key_header"] = preset.key_headers.get(dialect, "authorization")
        return self.model_copy(update=full)


def split_name(name: str) -> dict[str, str]:
    """Splits PROVIDER/MODEL at its first slash. Raises ValueError."""
    provider, _, model = (part.strip() for part in name.partition("/"))
    preset = _preset(provider.lower())
    if not model:
        raise ValueError(f"no model is named after {preset.name}/. Write {short_form_for(preset.name)}")
    if not re.fullmatch(r"[^\x00-\x1f\x7f-\x9f,]{1,200}", model):
        raise ValueError("a model's name has no comma, and at most 200 characters. Name each target by itself")
    moved_address(preset)  # raises if the variable is wrong
    return {"provider": preset.name, "model": model}


def short_form_for(typed: str) -> str:
    """The form of a name, with an example. For a provider's name alone, the example is one of its models."""
    preset = PRESET_BY_NAME.get(typed.lower())
    return f"PROVIDER/MODEL, as in {preset.name}/{preset.suggests or 'MODEL'}" if preset else SHORT_FORM


def moved_address(preset: Preset) -> str:
    """A local server's address, if its own variable gives one, as OLLAMA_HOST does. Raises ValueError."""
    if not (given := os.environ.get(preset.address_env, "").strip()):
        return ""
    try:
        url = urlsplit(given if "://" in given else f"http://{given}")
        host = "localhost" if (url.hostname or "") in _ANY_ADDRESS else url.hostname or ""
        port = url.port or (None if "://" in given else urlsplit(preset.urls["chat"]).port)
        return _safe_base(f"{url.scheme}://{f'[{host}]' if ':' in host else host}{f':{port}' if port else ''}")
    except ValueError as error:
        raise ValueError(f"{preset.address_env} can't be used as the address of {preset.name}: {error}") from None


def _preset(provider: str) -> Preset:
    if preset := PRESET_BY_NAME.get(provider):
        return preset
    raise ValueError(
        f"wireprune doesn't know that provider.{nearest(provider, PRESET_BY_NAME)} "
        f"It knows {', '.join(sorted(preset.name for preset in PRESETS))}. "
        "For any other, add a target with a model, dialect and url to the config file"
    )


def _safe_base(url: str) -> str:
    if not re.fullmatch(r"https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?(/[\w.~%:/-]*)?", url, re.ASCII):
        raise ValueError("it must be a base URL, such as https://host/path, with no user name, key or query")
    parts = urlsplit(url)
    if parts.port == 0:  # urlsplit itself refuses one that is too high
        raise ValueError("its port can't be 0")
    if parts.scheme == "http" and parts.hostname not in LOOPBACK:
        raise ValueError("it must use https, unless its host is localhost")
    return url.rstrip("/")
