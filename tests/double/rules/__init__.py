"""What providers refuse. Each rule set yields every Refusal a request earns, so that single rules can be waived."""

from tests.double.rules import anthropic, chat, converse, gemini, responses

RULES = {
    "anthropic": anthropic.refusals,
    "chat": chat.refusals,
    "converse": converse.refusals,
    "gemini": gemini.refusals,
    "ollama": chat.template_refusals,
    "responses": responses.refusals,
}
