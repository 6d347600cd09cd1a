"""Every setting, once. mitmproxy's options and the config file are both drawn from this model."""

from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Literal, Self, cast, get_args

from pydantic import Field, field_validator, model_validator

from wireprune.catalog.routes import parse_host
from wireprune.model.decisions import Style
from wireprune.settings.shift import ShiftSettings
from wireprune.settings.typed import TIDY_RULE, AsTyped, matching
from wireprune.support import places

_MAX_NAME = 256
StyleSetting = Literal["auto", Style]
_STYLES = get_args(StyleSetting)
_STYLE_RULE = matching(f".+=({'|'.join(_STYLES)})", f"MODEL=STYLE, where STYLE is one of {', '.join(_STYLES)}")
INSTRUCTION_TOOLS = (
    *("skill", "activate_skill"),
    *("todo", "todowrite", "todoread", "todo_write", "write_todos", "taskcreate", "taskupdate", "taskget", "tasklist"),
    *("update_plan", "enterplanmode", "exitplanmode", "enter_plan_mode", "exit_plan_mode", "plan_enter", "plan_exit"),
    *("askuserquestion", "ask_user", "ask", "question", "request_user_input"),
)


class Settings(AsTyped):
    mode: Literal["elide", "keep", "drop", "off"] = Field(
        default="elide", description="What becomes of other models' tool results."
    )
    threshold: int = Field(
        default=6000, ge=0, description="Trim other models' results that are longer than this many characters."
    )
    head: int = Field(default=1500, ge=0, description="Characters kept from the start of a trimmed result.")
    tail: int = Field(default=500, ge=0, description="Characters kept from the end of a trimmed result.")
    keep_whole: int = Field(default=2, ge=0, description="How many results before each switch are never trimmed.")
    style: StyleSetting = Field(
        default="auto",
        description="Send other models' calls as text (inline, record) or as calls (native). auto: by the model.",
    )
    styles: list[Annotated[str, _STYLE_RULE, TIDY_RULE]] = Field(
        default=[], description="MODEL=STYLE for particular target models. MODEL is a glob; the first match wins."
    )
    instruction_tools: list[str] = Field(
        default=list(INSTRUCTION_TOOLS),
        description="Globs of tools whose results and arguments are never trimmed or dropped.",
    )
    instruction_files: list[str] = Field(
        default=["SKILL.md", "AGENTS.md", "CLAUDE.md", "GEMINI.md"],
        description="Globs of files that, when a tool reads one, are never trimmed or dropped.",
    )
    same_author: list[str] = Field(
        default=[], description="Groups of models that count as one author: MODEL,MODEL (globs)."
    )
    hosts: list[Annotated[str, TIDY_RULE]] = Field(
        default=[], description="Gateways and local servers: HOST[:PORT][=PROVIDER whose rules apply]."
    )
    adopt: bool = Field(default=False, description="Treat turns that were never recorded as another model's.")
    recall: bool = Field(
        default=False, description="Save trimmed results in the state folder, for the model to read back."
    )
    shift: ShiftSettings = Field(
        default=ShiftSettings(), description="Change model by rule or when one fails. A JSON object."
    )
    aws_resign: bool = Field(
        default=False, description="Rewrite SigV4 requests and sign them with your AWS credentials."
    )
    expire_days: int = Field(
        default=90, ge=0, le=36500, description="Forget conversations unused this long. 0 keeps them."
    )
    state: str = Field(default="", description="Folder for wireprune's records. Default: your state folder.")
    debug: bool = Field(default=False, description="Log a line of counts for each rewritten request.")

    @field_validator("hosts")
    @classmethod
    def _hosts_parse(cls, hosts: list[str]) -> list[str]:
        for host in hosts:
            parse_host(host)
        return hosts

    @field_validator("state")
    @classmethod
    def _state_is_a_path(cls, state: str) -> str:
        places.typed_path(state)
        return state

    @model_validator(mode="after")
    def _trimming_shortens(self) -> Self:
        if self.head + self.tail > self.threshold:
            raise ValueError(
                f"head ({self.head}) plus tail ({self.tail}) is more than threshold ({self.threshold}). "
                "Lower head or tail, or raise threshold"
            )
        return self

    @property
    def state_folder(self) -> Path:
        return places.typed_path(self.state).absolute() if self.state else places.state_folder()

    def style_for(self, model: str) -> StyleSetting:
        rules = (rule.rpartition("=") for rule in self.styles)
        return cast(StyleSetting, next((style for glob, _, style in rules if _matches(model, glob)), self.style))

    def is_instruction_file(self, path: str) -> bool:
        path, globs = path.replace("\\", "/")[-_MAX_NAME:], ",".join(self.instruction_files)
        return bool(globs) and (_matches(path.rpartition("/")[2], globs) or _matches(path, globs))

    def is_instruction(self, tool: str) -> bool:
        return _matches(tool.lstrip("_")[:_MAX_NAME], ",".join(self.instruction_tools))

    def grouped(self, *models: str) -> bool:
        return any(all(_matches(model, group) for model in models) for group in self.same_author)


@lru_cache(512)
def _matches(name: str, globs: str) -> bool:
    return any(fnmatchcase(name.lower(), glob.strip().lower()) for glob in globs.split(","))
