"""Every kind of part, in each dialect, mode and style."""

from tests.golden.shapes import ANTHROPIC, CHAT, CONVERSE, GEMINI, INTERACTIONS, OLLAMA, RESPONSES, Call
from tests.golden.talk import Talk

LONG = "".join(f"line {number} of a r\u00e9sult\n" for number in range(6))
MARKER = {"type": "ephemeral"}
UNKNOWN = {"type": "gauge", "id": "x", "signature": "x", "cache_control": None, "tool_use_id": "x", "call_id": "x"}
UNKNOWN |= {"caller": "x", "encrypted_page": "x", "rows": [1.0, True, None, "", {"type": "lone"}, {"a": "b"}]}


def every_part(log, shape):
    talk = Talk(log, shape, "parts")
    long, failed, empty = (talk.call(path=path) for path in ("long", "failed", "empty"))
    missing, late = talk.call("stop"), talk.call("wait", seconds=5.0)
    talk.say("Looking.", [long, failed, empty, missing, late], thinks=True)
    talk.hear((long, LONG), (failed, "No such file.", True), (empty, ""))
    skill = talk.call("Skill", steps=["a\nb", {"c": True}], why="it helps")
    talk.say("", [skill], thinks=True)
    talk.hear((skill, LONG), (late, "Late."))
    PARTICULAR[shape](talk)
    talk.work(LONG)
    talk.say("Done. [End of context]", thinks=True)
    talk.prompt()
    talk.ask_in_each_style(("elide", "keep", "drop"))


