"""What a new user is told after a slip on the command line."""

import json

import pytest

from wireprune.cli import main


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["stats", "--state", "~wireprune-state"], "begin it with ~/"),
        (["stats", "--config", "~config.json"], "begin it with ~/"),
        (["stats", "--prices", "~prices.json"], "begin it with ~/"),
        (["doctor", "-p", "0", "--set", 'shift={prices: "~prices.json"}'], "begin it with ~/"),
        (["stats", "--set", "head=x"], "the option 'head': it must be a whole number, in digits alone, not 'x'"),
        (["stats", "--set", "fallbak=ollama/qwen3"], "Did you mean fallback"),
        (["stats", "--set", "shift={} # off"], "Begin a comment with //"),
        (["stats", "--set", "shift={fallback: \u201collama/qwen3\u201d}"], "each curly quote"),
        (["init", "--fallback", "deepseek"], "Write it as PROVIDER/MODEL, as in deepseek/deepseek-v4-pro"),
        (["run", "--config", ".", "true"], "can't read the config file ."),
    ],
)
def test_a_slip_is_named(command, words, message):
    assert message in command(*words, status=1)


def test_an_option_before_the_command_is_pointed_out(capsys):
    with pytest.raises(SystemExit):
        main(["--fallback", "ollama/qwen3", "run", "--", "claude"])

    assert "options go after the command, as in: wireprune run --fallback" in capsys.readouterr().err


def test_doctor_promises_nothing_about_hosts_when_the_config_is_broken(command, tmp_path):
    (path := tmp_path / "config.json").write_text('{"shift": {"fallback": ["ollama/qwen3" "groq/m"]}}')

    said = command("doctor", "-p", "0", "--probe", "--config", path, status=1)

    assert "line 1" in said and "missing comma" in said
    assert "note  hosts" in said and "goes only to" not in said


def test_doctor_suggests_init_only_where_init_would_write(command, tmp_path):
    assert "wireprune init" in command("doctor", "-p", "0")
    (path := tmp_path / "config.json").write_text("{}")
    assert "wireprune init" not in command("doctor", "-p", "0", "--probe", "--config", path, status=1)


def test_stats_reads_the_prices_that_the_config_names(command, tmp_path):
    (prices := tmp_path / "mine.json").write_text('{"m": 3}')

    assert "mine.json" in command("stats", "--set", f"shift={json.dumps({'prices': str(prices)})}", status=1)
