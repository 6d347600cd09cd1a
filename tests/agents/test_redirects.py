"""Which HTTP clients send a request again after a 307 to its own URL. It is the evidence for agents.toml."""

import pytest

from tests.agents.agents import (
    BEDROCK,
    CLAUDE_CODE,
    CLAUDE_CODE_ON_BEDROCK,
    CODEX_OVER_HTTP,
    GEMINI_CLI,
    OH_MY_PI,
    OPENCODE,
    PI,
)
from tests.agents.conversation import credentials_of
from tests.double import Failure
from wireprune.catalog.agents import follows_redirects

CLIENTS = [
    *((agent, agent.models[0]) for agent in (CLAUDE_CODE, CLAUDE_CODE_ON_BEDROCK, CODEX_OVER_HTTP, GEMINI_CLI)),
    *((agent, model) for agent in (PI, OH_MY_PI, OPENCODE) for model in agent.models),
]
GIVE_UP = [(PI, BEDROCK)]


def redirect_the_second_request(conversation, model):
    """The second, because only a request shows which path this client uses."""

    def redirect(seen):
        first = next(entry for entry in conversation.provider.ledger if entry.model == seen.model)
        return Failure(307, b"", {"location": first.url.partition(first.host)[2], "cache-control": "no-store"})

    conversation.model.steps += [conversation.model.list_lines, redirect]
    return conversation.ask_without_wireprune(model, listings=0)


@pytest.mark.parametrize(("agent", "model"), [client for client in CLIENTS if client not in GIVE_UP])
def test_a_client_that_follows_is_listed(conversation, model):
    leg = redirect_the_second_request(conversation, model)

    assert leg.answered, leg.output
    (redirected,) = (request for request in leg.requests if request.status == 307)
    # wireprune knows a retry by its path and bytes, and the provider needs the key again.
    _, again = (request for request in leg.requests if (request.url, request.raw) == (redirected.url, redirected.raw))
    assert again.status == 200
    assert credentials_of(again) == credentials_of(redirected) != {}
    assert follows_redirects(again.headers["user-agent"])


@pytest.mark.parametrize(("agent", "model"), GIVE_UP)
def test_a_client_that_gives_up_is_not_listed(conversation, model):
    leg = redirect_the_second_request(conversation, model)

    assert leg.statuses == [200, 307]
    assert not leg.answered
    assert not follows_redirects(leg.requests[-1].headers["user-agent"])
