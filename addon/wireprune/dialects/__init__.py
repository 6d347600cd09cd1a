from wireprune.dialects.anthropic import Anthropic
from wireprune.dialects.base import Dialect
from wireprune.dialects.chat import Chat
from wireprune.dialects.converse import Converse
from wireprune.dialects.gemini import Gemini
from wireprune.dialects.ollama import Ollama
from wireprune.dialects.responses import Responses

DIALECTS: dict[str, Dialect] = {
    "anthropic": Anthropic(),
    "chat": Chat(),
    "responses": Responses(),
    "gemini": Gemini(),
    "converse": Converse(),
    "ollama": Ollama(),
}
