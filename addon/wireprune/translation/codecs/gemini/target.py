"""A target that speaks Gemini generateContent: writes its requests, and reads its replies."""

from collections.abc import Sequence

from wireprune.catalog.failures import stop_kind
from wireprune.support.jsonio import Json, child, children, number, string
from wireprune.translation import efforts
from wireprune.translation.codecs.fields import present
from wireprune.translation.codecs.reader import ReplyReader
from wireprune.translation.codecs.writer import JSON
from wireprune.translation.profile import Profile
from wireprune.translation.prompt import Call, Heard, Media, Prompt, Reasoning, Result, Said, Text
from wireprune.wire.dialects.gemini import NO_SIGNATURE, GeminiReply

_SIGNATURE = "thoughtSignature"
_MODES = {"none": "NONE", "required": "ANY"}
_UNTRANSLATED_PARTS = ("inlineData", "fileData", "executableCode", "codeExecutionResult", "toolCall", "toolResponse")
_ORDERLY_ENDS = ("STOP", "MAX_TOKENS")
_OWN_FILTERS = ("RECITATION", "LANGUAGE")  # besides those that the catalogue lists


def write_prompt(prompt: Prompt, profile: Profile) -> Json:
    tools = [present(name=t.name, description=t.description, parametersJsonSchema=t.schema) for t in prompt.tools]
    forced = [prompt.forced_tool.name] if prompt.forced_tool else []
    calling = present(mode=_MODES.get(prompt.tool_choice), allowedFunctionNames=forced)
    config = present(
        maxOutputTokens=prompt.output_limit or None,
        thinkingConfig=_thinking(prompt, profile),
        temperature=prompt.temperature,
        topP=prompt.top_p,
        topK=prompt.top_k,
        stopSequences=prompt.stop_sequences,
        responseMimeType=JSON if prompt.wants_json else None,
        responseJsonSchema=prompt.output_schema,
    )
    return present(
        generationConfig=config,
        toolConfig=present(functionCallingConfig=calling) if tools else None,
        tools=[{"functionDeclarations": tools}] if tools else None,
        systemInstruction=present(parts=[{"text": text} for text in prompt.system]),
    )


def write_said(parts: Sequence[Said], profile: Profile) -> list[Json]:
    written = list(map(_part, parts))
    if first_call := next((part for part in written if "functionCall" in part), None):
        first_call.setdefault(_SIGNATURE, NO_SIGNATURE)
    return [{"role": "model", "parts": written}]


def write_heard(parts: Sequence[Heard], profile: Profile) -> list[Json]:
    return [{"role": "user", "parts": list(map(_part, parts))}]


def _thinking(prompt: Prompt, profile: Profile) -> Json | None:
    """Thoughts are asked for although they are withheld, since they show that the model is at work."""
    if not prompt.effort:
        return None
    if profile.thinks_by == "effort":
        return {"includeThoughts": True, "thinkingLevel": efforts.common(prompt.effort).upper()}
    budget = efforts.budget(prompt.effort, prompt.output_limit)
    return {"includeThoughts": budget > 0, "thinkingBudget": budget}


def _part(part: Said | Heard) -> Json:
    match part:
        case Text():
            return {"text": part.text, **(part.native or {})}
        case Reasoning():
            return part.native
        case Media():
            return {"inlineData": {"mimeType": part.mime_type, "data": part.data}}
        case Call():
            call = present(id=part.id) | {"name": part.name, "args": part.arguments}
            return {"functionCall": call, **(part.native or {})}
        case Result():
            response = {"error" if part.failed else "output": part.text}
            return {"functionResponse": present(id=part.id, name=part.name, response=response)}


class Reader(ReplyReader):
    """A signature or the usage may follow the finish reason, so the reply ends only with its body."""

    def __init__(self) -> None:
        super().__init__()
        self._counts = GeminiReply()

    def take(self, event: Json) -> None:
        if event.get("error"):
            return self._fail(event)
        if usage := child(event, "usageMetadata"):
            self._counts.raw_usage |= usage
            self.usage = self._counts.usage()
            self.reasoning_tokens = number(self._counts.raw_usage, "thoughtsTokenCount")
        candidate = next((each for each in children(event, "candidates") if not each.get("index")), {})
        for part in children(child(candidate, "content"), "parts"):
            self._take_part(part)
        reason = string(candidate, "finishReason")
        is_filtered = reason in _OWN_FILTERS or stop_kind(reason, is_empty=False) == "policy"
        if is_filtered or child(event, "promptFeedback").get("blockReason"):
            self.stop_reason = "refusal"
        elif reason in _ORDERLY_ENDS:
            self._take_stop_reason(reason)
        elif reason and reason != "FINISH_REASON_UNSPECIFIED":
            self._fail(f"it stopped with the reason {reason}")
        return None

    def _take_part(self, part: Json) -> None:
        signed = present(**{_SIGNATURE: part.get(_SIGNATURE)})
        if call := child(part, "functionCall"):
            self._call(string(call, "id"), string(call, "name"), call.get("args"), signed)
        elif part.get("thought"):
            self.is_withholding = True
            if signed:  # one without a signature is only a summary
                self._add(Reasoning(part))
        else:
            self._say(string(part, "text"))
            self.left_out.update(f"a part of type {kind}" for kind in _UNTRANSLATED_PARTS if part.get(kind))
            if signed:
                self._end_text(signed)
