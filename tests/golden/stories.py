"""What happens between turns: hand-overs, destinations' rules, compaction, repairs, and turns that are hard to know."""

from itertools import product

from tests.golden.parts import LONG, MARKER
from tests.golden.shapes import ANTHROPIC, CHAT, CONVERSE, GEMINI, OLLAMA, RESPONSES, SHAPES
from tests.golden.talk import EARLIER, Talk

BOUND = "messages.1.content.0: The block is bound to a different conversation."
UNREADABLE = "The encrypted content could not be verified."


def hand_over(talk, model, **request):
    """The model's own call, a foreign one straight after its result, and the model again."""
    talk.work("Own.", thinks=True, model=model, host=request.get("host", ""))
    talk.work("Foreign.")
    talk.ask(model, **request)


def hand_overs(log):
    for shape, style in product(SHAPES, log.styles):
        talk = Talk(log, shape, f"{shape.name}, {style}, a dropped stretch, then narration after an own result")
        talk.work("Dropped.", "Looking.")
        talk.work("Own.", thinks=True, model="model", mode="drop", style=style)
        talk.work("Foreign.")
        talk.ask("model", style=style)

    talk = Talk(log, CHAT, "a dropped stretch goes on after the target's answer was thrown away")
    talk.work("Dropped.", "Looking.")
    talk.ask("model", mode="drop")
    talk.work("Dropped too.", "Looking again.")
    talk.ask("model", mode="drop")

    talk = Talk(log, ANTHROPIC, "narration while an own server call is open")
    call, search = talk.call(), {"type": "server_tool_use", "id": f"srvtoolu_{log.mint()}", "name": "web_search"}
    talk.keep([{"role": "assistant", "content": [search, *talk.turn("", [call])[0]["content"]]}], "model")
    talk.hear((call, "Own."))
    talk.work("Foreign.")
    talk.history[-2] = {"role": "assistant", "content": [talk.history[-2]["content"][0] | {"cache_control": MARKER}]}
    talk.ask("model")

    talk = Talk(log, RESPONSES, "the target goes straight on from foreign prose")
    talk.say("Foreign.", thinks=True)
    talk.say("Own.", thinks=True, model="model", style="record")
    talk.prompt()
    talk.ask("model", style="record")

    talk = Talk(log, ANTHROPIC, "system messages that narration overtakes")
    expiring = {"role": "system", "content": "Hurry.", "clear_at": "next_user_message"}
    marked = [{"type": "text", "text": "Rules.", "cache_control": MARKER | {"ttl": "1h"}}]
    talk.history += [{"role": "system", "content": marked}, expiring, expiring | {"output_config": {"effort": "low"}}]
    talk.work([{"type": "text", "text": "Marked.", "cache_control": MARKER}])
    talk.ask_in_each_style(("elide", "drop"))


def rules(log):
    talk = Talk(log, CHAT, "reasoning field")
    talk.work("Read.", "With reasoning.", thinks=True)
    talk.keep([{"role": "assistant", "content": "With an empty field.", "reasoning_content": ""}])
    talk.prompt()
    for host in ("openrouter.ai", "api.groq.com", "api.moonshot.ai", "api.deepseek.com"):
        talk.ask(f"model-at-{host}", host=host)
    for style in log.styles:
        hand_over(Talk(log, CHAT, f"strict order, {style}"), "mistral-large", host="api.mistral.ai", style=style)
    hand_over(Talk(log, CONVERSE, "strict order by model"), "meta.llama4")

    talk = Talk(log, CONVERSE, "too many attachments for one message")
    talk.work([{"document": {"name": str(number)}} for number in range(6)])
    talk.work([{"image": {"format": "png"}}] * 21)
    talk.ask_in_each_style()


def compaction(log):
    talk = Talk(log, ANTHROPIC, "a readable summary")
    block = {"type": "compaction", "content": "So far. [end of summary]", "signature": log.mint()}
    talk.keep([{"role": "assistant", "content": [block, {"type": "text", "text": "Compacted."}]}])
    talk.prompt()
    talk.ask_in_each_style(model="kept")
    talk.ask_in_each_style(model="lost", host="openrouter.ai")

    talk = Talk(log, RESPONSES, "an encrypted summary")
    talk.keep([{"type": "compaction", "id": f"cmp_{log.mint()}", "encrypted_content": log.mint()}])
    talk.prompt()
    talk.ask_in_each_style(model="kept")
    talk.ask_in_each_style(model="lost", host="api.x.ai")
    talk.ask("refusing", refusal="The encrypted content for item cmp_1 could not be verified.")

    for shape in SHAPES:
        talk = Talk(log, shape, f"{shape.name}, asked to compact in drop mode")
        talk.work(LONG, "Looking.")
        talk.work(LONG)
        talk.prompt("Summarize this conversation.")
        for style in log.styles:
            talk.ask(f"model-{style}", style=style, needs={"mode": "drop", "keep_whole": 1})


