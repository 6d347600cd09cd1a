"""The pages' links lead somewhere, and the reference agrees with the product."""

import re

import pytest

from tests.docs.pages import PAGES, REFERENCE, anchors, blocks, prose, read
from tests.rig import ROOT
from wireprune.catalog.presets import PRESETS
from wireprune.cli import _COMMANDS, main
from wireprune.settings import prices
from wireprune.settings.schema import INSTRUCTION_TOOLS, Settings
from wireprune.settings.shift import Fallback, Rule, ShiftSettings
from wireprune.settings.targets import Target

CONFIGS = [
    pytest.param(page, block.text, id=page.name)
    for page in REFERENCE
    for block in blocks(read(page))
    if block.language == "json"
]


def undocumented(names, *pages):
    text = "".join(read(ROOT / f"docs/reference/{page}.md") for page in pages)
    return [name for name in names if not re.search(rf"`{re.escape(name)}[` ]", text)]


def test_every_setting_and_default_tool_is_documented():
    models = (Settings, ShiftSettings, Target, Rule, Fallback)
    keys = [field.alias or name for model in models for name, field in model.model_fields.items()]

    assert undocumented([*keys, *INSTRUCTION_TOOLS], "settings") == []


def test_every_provider_is_documented():
    assert undocumented([preset.name for preset in PRESETS], "providers") == []


@pytest.mark.parametrize("command", _COMMANDS)
def test_every_command_and_flag_is_documented(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    flags = set(re.findall(r"(?<=\s)--[a-z][a-z-]+", capsys.readouterr().out)) - {"--help"}

    assert undocumented([command, *flags], "commands", "evaluation") == []


@pytest.mark.parametrize(("page", "text"), CONFIGS)
def test_a_config_in_the_reference_loads(page, text, tmp_path, monkeypatch, capsys):
    (file := tmp_path / "given.json").write_text(text)
    if page.name == "reports.md":
        assert prices.load(file)
        return
    for variable in ("GROQ_API_KEY", *re.findall(r'"key_env": "(\w+)"', text)):
        monkeypatch.setenv(variable, "dummy-key")
    status = main(["doctor", "-p", "0", "--config", str(file), "--state", str(tmp_path / "state")])

    assert status == 0, capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(read(page))):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_readme_lists_every_page():
    assert [page for page in PAGES[1:] if f"]({page.relative_to(ROOT)})" not in read(PAGES[0])] == []


def test_the_pages_that_the_code_names_exist():
    files = [*(ROOT / "addon").rglob("*.py"), *(ROOT / "addon").rglob("*.toml"), *(ROOT / "tests").rglob("*.py")]
    named = {name for file in files for name in re.findall(r"docs/reference/[\w-]+\.md", read(file))}

    assert [name for name in named if not (ROOT / name).exists()] == []


def test_the_architecture_uses_the_names_of_the_code():
    page = read(ROOT / "docs/architecture.md")
    source = "".join(map(read, (ROOT / "addon").rglob("*.py")))
    names = re.findall(r"\b(?:[A-Z][a-z]+){2,}\b|\b\w+(?=\(\))", page) + re.findall(r"`([A-Z]\w+)[`.]", page)
    paths = re.findall(r"`(\w+/[\w/.]*)`", page)

    assert [name for name in names if not re.search(rf"\b{name}\b", source)] == []
    assert [
        path for path in paths if not any((base / path).exists() for base in (ROOT, ROOT / "addon/wireprune"))
    ] == []
