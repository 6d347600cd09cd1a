import json
import subprocess

import pytest
from mitmproxy import exceptions
from mitmproxy.test import taddons

from tests.rig import ROOT, SCRIPTS, bare_environment
from wireprune.proxy.addon import Layers, Wireprune
from wireprune.settings import Settings, loading
from wireprune.support import places
from wireprune.support.errors import UserError

TEXT = '{\n  "mode": "drop",\n  "hosts": ["gateway.test"],\n  "instruction_tools": ["frägen"]\n}'


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("XDG_CONFIG_HOME", "XDG_STATE_HOME"):
        monkeypatch.delenv(name, raising=False)


def configured(*assignments):
    """As mitmdump does it: options come before the script that declares them."""
    addon = Wireprune()
    with taddons.context(loadcore=False) as context:
        context.options.set(*assignments, defer=True)
        try:
            context.master.addons.register(addon)
            addon.configure({"wireprune_mode"})
            return addon.runtime.gateway.settings, context.options
        finally:
            Layers().done()  # or later tests in this process would find wireprune's classes in mitmproxy


def test_every_setting_is_an_option_with_its_default():
    chosen, options = configured()

    assert (chosen.mode, chosen.threshold, chosen.head, chosen.tail, chosen.keep_whole) == ("elide", 6000, 1500, 500, 2)
    assert {
        name: getattr(options, f"wireprune_{name}") for name in Settings.model_fields
    } == Settings().model_dump() | {"shift": ""}


def test_set_wins_over_the_file_in_the_config_folder_even_with_a_default():
    path = places.config_file()
    path.parent.mkdir(parents=True)
    path.write_text('{"mode": "drop", "debug": true, "head": 9}')

    chosen, _ = configured("wireprune_mode=elide", "wireprune_tail=3")

    assert (chosen.mode, chosen.debug, chosen.head, chosen.tail) == ("elide", True, 9, 3)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_as_editors_save_it(encoding, newline, tmp_path):
    (path := tmp_path / "config.json").write_text(TEXT + "\n\n", encoding, newline=newline)

    assert loading.load(str(path), {}) == Settings(**json.loads(TEXT))


@pytest.mark.parametrize(
    ("name", "typed", "meant"),
    [
        ("mode", " DROP ", "drop"),
        ("style", "Record", "record"),
        *(("threshold", typed, 7000) for typed in ("7000", " 7000 ", 7000.0, 7e3, "7000.0", "+7000")),
        *(("debug", typed, True) for typed in (" TRUE ", "yes", "on", 1)),
        ("adopt", "False", False),
        ("styles", [" smol* = Record "], ["smol*=record"]),
        ("hosts", "gateway.test = OpenAI", ["gateway.test=openai"]),
        ("instruction_tools", "", []),
        ("state", "Mixed Case ", "Mixed Case "),
    ],
)
def test_a_value_as_people_type_it(name, typed, meant, tmp_path):
    (path := tmp_path / "config.json").write_text(json.dumps({name: typed}))

    assert repr(getattr(loading.load(str(path), {}), name)) == repr(meant)
    if isinstance(typed, str):
        assert getattr(loading.Assignments.parse("", [f"{name}={typed}"]).settings(), name) == meant


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"mdoe": "off"}', "'mdoe' in .*no such setting"),
        ('{"mode": "trim"}', "'mode' in .*not 'trim'"),
        ('{"threshold": "6k"}', "'threshold' in .*whole number.*not '6k'"),
        ('{"threshold": 6000.5}', "'threshold' in .*whole number"),
        ('{"head": "1,500"}', "'head' in .*whole number"),
        ('{"keep_whole": true}', "'keep_whole' in .*can't be true"),
        ('{"debug": "maybe"}', "'debug' in .*true or false"),
        ('{"state": 5}', "'state' in .*text, in quotes, not 5"),
        ('{"keep_whole": -1}', "'keep_whole' in .*0 or more, not -1"),
        ('{"head": null}', "whole number.*not null"),
        ('{"expire_days": 99999}', "36,500 or less"),
        ("[" * 2000, "nested too deep"),
        ('{"head": 6000}', r"head \(6000\) plus tail \(500\)"),
        ('{"hosts": ["a.test=nobody"]}', "'hosts' in .*'nobody' is not one of"),
        ('{"styles": ["gpt*"]}', "'styles' in .*MODEL=STYLE, where STYLE is one of auto, "),
        ('{"mode": "off", "mode": "drop"}', "'mode' is set twice"),
        ('{"mode": "off"\n"head": 1}', "not valid JSON.*line 2"),
        ("\n", "is empty"),
        ("[]", "must contain one JSON object"),
    ],
)
def test_a_mistake_in_the_file_is_named(text, message, tmp_path):
    (path := tmp_path / "config.json").write_text(text)

    with pytest.raises(exceptions.OptionsError, match=message):
        configured(f"wireprune_config={path}")


def test_a_file_in_another_encoding_is_named(tmp_path):
    (path := tmp_path / "config.json").write_text(TEXT, "cp1252")

    with pytest.raises(UserError, match="is not in UTF-8"):
        loading.load(str(path), {})


def test_a_named_file_must_exist(tmp_path):
    with pytest.raises(UserError, match=r"can't read the config file .*missing\.json"):
        loading.load(str(tmp_path / "missing.json"), {})


@pytest.mark.parametrize(
    ("assignment", "name"),
    [("wireprune_mdoe=off", "wireprune_mdoe"), ("wireprune_mode=trim", "trim"), ("wireprune_head=x", "wireprune_head")],
)
def test_a_mistake_stops_mitmdump(assignment, name, tmp_path):
    command = [SCRIPTS / "mitmdump", "--listen-host", "127.0.0.1", "-p", "0", "-s", ROOT / "addon/main.py"]
    done = subprocess.run(
        [*command, "--set", assignment], env=bare_environment(tmp_path), capture_output=True, text=True, timeout=60
    )

    assert done.returncode == 1
    assert name in done.stdout + done.stderr
    assert "Traceback" not in done.stdout + done.stderr
