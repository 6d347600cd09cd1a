"""Ready-made targets: every dialect, cloud form and destination quirk."""

from tests.simulated.history import Target

BEDROCK = "bedrock-runtime.us-east-1.amazonaws.com"
VERTEX = "aiplatform.googleapis.com"
GOOGLE = "generativelanguage.googleapis.com"

TARGETS = {
    "opus": Target("anthropic", "api.anthropic.com", "claude-opus-5-6"),
    "sonnet": Target("anthropic", "api.anthropic.com", "claude-sonnet-5-6"),
    "claude-vertex": Target("anthropic", VERTEX, "claude-opus-5-6"),
    "claude-invoke": Target("anthropic", BEDROCK, "us.anthropic.claude-opus-5-6-v1:0"),
    "gpt": Target("responses", "api.openai.com", "gpt-5.5"),
    "gpt-mini": Target("responses", "api.openai.com", "gpt-5.4-mini"),
    "gpt-azure": Target("responses", "example.openai.azure.com", "big-deployment"),
    "gpt-chat": Target("chat", "api.openai.com", "gpt-4.1"),
    "chat-azure": Target("chat", "example.openai.azure.com", "small-deployment"),
    "deepseek": Target("chat", "api.deepseek.com", "deepseek-v4-pro"),
    "kimi": Target("chat", "api.moonshot.ai", "kimi-k2.5"),
    "groq": Target("chat", "api.groq.com", "openai/gpt-oss-120b"),
    "mistral": Target("chat", "api.mistral.ai", "mistral-large-latest"),
    "openrouter": Target("chat", "openrouter.ai", "openai/gpt-5.5"),
    "gemini-chat": Target("chat", GOOGLE, "gemini-3.6-flash"),
    "gemini": Target("gemini", GOOGLE, "gemini-3.1-pro-preview"),
    "gemini-flash": Target("gemini", GOOGLE, "gemini-3.8-flash"),
    "gemini-vertex": Target("gemini", VERTEX, "gemini-3.1-pro-preview"),
    "code-assist": Target("gemini", "cloudcode-pa.googleapis.com", "gemini-3.1-pro-preview"),
    "converse": Target("converse", BEDROCK, "us.anthropic.claude-sonnet-5-6-v1:0"),
    "llama": Target("converse", BEDROCK, "us.meta.llama4-maverick-17b-instruct-v1:0"),
    "ollama": Target("ollama", "ollama.test:11500", "llama3.3"),
    "interactions": Target("interactions", GOOGLE, "gemini-3.5-flash"),
    "interactions-vertex": Target("interactions", VERTEX, "gemini-3.5-pro"),
}

# Makers in a dialect that is not their first, and hosts that a shift might go to.
LOOKALIKES = {
    "deepseek-anthropic": Target("anthropic", "api.deepseek.com", "deepseek-v4-pro"),
    "deepseek-responses": Target("responses", "api.deepseek.com", "deepseek-v4-flash"),
    "kimi-anthropic": Target("anthropic", "api.moonshot.ai", "kimi-k2.5"),
    "zai-anthropic": Target("anthropic", "api.z.ai", "glm-5.1"),
    "zai": Target("chat", "api.z.ai", "glm-5"),
    "mimo": Target("chat", "api.xiaomimimo.com", "mimo-v2.5-pro"),
}
