"""How each dialect spells a prompt, a turn, its results and a reply."""

import json
from typing import Any, NamedTuple


class Call(NamedTuple):
    id: str
    name: str
    arguments: Any


class Anthropic:
    name, key, host, path = "anthropic", "messages", "api.anthropic.com", "/v1/messages"

    def user(self, text):
        return {"role": "user", "content": text}

    def turn(self, text, calls, seal):
        blocks = [{"type": "thinking", "thinking": "Hmm.", "signature": seal}] if seal else []
        blocks += [{"type": "text", "text": text}] if text else []
        blocks += [{"type": "tool_use", "id": c.id, "name": c.name, "input": c.arguments} for c in calls]
        return [{"role": "assistant", "content": blocks}]

    def results(self, results):
        blocks = [
            {"type": "tool_result", "tool_use_id": call.id, "content": output} | ({"is_error": True} if failed else {})
            for call, output, failed in results
        ]
        return [{"role": "user", "content": blocks}]

    def reply(self, entries, reply_id):
        usage = {"input_tokens": 11, "cache_read_input_tokens": 230, "cache_creation_input_tokens": 47}
        usage |= {"output_tokens": 5, "cache_creation": {"ephemeral_1h_input_tokens": 19}}
        return {"id": reply_id, "content": entries[0]["content"], "usage": usage}


class Chat(Anthropic):
    name, host, path = "chat", "api.openai.com", "/v1/chat/completions"

    def turn(self, text, calls, seal):
        message = {"role": "assistant", "content": text or None}
        if seal:
            message |= {"reasoning_content": "Hmm.", "reasoning_details": [{"signature": seal}]}
        if calls:
            message["tool_calls"] = [
                {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": json.dumps(c.arguments)}}
                for c in calls
            ]
        return [message]

    def results(self, results):
        return [{"role": "tool", "tool_call_id": call.id, "content": output} for call, output, _ in results]

    def reply(self, entries, reply_id):
        usage = {"prompt_tokens": 300, "completion_tokens": 7, "prompt_tokens_details": {"cached_tokens": 120}}
        return {"id": reply_id, "choices": [{"message": entries[0]}], "usage": usage}


class Responses(Anthropic):
    name, key, host, path = "responses", "input", "api.openai.com", "/v1/responses"

    def turn(self, text, calls, seal):
        items = [{"type": "reasoning", "id": f"rs_{seal}", "encrypted_content": seal}] if seal else []
        if text:
            message = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
            items.append(message | ({"id": f"msg_{seal}"} if seal else {}))
        return items + [
            {"type": "function_call", "call_id": c.id, "name": c.name, "arguments": json.dumps(c.arguments)}
            for c in calls
        ]

    def results(self, results):
        return [
            {"type": "function_call_output", "call_id": call.id, "output": output}
            | ({"status": "failed"} if failed else {})
            for call, output, failed in results
        ]

    def reply(self, entries, reply_id):
        return {"id": reply_id, "output": entries, "usage": {"input_tokens": 310, "output_tokens": 9}}


class Gemini:
    name, key, host = "gemini", "contents", "generativelanguage.googleapis.com"
    path = "/v1beta/models/{model}:generateContent"

    def user(self, text):
        return {"role": "user", "parts": [{"text": text}]}

    def turn(self, text, calls, seal):
        parts = [{"text": text}] if text else []
        parts += [{"functionCall": {"id": c.id, "name": c.name, "args": c.arguments}} for c in calls]
        if seal:
            parts = [{"text": "Hmm.", "thought": True}, parts[0] | {"thoughtSignature": seal}, *parts[1:]]
        return [{"role": "model", "parts": parts}]

    def results(self, results):
        responses = [
            {"id": call.id, "name": call.name, "response": {"error" if failed else "output": output}}
            for call, output, failed in results
        ]
        return [{"role": "user", "parts": [{"functionResponse": response} for response in responses]}]

    def reply(self, entries, reply_id):
        candidate, usage = {"content": entries[0], "finishReason": "STOP"}, {"promptTokenCount": 320}
        return {"responseId": reply_id, "candidates": [candidate], "usageMetadata": usage}


class Converse:
    name, key, host, path = "converse", "messages", "bedrock-runtime.us-east-1.amazonaws.com", "/model/{model}/converse"

    def user(self, text):
        return {"role": "user", "content": [{"text": text}]}

    def turn(self, text, calls, seal):
        blocks = [{"reasoningContent": {"reasoningText": {"text": "Hmm.", "signature": seal}}}] if seal else []
        blocks += [{"text": text}] if text else []
        blocks += [{"toolUse": {"toolUseId": c.id, "name": c.name, "input": c.arguments}} for c in calls]
        return [{"role": "assistant", "content": blocks}]

    def results(self, results):
        blocks = [
            {"toolUseId": call.id, "content": [{"text": output}] if isinstance(output, str) else output}
            | ({"status": "error"} if failed else {})
            for call, output, failed in results
        ]
        return [{"role": "user", "content": [{"toolResult": block} for block in blocks]}]

    def reply(self, entries, reply_id):
        return {"output": {"message": entries[0]}, "usage": {"inputTokens": 13, "cacheWriteInputTokens": 61}}


class Ollama(Anthropic):
    name, host, path = "ollama", "ollama.com", "/api/chat"

    def turn(self, text, calls, seal):
        message = {"role": "assistant", "content": text} | ({"thinking": "Hmm."} if seal else {})
        if calls:
            message["tool_calls"] = [{"function": {"name": c.name, "arguments": c.arguments}} for c in calls]
        return [message]

    def results(self, results):
        return [{"role": "tool", "tool_name": call.name, "content": output} for call, output, _ in results]

    def reply(self, entries, reply_id):
        return {"created_at": reply_id, "message": entries[0], "done": True, "prompt_eval_count": 330}


class Interactions:
    name, key, host, path = "interactions", "input", "generativelanguage.googleapis.com", "/v1beta/interactions"

    def user(self, text):
        return {"type": "user_input", "content": [{"type": "text", "text": text}]}

    def turn(self, text, calls, seal):
        steps = [{"type": "thought", "signature": seal}] if seal else []
        steps += [{"type": "model_output", "content": [{"type": "text", "text": text}]}] if text else []
        return steps + [{"type": "function_call", "id": c.id, "name": c.name, "arguments": c.arguments} for c in calls]

    def results(self, results):
        return [
            {"type": "function_result", "call_id": call.id, "name": call.name, "result": output, "is_error": failed}
            for call, output, failed in results
        ]

    def reply(self, entries, reply_id):
        return {"id": reply_id, "status": "completed", "steps": entries, "usage": {"total_input_tokens": 330}}


SHAPES = ANTHROPIC, CHAT, RESPONSES, GEMINI, CONVERSE, OLLAMA, INTERACTIONS = (
    Anthropic(),
    Chat(),
    Responses(),
    Gemini(),
    Converse(),
    Ollama(),
    Interactions(),
)
