"""The `shift` setting: targets, the rules that choose one, and those to fall back on."""

import json
import re
import shlex
from fnmatch import fnmatchcase
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, field_validator, model_validator

from wireprune.catalog.endpoints import ENDPOINTS
from wireprune.catalog.routes import LOOPBACK
from wireprune.catalog.shifting import surplus_ending
from wireprune.model.shifts import OUTAGES, Outage

type _Name = Annotated[str, StringConstraints(pattern=r"^[^\x00-\x1f\x7f-\x9f]{1,200}$")]


class _Strict(BaseModel):
    """Base of the shift settings. Their errors never quote a value, which could be a misplaced API key."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)


class Target(_Strict):
    model: _Name
    dialect: str
    url: str = ""
    key_env: str = ""
    key_header: Annotated[str, StringConstraints(pattern=r"^[A-Za-z][A-Za-z0-9-]*$")] = "authorization"
    max_output: int | None = Field(default=None, gt=0)
    context_window: int | None = Field(default=None, gt=0)
    plain: bool | None = None  # None: the catalogue decides, by the model's name

    @field_validator("dialect")
    @classmethod
    def _is_known(cls, dialect: str) -> str:
        known = dict.fromkeys(endpoint.dialect for endpoint in ENDPOINTS)
        if dialect not in known:
            raise ValueError(f"it must be one of {', '.join(known)}")
        return dialect

    @field_validator("url")
    @classmethod
    def _is_a_safe_base(cls, url: str) -> str:
        if not url:
            return url
        if not re.fullmatch(r"https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?(/[\w.~%:/-]*)?", url, re.ASCII):
            raise ValueError("it must be a base URL, such as https://host/path, with no user name, key or query")
        parts = urlsplit(url)
        if parts.port == 0:  # urlsplit itself refuses one that is too high
            raise ValueError("its port can't be 0")
        if parts.scheme == "http" and parts.hostname not in LOOPBACK:
            raise ValueError("it must use https, unless its host is localhost")
        return url.rstrip("/")

    @field_validator("key_env")
    @classmethod
    def _names_a_variable(cls, name: str) -> str:
        if name and not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            raise ValueError("it must be the name of an environment variable, not the key itself")
        return name

    @model_validator(mode="after")
    def _key_has_a_host(self) -> Self:
        if self.key_env and not self.url:
            raise ValueError("key_env needs a url, so that the key has one host to go to")
        return self

    @model_validator(mode="after")
    def _url_is_a_base(self) -> Self:
        if ending := surplus_ending(self.dialect, urlsplit(self.url).path):
            raise ValueError(f"its url must be a base URL, without {ending}, which wireprune adds")
        return self


class Rule(_Strict):
    name: _Name
    when: str
    use: str
    revert: bool = False


class Fallback(_Strict):
    models: list[str] = Field(default=["*"], alias="from", min_length=1)
    on: list[Outage] = Field(default=list(OUTAGES), min_length=1)
    use: list[str] = Field(min_length=1)

    @field_validator("models", "on", "use", mode="before")
    @classmethod
    def _one_is_a_list(cls, value: object) -> object:
        return [value] if isinstance(value, str) else value

    def covers(self, model: str, cause: str) -> bool:
        globs = ",".join(self.models).lower().split(",")
        return cause in self.on and any(fnmatchcase(model.lower(), glob.strip()) for glob in globs)


class ShiftSettings(_Strict):
    targets: dict[_Name, Target] = {}
    rules: list[Rule] = []
    fallback: list[Fallback] = []
    agents: list[Literal["main", "sub"]] = ["main"]
    timeout: float | None = Field(default=None, gt=0, allow_inf_nan=False)  # seconds until the first content
    dry_run: bool = False
    notify: list[str] = []
    cache_minutes: float | None = Field(default=None, gt=0)
    prices: str = ""

    @model_validator(mode="before")
    @classmethod
    def _may_be_text(cls, value: object) -> object:
        """Accepts the settings as JSON text, which is how a flag or a mitmproxy option gives them."""
        return json.loads(value or "{}") if isinstance(value, str) else value

    @field_validator("notify", mode="before")
    @classmethod
    def _splits_into_words(cls, command: object) -> object:
        return shlex.split(command) if isinstance(command, str) else command

    @model_validator(mode="after")
    def _names_resolve(self) -> Self:
        uses = [(f"rule {rule.name!r}", rule.use) for rule in self.rules]
        uses += [(f"the fallback from {','.join(row.models)!r}", name) for row in self.fallback for name in row.use]
        for user, name in uses:
            if not self.target_named(name):
                raise ValueError(f"{user} uses {name!r}, which is not in targets ({', '.join(self.targets) or 'none'})")
        names = [rule.name for rule in self.rules]
        if repeated := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f"two rules are named {repeated!r}")
        return self

    def target_named(self, name: str) -> Target | None:
        """Every name of a target is resolved here: in a rule, a fallback, a stored shift or a command."""
        return self.targets.get(name)

    @property
    def is_on(self) -> bool:
        return bool(self.targets) or self.is_automatic

    @property
    def is_automatic(self) -> bool:
        return bool(self.rules or self.fallback)
