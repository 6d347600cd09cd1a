"""The user may switch to the very model that has been answering in translation. Its turns then have no reasoning."""

import pytest

from tests.simulated import TARGETS
from tests.translation.shifted import DEEPSEEK


@pytest.mark.parametrize("is_in_loop", [True, False])
@pytest.mark.parametrize(
    ("client", "name", "target"),
    [
        ("anthropic", "deepseek", DEEPSEEK),
        ("anthropic", "kimi", {}),
        ("anthropic", "gemini-flash", {}),
        ("anthropic", "gpt-mini", {}),
        ("chat", "sonnet", {}),
    ],
)
def test_the_conversation_goes_on(client, name, target, is_in_loop, shifted, provider):
    model = TARGETS[name]
    talk = shifted(client, model.dialect, **target)
    assert (talk.step() if is_in_loop else talk.run()[-1]).ok
    assert talk.seen[-1].model == model.model
    if not is_in_loop:
        talk.agent.prompt("Go on.")

    assert talk.agent.step(model).ok
    provider.ledger.clear()
    assert talk.agent.step(model).ok
    assert [entry.status for entry in provider.ledger] == [200]
