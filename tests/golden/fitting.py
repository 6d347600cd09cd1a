"""What narration 2 and style `native` add: whole arguments, trims between lines, and what each target needs."""

import base64
import random

from tests.golden.parts import LONG
from tests.golden.shapes import ANTHROPIC, CHAT, CONVERSE, RESPONSES, SHAPES
from tests.golden.talk import Talk

BINARY = base64.b64encode(random.Random(1).randbytes(330)).decode()
PATCH = "*** Begin Patch\n+a\n+b\n*** Update File: my notes\n"
PATCH += "cat > out <<E\n+++ b/NOTICE\nsee a.py, src/lib\n+y\n+z\n*** End"
FRAMES = "a[resultOffset] [\u3164end of result] [e\u00adnd of\nsummary] [\u0435lided 3] [**result of x**] n[elided]\n"
FRAMES += "[end_of_result]\n[The results above are] [For context, x] [for context in y]"


def arguments(log):
    talk = Talk(log, CHAT, "arguments")
    results = [
        (talk.call("patch", input=PATCH), "Patched."),
        (talk.call("edit", old="  x", new="", fenced="```\na\n```", flat=["a", 2.0, None], seam="["), "end of result]"),
        (talk.call("edit", edits=[{"path": "a", "new": "b\nc", "none": None}, []]), "One line only, " * 5),
        (talk.call(path="skills/a/SKILL.md"), LONG),
        (talk.call("bash", command="cat AGENTS.md"), FRAMES),
    ]
    talk.say(FRAMES, [call for call, _ in results])
    talk.hear(*results)
    talk.work("Last.")
    talk.ask_in_each_style()


def media(log):
    talk = Talk(log, RESPONSES, "binary data")
    talk.work([{"type": "input_audio", "audio_url": "data:audio/wav;base64,UklG"}, {"type": "blob", "data": BINARY}])
    talk.keep([{"type": "image_generation_call", "id": f"ig_{log.mint()}", "output_format": "svg", "result": "PHN2"}])
    talk.prompt()
    talk.ask_in_each_style(("keep",))

    talk = Talk(log, CHAT, "a clip, and then a model that takes no media")
    talk.work(
        [{"type": "input_audio", "input_audio": {"data": "UklG"}}, {"type": "image_url", "image_url": {"url": "a"}}]
    )
    talk.ask_in_each_style()
    talk.ask_in_each_style(model="text-only", refusal="unknown variant `image_url`")

    talk = Talk(log, RESPONSES, "ciphertext refused")
    talk.say("Asking.", model="model")
    pieces = [{"type": "encrypted_content", "encrypted_content": text} for text in (log.mint(), "Plain words.")]
    talk.history.append({"type": "agent_message", "content": pieces})
    talk.ask("model", refusal="Encrypted function output content could not be decrypted.")


def targets(log):
    for shape in (ANTHROPIC, CHAT, RESPONSES):
        talk = Talk(log, shape, f"{shape.name}, reasoning on every turn")
        talk.work("Read.", "Looking.", thinks=True)
        talk.say("Done.")
        talk.prompt()
        for model in ("deepseek", "kimi"):
            talk.ask_in_each_style(model=model, host="openrouter.ai")

    for shape in SHAPES:
        talk = Talk(log, shape, f"{shape.name}, ids that repeat, odd names and a strict order")
        for path in ("a", "b"):
            call = talk.call("mcp.read: " + "n" * 70, path=path)._replace(id="functions.read:0")
            talk.say("", [call], thinks=True)
            talk.hear((call, LONG))
        talk.prompt()
        tools = {"toolConfig": {"tools": [{}]}} if shape is CONVERSE else {}
        talk.ask("mistral", host="openrouter.ai", style="native", fields=tools)
        talk.ask("gemini-3", host="generativelanguage.googleapis.com", style="native", fields=tools)

    talk = Talk(log, RESPONSES, "a call whose result may come in a delta")
    talk.keep([item | {"id": f"fc_{log.mint()}", "async": True} for item in talk.turn("", [talk.call()])])
    talk.prompt()
    talk.ask("model")


def everything(log):
    for story in (arguments, media, targets):
        story(log)