def repairs(log):
    for shape in (ANTHROPIC, CHAT, RESPONSES, CONVERSE):
        talk = Talk(log, shape, f"{shape.name}, own reasoning refused")
        talk.work("Own.", "Looking.", thinks=True, model="model")
        talk.ask("model", refusal=UNREADABLE)

    talk = Talk(log, GEMINI, "gemini, own signature refused")
    talk.work("Own.", thinks=True, model="model")
    talk.ask("model", refusal="Corrupted thought signature.")

    talk, host = Talk(log, CHAT, "gemini's signature refused in chat"), "generativelanguage.googleapis.com"
    call = talk.call()
    (message,) = talk.turn("", [call])
    message["tool_calls"][0]["extra_content"] = {"google": {"thought_signature": log.mint()}}
    talk.keep([message], "model", host=host)
    talk.hear((call, "Own."))
    talk.ask("model", host=host, refusal="Corrupted thought signature.")

    talk = Talk(log, ANTHROPIC, "bound thinking refused in mode off")
    talk.work("Own.", thinks=True, model="model")
    talk.ask("model", refusal=BOUND, needs={"mode": "off"})

    talk = Talk(log, ANTHROPIC, "bound thinking refused")
    talk.work("Own.", thinks=True, model="model")
    talk.ask("model", refusal=BOUND)

    talk = Talk(log, CHAT, "unrecorded history refused")
    call = talk.call(path="before")
    talk.history += talk.turn("Before the proxy.", [call], thinks=True)
    talk.hear((call, LONG))
    talk.ask("model", refusal="Function call is missing a thought_signature.")

    talk = Talk(log, CHAT, "a missing reasoning field refused")
    talk.work("Read.", "Looking.", thinks=True)
    talk.ask("model", refusal="The reasoning_content must be passed back.")
    hand_over(Talk(log, CHAT, "order refused"), "model", refusal="Roles must alternate.")


def recognition(log):
    for shape in (OLLAMA, CHAT):
        talk = Talk(log, shape, f"{shape.name}, no session and prose alone", session=False)
        talk.say(f"First in {shape.name}.")
        talk.prompt()
        talk.say(f"Second in {shape.name}, at length. " * 12)
        talk.prompt("And on.")
        talk.ask("model", style="record")
        talk.history[:3] = [shape.user("All that came before, in short.")]
        talk.ask("model", style="record")

    talk = Talk(log, ANTHROPIC, "ids lost on the way to another dialect", session=False)
    first, second = talk.call(path="a", limit=5), talk.call("Grep", pattern="b", path=None)
    talk.say("Looking.", [first, second], thinks=True)
    talk.shape = OLLAMA
    talk.history[1:] = talk.turn("Looking.", [first._replace(arguments={"limit": 5.0, "path": "a"}), second])
    talk.hear((first, LONG), (second, "Found."))
    talk.ask("model")

    talk = Talk(log, CHAT, "a short id")
    call = talk.call(path="short")._replace(id="aB3dE6gH9")
    talk.say("", [call])
    talk.hear((call, "Read."))
    talk.ask("model")

    talk = Talk(log, CHAT, "an unfinished reply", session=False)
    talk.ask(EARLIER, reply='data: {"id":"c1","choices":[{"delta":{"content":"Half a"}}]}\n\n', cut=True)
    talk.history += talk.turn("[Interrupted]")
    talk.prompt()
    talk.ask("model", style="record")

    talk = Talk(log, CHAT, "an unreadable reply", session=False)
    talk.work("Read.", reply="Not JSON at all.")
    talk.ask("model")

    talk = Talk(log, OLLAMA, "history from before the proxy", session=False)
    call = talk.call(path="before")
    talk.history += talk.turn("Before the proxy.", [call])
    talk.hear((call, "Read."))
    talk.ask("claims-it")
    talk.ask("model")

    talk = Talk(log, ANTHROPIC, "the agent moves the prefix")
    talk.work("Own.", model="model", fields={"system": "Be brief.", "tools": [{"name": "read"}]})
    talk.ask("model", fields={"system": "Be thorough.", "tools": [{"name": "read"}]})
