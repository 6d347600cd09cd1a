"""One module for each API: `write(draft)` gives a path and a body, and `read(events)` a Turn."""

from tests.simulated.dialects import anthropic, chat, converse, gemini, interactions, ollama, responses

DIALECTS = {
    "anthropic": anthropic,
    "chat": chat,
    "converse": converse,
    "gemini": gemini,
    "interactions": interactions,
    "ollama": ollama,
    "responses": responses,
}
