"""The providers that a target can name as PROVIDER/MODEL, each with its URLs and its key's variable."""

from pydantic import Field

from wireprune.catalog.tables import Row, rows


class Preset(Row):
    name: str
    aliases: tuple[str, ...] = ()
    urls: dict[str, str] = Field(min_length=1)
    key_env: str = ""
    key_headers: dict[str, str] = Field(default_factory=dict)
    address_env: str = ""
    gateway_env: str = ""
    suggests: str = ""


PRESETS = rows("presets.toml", "preset", Preset)
PRESET_BY_NAME = {name: preset for preset in PRESETS for name in (preset.name, *preset.aliases)}
