"""PROVIDER/MODEL, `--fallback`, and the `shift` setting as people type it."""

from urllib.parse import urlsplit

import pytest

from wireprune.catalog.presets import PRESETS
from wireprune.catalog.providers import known_provider
from wireprune.catalog.translation import TRANSLATED
from wireprune.settings import Settings
from wireprune.settings.loading import Assignments
from wireprune.settings.shift import ShiftSettings, Target
from wireprune.support.errors import UserError


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.delenv("OLLAMA_HOST", raising=False)

    def read(text="{}", *flags):
        (path := tmp_path / "config.json").write_text(text)
        return Assignments.parse(str(path), flags).settings().shift

    return read


@pytest.mark.parametrize("preset", PRESETS, ids=lambda preset: preset.name)
def test_each_provider_stands_for_valid_targets(preset):
    (forms,) = ShiftSettings(fallback=[f"{preset.name}/m"]).forms().values()

    assert [Target(**form.model_dump()).dialect for form in forms] == list(preset.urls)
    assert forms[0].dialect in TRANSLATED
    (host,) = {urlsplit(form.url).hostname for form in forms}
    assert known_provider(host) if preset.key_env else host == "localhost"


@pytest.mark.parametrize(
    ("name", "agent", "model", "dialect", "url"),
    [
        ("deepseek/v4", "anthropic", "v4", "anthropic", "https://api.deepseek.com/anthropic"),
        ("DeepSeek/V4", "gemini", "V4", "chat", "https://api.deepseek.com"),
        ("openrouter/qwen/qwen3:free", "chat", "qwen/qwen3:free", "chat", "https://openrouter.ai/api/v1"),
        ("ollama/hf.co/a/b:Q4_K_M", "ollama", "hf.co/a/b:Q4_K_M", "ollama", "http://localhost:11434"),
        ("google/gemini-4", "anthropic", "gemini-4", "gemini", "https://generativelanguage.googleapis.com"),
    ],
)
def test_the_agents_own_dialect_is_preferred(read, name, agent, model, dialect, url):
    target = read("{}", f"fallback={name}").target_named(name, agent)
    assert (target.model, target.dialect, target.url) == (model, dialect, url)


def test_a_target_adds_to_what_the_catalogue_gives(read):
    shift = read("""{shift: {targets: {
        short: "groq/openai/gpt-oss-120b",
        pinned: {provider: "deepseek", model: "v4", dialect: "chat"},
        moved: {provider: "deepseek", model: "v4", url: "https://gateway.test"},
        literal: {model: "openai/gpt-5.5", dialect: "chat"},
        "deepseek/v4": {key_command: "pass show 'my key'"},
    }}}""")
    short, pinned, moved, literal, keyed = (shift.target_named(name, "anthropic") for name in shift.targets)

    assert (short.model, short.key_env) == ("openai/gpt-oss-120b", "GROQ_API_KEY")
    assert (pinned.dialect, pinned.key_header) == ("chat", "authorization")
    assert (moved.url, moved.has_key) == ("https://gateway.test/anthropic", False)
    assert (literal.model, literal.url, literal.has_key) == ("openai/gpt-5.5", "", False)
    assert (keyed.key_command, keyed.key_env, keyed.key_header) == (("pass", "show", "my key"), "", "x-api-key")


@pytest.mark.parametrize(
    ("given", "url"),
    [("0.0.0.0", "http://localhost:11434"), (":9", "http://localhost:9"), ("https://box.test/", "https://box.test")],
)
def test_ollama_is_where_its_own_variable_says(read, monkeypatch, given, url):
    monkeypatch.setenv("OLLAMA_HOST", given)
    assert read().target_named("ollama/qwen3", "anthropic").url == url


def test_the_flag_replaces_the_files_fallback_and_keeps_the_rest(read):
    text = '{shift: {targets: {mine: "groq/a"}, fallback: ["xai/b"], timeout: 9}}'
    shift = read(text, "fallback=ollama/qwen3", "fallback=mine")

    assert (shift.used_names, shift.timeout) == (["ollama/qwen3", "mine"], 9)
    assert Settings(shift=shift.model_dump(mode="json", by_alias=True, exclude_unset=True)).shift == shift


def test_values_under_shift_as_people_type_them(read):
    typed = read("""// A comment.
    {"shift": {"timeout": " 30 ", "dry_run": "No", "agents": "Main", /* another */
      "targets": {"t": {"model": "m ", "dialect": "Chat", "max_output": "2000", "context_window": 8e3, "plain": "yes"}},
      "fallback": {"on": ["Quota",], "use": " t"},}}""")
    clean = read("""{"shift": {"timeout": 30, "dry_run": false, "agents": ["main"],
      "targets": {"t": {"model": "m", "dialect": "chat", "max_output": 2000, "context_window": 8000, "plain": true}},
      "fallback": [{"on": ["quota"], "use": ["t"]}]}}""")
    assert typed == clean


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{shift: {fallback: "deepsek/v4"}}', "Did you mean deepseek\\?"),
        ('{shift: {targets: {t: "olama/qwen3"}}}', "targets: t: .*Did you mean ollama"),
        ('{shift: {fallback: "ollama/"}}', "no model is named"),
        ('{shift: {fallback: "ollama/a,groq/b"}}', "Name each target by itself"),
        ('{shift: {fallback: "qwen3"}}', "not in the config's targets. Write it as PROVIDER/MODEL"),
        ('{shift: {fallback: "DeepSeek"}}', "as in deepseek/deepseek-v4-pro$"),
        (r'{shift: {prices: "c:\Users\me\prices.json"}}', "Windows path in 'prices'"),
        ('{shift: {timeout: "30s"}}', "timeout: it must be a plain number"),
        ("{shift: {timeout: 0}}", "timeout: it must be more than 0$"),
        ('{shift: {fallback: {use: "groq/m", on: "outage"}}}', "on: entry 1: it must be 'overload', "),
        ('{shift: {targets: {"": "groq/m"}}}', "targets: : it must be one line"),
        ('{fallback: ["ollama/qwen3"]}', 'belongs inside "shift"'),
        ('{shift: {fallback: [{uses: "ollama/qwen3"}]}}', "entry 1: uses: no such setting. Did you mean use"),
        ('{shift: {targets: {t: {model: "openai/gpt-oss", url: "http://localhost:9"}}}}', "needs a dialect"),
        ('{shift: {targets: {t: {provider: "groq", model: "m", dialect: "gemini"}}}}', "must be one of chat"),
        ('{shift: {targets: {"groq/m": {key_env: "K", key_command: "k"}}}}', "keep one"),
        ('{shift: {targets: {"groq/m": {max_output: true}}}}', "can't be true"),
        ('{shift: {rules: [{name: "", when: "afk", use: "groq/m"}]}}', "name: it must be one line of 1 to 200"),
        (r'{shift: {prices: "C:\Users\me\prices.json"}}', "Windows path in 'prices'"),
    ],
)
def test_a_mistake_is_named(read, text, message):
    with pytest.raises(UserError, match=message):
        read(text)
