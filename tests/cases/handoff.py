"""Hand-written turns, for what the simulated agent doesn't say."""

import json

ANTHROPIC, RESPONSES = "https://api.anthropic.com/v1/messages", "https://api.openai.com/v1/responses"
GEMINI = "https://generativelanguage.googleapis.com/v1beta/models/{}:generateContent"
CONVERSE = "https://bedrock-runtime.us-east-1.amazonaws.com/model/{}/converse"
PROMPT = {"role": "user", "content": "Start."}
MARKER = {"type": "ephemeral"}


def text(words, **more):
    return {"type": "text", "text": words, **more}


def user(*blocks):
    return {"role": "user", "content": list(blocks)}


def tool_use(call_id, name="read", **arguments):
    return {"type": "tool_use", "id": call_id, "name": name, "input": arguments}


def tool_result(call_id, content="the result", **more):
    return {"type": "tool_result", "tool_use_id": call_id, "content": content, **more}


def claude(*messages, model="claude-opus-5-6", **fields):
    return {"model": model, "max_tokens": 99, "messages": list(messages), **fields}


def claude_turn(wire, *blocks, after=(PROMPT,), url=ANTHROPIC, model="another-model"):
    """Records the blocks as a reply, and returns them as a message."""
    wire.teach(url, claude(*after, model=model), {"type": "message", "content": list(blocks)})
    return {"role": "assistant", "content": list(blocks)}


def gpt(*items, model="gpt-5.5", **fields):
    return {"model": model, "input": list(items), **fields}


def responses_turn(wire, *items, after=(PROMPT,), url=RESPONSES, model="another-model"):
    wire.teach(url, gpt(*after, model=model), {"output": list(items)})
    return items


def refused_by(provider, url, body):
    """The rule that the request breaks when it is sent directly."""
    provider.send("POST", url, {}, json.dumps(body).encode())
    refusal = provider.ledger.pop().refusal
    return refusal and refusal.rule
