from wireprune.wire.dialects.anthropic import Anthropic
from wireprune.wire.dialects.base import Dialect
from wireprune.wire.dialects.chat import Chat
from wireprune.wire.dialects.converse import Converse
from wireprune.wire.dialects.gemini import Gemini
from wireprune.wire.dialects.interactions import Interactions
from wireprune.wire.dialects.ollama import Ollama
from wireprune.wire.dialects.responses import Responses

DIALECTS: dict[str, Dialect] = {
    "anthropic": Anthropic(),
    "chat": Chat(),
    "responses": Responses(),
    "gemini": Gemini(),
    "interactions": Interactions(),
    "converse": Converse(),
    "ollama": Ollama(),
}