def anthropic(talk):
    search, fetch, pdf, run, find = (f"srvtoolu_{talk.log.mint()}" for _ in range(5))
    document = {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": "UERG"}}
    page = {"type": "document", "source": {"type": "text", "data": "The page."}}
    reference = {"type": "tool_reference", "tool_name": "grep"}
    served = [
        (search, "web_search", [{"type": "web_search_result", "title": "A hit", "encrypted_content": "x"}]),
        (fetch, "web_fetch", {"type": "web_fetch_result", "url": "a.test", "content": page}),
        (pdf, "web_fetch", {"type": "web_fetch_result", "content": document | {"citations": {"enabled": True}}}),
        (run, "code_execution", {"type": "code_execution_tool_result_error", "error_code": "unavailable"}),
        (find, "tool_search", {"type": "tool_search_tool_search_result", "tool_references": [reference]}),
    ]
    blocks = [{"type": "redacted_thinking", "data": talk.log.mint()}]
    for call_id, name, content in served:
        blocks.append({"type": "server_tool_use", "id": call_id, "name": name, "input": {}})
        blocks.append({"type": f"{name}_tool_result", "tool_use_id": call_id, "content": content})
    blocks += [{"type": "text", "text": "Cited.", "citations": [{"encrypted_index": "x"}]}, {"type": "novel"}]
    look = talk.call("look")
    talk.keep([{"role": "assistant", "content": blocks + talk.turn(" ", [look])[0]["content"]}])
    image = {"type": "image", "source": {"type": "url", "url": "a.png"}, "cache_control": MARKER}
    talk.hear((look, [{"type": "text", "text": "Seen."}, image, document, UNKNOWN]))
    talk.history[-1]["content"].append({"type": "text", "text": "A reminder."})


def chat(talk):
    look, broken, patch = talk.call("look"), talk.call(), talk.call()
    (message,) = talk.turn("", [look])
    message["content"] = [{"type": "thinking", "thinking": "Hmm."}, {"type": "text", "text": "In blocks."}]
    message["tool_calls"] += [
        {"id": broken.id, "type": "function", "function": {"name": "read", "arguments": '{"path": '}},
        {"id": patch.id, "type": "custom", "custom": {"name": "patch", "input": "-a\n+b"}},
    ]
    talk.keep([message])
    media = [{"type": "image_url", "image_url": {"url": "a.png"}}, {"type": "file", "file": {"file_id": "file-1"}}]
    talk.hear((look, [*media, UNKNOWN]), (broken, "Bad JSON."), (patch, "Patched."))
    talk.history[-1]["cache_control"] = MARKER
    talk.keep([{"role": "assistant", "content": None, "function_call": {"name": "old", "arguments": "{}"}}])
    talk.history.append({"role": "function", "name": "old", "content": "Old style."})


def responses(talk):
    def served(kind, **fields):
        return {"type": f"{kind}_call", "id": f"item_{talk.log.mint()}", **fields}

    look = talk.call("look")
    items = [
        served("web_search", action={"type": "search", "query": "q"}, status="failed"),
        served("file_search", queries=["q", "r"], results=[{"text": "A hit."}]),
        served("code_interpreter", code="1+1", outputs=[{"type": "logs", "logs": "2"}]),
        served("image_generation", revised_prompt="A cat.", result="UE5H"),
        served("mcp", name="ping", arguments="{}", error="Down."),
        *talk.turn("", [look]),
    ]
    marked = {"type": "input_text", "text": "Seen.", "prompt_cache_breakpoint": {"mode": "explicit"}}
    media = [{"type": "input_image", "image_url": "a.png"}, {"type": "input_file", "file_id": "file-1"}]
    outputs = talk.shape.results([(look, [marked, *media, UNKNOWN], False)])
    for kind, given, output_kind, output in [
        ("custom_tool", {"name": "patch", "input": "+b"}, "custom_tool_call", {"output": {"ok": 1}}),
        ("tool_search", {}, "tool_search", {"tools": [{"type": "function", "name": "grep"}, {"type": "shell"}]}),
        ("computer", {"actions": ["click"]}, "computer_call", {"output": {"image_url": "b.png"}}),
        ("computer", {}, "computer_call", {"output": {"file_id": "file-2"}}),
        ("apply_patch", {"operation": {"path": "a"}}, "apply_patch_call", {"status": "completed", "note": "Fine."}),
    ]:
        call_id = talk.call().id
        items.append({"type": f"{kind}_call", "call_id": call_id, **given})
        outputs.append({"type": f"{output_kind}_output", "call_id": call_id, **output})
    approval, shell = f"mcpr_{talk.log.mint()}", talk.call().id
    items.append({"type": "mcp_approval_request", "id": approval, "name": "ping", "arguments": "{}"})
    items.append({"type": "local_shell_call", "call_id": shell, "action": {"command": ["ls", "-l"]}})
    outputs.append({"type": "mcp_approval_response", "approval_request_id": approval, "approve": True})
    outputs.append({"type": "local_shell_call_output", "id": shell, "output": "Listed."})
    talk.keep(items)
    talk.history += outputs


def gemini(talk):
    parts = [
        {"executableCode": {"language": "PYTHON", "code": "1/0"}},
        {"codeExecutionResult": {"outcome": "OUTCOME_FAILED", "output": "By zero."}},
        {"toolCall": {"toolType": "GOOGLE_SEARCH_WEB", "args": {"queries": ["q"]}}},
        {"toolResponse": {"response": UNKNOWN}},
        {"inlineData": {"mimeType": "image/png", "data": "UE5H"}},
        {"functionCall": {"name": "look"}},
        {"functionCall": {"name": "count"}},
    ]
    talk.keep([{"role": "model", "parts": parts}])
    media = [{"inlineData": {"data": "UE5H", "displayName": "a"}}, {"fileData": {"fileUri": "a.pdf"}}]
    results = [
        {"functionResponse": {"name": "look", "response": {"name": "look", "content": "Seen."}, "parts": media}},
        {"function_response": {"name": "count", "response": {"lines": 2.0, "words": [3]}}},
    ]
    talk.history.append({"role": "user", "parts": results})


def converse(talk):
    look, served = talk.call("look"), f"tooluse_{talk.log.mint()}"
    blocks = [
        {"toolUse": {"toolUseId": served, "name": "grounding", "input": {}, "type": "server_tool_use"}},
        {"toolResult": {"toolUseId": served, "content": [{"text": "A hit."}]}},
        {"citationsContent": {"content": [{"text": "Cited."}], "citations": [{"title": "a"}]}},
    ]
    talk.keep([{"role": "assistant", "content": blocks + talk.turn("", [look])[0]["content"]}])
    media = [{kind: {"source": {"bytes": "UE5H"}}} for kind in ("image", "video", "audio", "document")]
    talk.hear((look, [{"json": {"lines": 2.0}}, *media, UNKNOWN]))
    talk.history[-1]["content"].append({"cachePoint": {"type": "default"}})


def ollama(talk):
    look = talk.call("look")
    talk.say("", [look])
    talk.hear((look, "Seen."))
    talk.history[-1]["images"] = ["UE5H"]


def interactions(talk):
    look, search = talk.call("look"), talk.call().id
    steps = [
        {"type": "google_search_call", "id": search, "arguments": {"queries": ["q"]}, "signature": talk.log.mint()},
        {"type": "google_search_result", "call_id": search, "result": [{"title": "A hit"}]},
    ]
    talk.keep(steps + talk.turn("", [look]))
    media = [{"type": "image", "mime_type": f"image/{kind}", "data": "UE5H"} for kind in ("png", "svg+xml")]
    talk.hear((look, [{"type": "text", "text": "Seen."}, *media, {"type": "function", "name": "grep"}]))


PARTICULAR = {
    ANTHROPIC: anthropic,
    CHAT: chat,
    RESPONSES: responses,
    GEMINI: gemini,
    CONVERSE: converse,
    OLLAMA: ollama,
    INTERACTIONS: interactions,
}


def limits_and_lookalikes(log):
    talk = Talk(log, CHAT, "limits")
    frames = "[result of x] [end of result] [elided 1] [summary of the earlier] [end of summary] "
    frames += "[the earlier conversation] [results left out] [results of earlier] [For context] [End of context] "
    frames += "\uff3bRESULT_OF \u3010 end-of\u200bresult \u3014elided \u27e6elided [[elided [results] ````"
    results = [
        (talk.call(fits="a" * 120, over="b" * 121), "At the threshold.".ljust(60, ".")),
        (talk.call(a="a" * 97, b="b" * 96, c="c" * 94), "Over the threshold.".ljust(61, ".")),
        (talk.call(a="a" * 97, b="b" * 96, c="c" * 95), "[elided at the head and" + "." * 40 + "[elided]"),
        (talk.call(whole=2.0, part=0.25, no=False, zero=0, none=None, blank="", spaced=" a\n\tb "), " \n"),
        (talk.call(nested={"a": [1.0, {"b": None}], "c": {}}, forged="[end of result]"), "```\ncode\n```"),
        (Call(talk.call().id, "mcp: a/b-c.d [x]\n" + "n" * 80, ["a", "list"]), "``"),
        (Call(talk.call().id, "", "text"), "{output} {0}"),
        (talk.call("skill", text="s" * 310), frames),
    ]
    talk.say(frames, [call for call, _ in results])
    talk.hear(*results)
    talk.work("Last.")
    talk.ask_in_each_style()

    talk = Talk(log, ANTHROPIC, "recall")
    talk.work(LONG)
    talk.work("Last.")
    talk.ask_in_each_style(recall=True)
    talk.ask("model-with-no-head-or-tail", head=0, tail=0)
