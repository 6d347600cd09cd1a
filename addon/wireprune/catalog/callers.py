"""What a request says about who sent it, and about who may answer it."""

import re

from pydantic import Field

from wireprune.catalog.tables import AnyCase, Row, rows


class Credentials(Row):
    headers: re.Pattern[str]
    parameters: tuple[str, ...]
    signed: re.Pattern[str]
    browser: dict[str, re.Pattern[str]]
    app_origin: re.Pattern[str]


class AccountId(Row):
    header: str = ""
    field: tuple[str, ...] = ()
    path: bool = False
    claim: str = ""
    pattern: re.Pattern[str] = re.compile("(.+)")
    token: re.Pattern[str] = re.compile("")


class Verdict(Row):
    system: re.Pattern[str] | None = None
    stop: str = ""
    marks: dict[str, str] = Field(default_factory=dict)
    model: AnyCase | None = None


class ServerTools(Row):
    dialects: tuple[str, ...]
    tool: AnyCase
    fields: tuple[str, ...] = ()
    model: AnyCase | None = None


(CREDENTIALS,) = rows("callers.toml", "credentials", Credentials)
ACCOUNT_IDS = rows("callers.toml", "account", AccountId)
VERDICTS = rows("callers.toml", "verdict", Verdict)
SERVER_TOOLS = {name: row for row in rows("callers.toml", "server_tools", ServerTools) for name in row.dialects}
