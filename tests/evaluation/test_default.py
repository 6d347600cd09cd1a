"""The arm `auto`: what a user with no settings gets."""

import json

from wireprune.evaluation.suite import load_handoffs
from wireprune.evaluation.trials import plan_trials


def test_a_small_model_with_no_size_in_its_name_is_sent_the_bytes_of_native(run, provider):
    def sent(arm):
        start = len(provider.ledger)
        flags = ("--model", "smollm3", "--half", "report", "--arm", arm, "--results", f"{arm}.jsonl", "--json")
        assert json.loads(run(*flags)[1])["handoffs"] == 68
        return [entry.raw for entry in provider.ledger[start:]]

    by_default = sent("auto")
    assert len(by_default) == 68
    assert by_default == sent("native")
    assert all(b'"tool_calls"' in body for body in by_default)


def test_the_default_depends_on_the_server():
    def keeps_calls(url):
        (trial,) = plan_trials(load_handoffs()[:1], ["auto"], {"model": "mine"}, url)
        return any("tool_calls" in message for message in trial.first_request.body["messages"])

    assert keeps_calls("http://127.0.0.1:8080/v1/chat/completions")
    assert not keeps_calls("https://llm.example.test/v1/chat/completions")
