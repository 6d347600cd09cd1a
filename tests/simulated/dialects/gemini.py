"""Gemini generateContent: direct, on Vertex and through Code Assist."""

from tests.simulated.history import Call, Thought, Turn
from tests.simulated.streams import Interrupted


def write(draft):
    host, model = draft.target.host, draft.target.model
    contents = [_model(draft, side) if isinstance(side, Turn) else _user(side) for side in draft.sides()]
    body = {"contents": contents, "systemInstruction": {"parts": [{"text": draft.system}]}}
    if draft.tools:
        body["tools"] = [{"functionDeclarations": draft.declarations("parametersJsonSchema")}]
    method = "streamGenerateContent?alt=sse" if draft.stream else "generateContent"
    if host.startswith("cloudcode-pa"):
        return f"/v1internal:{method}", {"model": model, "project": "demo", "request": body}
    base = "/v1/projects/demo/locations/global/publishers/google" if "aiplatform" in host else "/v1beta"
    return f"{base}/models/{model}:{method}", body


def _named(call):
    return {"id": call.id, "name": call.name} if call.id else {"name": call.name}


def _user(side):
    results = [
        {
            "functionResponse": {
                **_named(call),
                "response": {"error" if call.result.failed else "output": call.result.text},
            }
        }
        for call in side.answered
    ]
    return {"role": "user", "parts": results + [{"text": prompt} for prompt in side.prompts]}


def _model(draft, turn):
    thoughts = [{"text": turn.thought.text, "thought": True}] if turn.thought and turn.thought.text else []
    calls = [{"functionCall": {**_named(call), "args": call.args}} for call in turn.calls]
    texts = [{"text": turn.text}] if turn.text or not calls else []
    if signature := draft.gemini_signature(turn):
        (calls or texts)[0]["thoughtSignature"] = signature
    return {"role": "model", "parts": thoughts + texts + calls}


def read(events):
    candidates = [event.get("response", event)["candidates"][0] for event in events]
    if not candidates or "finishReason" not in candidates[-1]:
        raise Interrupted
    parts = [part for candidate in candidates for part in candidate["content"]["parts"]]
    thinking = "".join(part["text"] for part in parts if part.get("thought"))
    signature = next((part["thoughtSignature"] for part in parts if "thoughtSignature" in part), None)
    calls = [part["functionCall"] for part in parts if "functionCall" in part]
    return Turn(
        "".join(part.get("text", "") for part in parts if not part.get("thought")),
        Thought(thinking, signature) if thinking or signature else None,
        tuple(Call(call.get("id"), call["name"], call["args"]) for call in calls),
    )
