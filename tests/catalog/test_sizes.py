import pytest

from wireprune.catalog.models import is_small


@pytest.mark.parametrize(
    "model",
    [
        *(
            "qwen3:4b",
            "qwen3-1p7b",
            "SmolLM2-1.7B",
            "granite-4.0-350m",
            "HuggingFaceTB/SmolLM3-3B",
            "gemma-3n-E4B-it",
            "llama3.2:1b",
        ),
        *(
            "meta.llama3-1-8b-instruct-v1:0",
            "Qwen2.5-7B-Instruct-1M",
            "LFM2-8B-A1B",
            "SmolLM3-3B-Q4_0.gguf",
            "glm-4-9b",
        ),
        *("qwen3", "qwen3:latest", "llama3.2", "phi4-mini", "smollm3", "gemma3n", "mistral", "granite3.3"),
        *(
            "ai/smollm2",
            "microsoft/Phi-4-mini-instruct",
            "qwen2.5-coder:latest",
            "deepseek-r1:latest",
            "SmolLM3-Q4_K_M.gguf",
        ),
    ],
)
def test_a_small_model(model):
    assert is_small(model)


@pytest.mark.parametrize(
    "model",
    [
        *(
            "qwen3-30b-a3b",
            "Qwen3-235B-A22B",
            "hunyuan-a13b",
            "Qwen1.5-MoE-A2.7B",
            "mixtral-8x7b",
            "gpt-oss:20b",
        ),
        *(
            "claude-opus-4-6[1m]",
            "sonnet-1m",
            "minimax-m2",
            "gpt-4o-mini",
            "llama-70b-4bit",
            "glm-4bit",
            "kimi-1t-a32b",
        ),
        *("falcon3-10b", "qwen2.5-14b-instruct-1m", "deployment-3b9f"),
        *("qwen3-max", "qwen3-coder", "qwen-plus", "qwen3:32b", "llama3.3", "llama4", "phi4", "deepseek-r1"),
        *("mistral-large-latest", "gemma3:27b", "gemini-3-flash"),
    ],
)
def test_any_other(model):
    assert not is_small(model)


@pytest.mark.parametrize("model", ["phi3:mini", "granite4:tiny-h", "mistral:v0.3", "command-r7b", "llava", "phi"])
def test_a_tag_that_is_no_size_leaves_the_family_small(model):
    assert is_small(model)
