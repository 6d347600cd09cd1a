import pytest

from tests.double import Provider, Say, serve
from wireprune import cli
from wireprune.cli import evaluate
from wireprune.evaluation.suite import load_handoffs


@pytest.fixture
def one_scenario(monkeypatch):
    monkeypatch.setattr(evaluate, "load_handoffs", lambda half: load_handoffs()[:4])


@pytest.fixture
def provider():
    return Provider(lambda seen: Say("No idea."))


@pytest.fixture
def run(provider, capsys, tmp_path, monkeypatch):
    """`wireprune eval` in a scratch folder, against the provider double over loopback."""
    monkeypatch.chdir(tmp_path)
    with serve(provider) as server:

        def run(*flags):
            status = cli.main(["eval", "--base-url", f"{server.url}/v1", "--model", "org/new", *flags])
            return status, *capsys.readouterr()

        yield run
