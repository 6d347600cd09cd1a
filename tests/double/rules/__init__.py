"""What providers refuse. Each rule set yields every Refusal a request earns, so that single rules can be waived."""

from tests.double.rules import (
    anthropic,
    calls,
    chat,
    converse,
    gemini,
    interactions,
    media,
    reasoning,
    responses,
    templates,
)

BY_DIALECT = {
    "anthropic": anthropic.refusals,
    "chat": chat.refusals,
    "converse": converse.refusals,
    "gemini": gemini.refusals,
    "interactions": interactions.refusals,
    "ollama": lambda exchange: (),
    "responses": responses.refusals,
}
IN_EVERY_DIALECT = (templates.refusals, reasoning.refusals, calls.refusals, media.refusals)


def refusals(exchange):
    for rules in (BY_DIALECT[exchange.route.dialect], *IN_EVERY_DIALECT):
        yield from rules(exchange)
