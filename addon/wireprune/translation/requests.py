"""Writes a pruned request in a target's dialect. It reads sealed turns from the session map, and changes nothing."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from wireprune.catalog.names import same_model
from wireprune.model.sealed import minted_in
from wireprune.store.store import Store
from wireprune.support import jsonio
from wireprune.support.errors import StateError
from wireprune.support.jsonio import Json
from wireprune.translation import efforts, prefixes, sealing, stand_ins
from wireprune.translation.codecs import codec_for
from wireprune.translation.codecs.base import Codec
from wireprune.translation.prefixes import Prefix, PrefixCache
from wireprune.translation.profile import Profile
from wireprune.translation.prompt import Message, Prompt, Text, server_tool
from wireprune.translation.round_writer import RoundWriter
from wireprune.translation.rounds import Round, rounds_of
from wireprune.translation.sealing import OwnTurn
from wireprune.translation.tools import Toolbox
from wireprune.wire import body as bodies
from wireprune.wire.body import Body
from wireprune.wire.dialects import DIALECTS

# The last rounds are translated anew each time, since agents move their cache markers within them. They get the
# target's markers too: at the history's end, and at the end of the request before, whose cache entry may be far back.
_UNSETTLED_ROUNDS = 2


class Translated(NamedTuple):
    body: Body  # its entries are not read
    toolbox: Toolbox
    left_out: frozenset[str]  # what has only a stand-in, for a warning
    has_reasoning: bool  # the body has some of the target's own reasoning


class RequestTranslator:
    def __init__(self, store: Store) -> None:
        self._store, self._prefixes = store, PrefixCache()

    def translate(
        self, pruned: Body, dialect: str, profile: Profile, *, streams: bool, drops_reasoning: bool = False
    ) -> Translated:
        """`dialect` is the agent's. `drops_reasoning` withholds all of the target's own. Raises Unreadable."""
        agent, target = codec_for(dialect), codec_for(profile.author.dialect)
        prompt = agent.read_prompt(pruned.fields)
        # An agent that needs no ids may drop them. The target's own call is then narrated, and that text joins the
        # user's last message, which the target has already cached.
        profile = profile._replace(last_message_may_grow=not agent.needs_call_ids)
        history, owner = memoryview(pruned.raw)[pruned.start : pruned.end], (dialect, profile, self._store.epoch())
        prefix = self._prefixes.find(owner, prompt.tools, history)
        rounds = self._read(pruned, dialect, prompt, profile, prefix)
        if prefix and not _can_extend(prefix, rounds, drops_reasoning):
            prefix, rounds = None, self._read(pruned, dialect, prompt, profile, None)
        if prefix:
            writer, known = prefix.writer.copy(), [segment.sent for segment in prefix.segments]
        else:
            writer, known = RoundWriter(target, profile, Toolbox(prompt.tools, profile.dialect.tool_name)), []

        pieces: list[bytes] = []
        first_kept = len(rounds) if drops_reasoning else _first_with_reasoning(rounds)
        for place in range(1 if prefix else 0, len(rounds)):  # after a prefix, the first round is empty
            round_, left = rounds[place], len(rounds) - place
            if left == _UNSETTLED_ROUNDS and pieces:
                segments = prefixes.extended(prefix, history, round_.offset - pruned.start, pieces)
                self._prefixes.keep(Prefix(owner, prompt.tools, segments, writer.copy(), first_kept >= place), prefix)
            entries = writer.write(round_, keeps_reasoning=place >= first_kept)
            if target.mark_for_cache and left <= _UNSETTLED_ROUNDS:
                entries[-1] = target.mark_for_cache(entries[-1])
            pieces.append(jsonio.dumps(entries)[1:-1])

        fitted = _for_target(replace(prompt, streams=streams), profile, writer)
        left_out = writer.left_out.union(_settings_left_out(prompt, fitted, profile))
        body = _body(target, fitted, profile, known + pieces)
        return Translated(body, writer.toolbox, left_out, writer.has_reasoning)

    def _read(self, pruned: Body, dialect: str, prompt: Prompt, profile: Profile, after: Prefix | None) -> list[Round]:
        offset = pruned.start + (after.end if after else 0)
        entries = bodies.entries_from(pruned.raw, offset) if offset < pruned.end else []
        read = codec_for(dialect).read_message
        messages = [(entry.offset, read(entry.node)) for entry in entries]
        rounds = rounds_of(messages or [(offset, Message("user", [Text(prompt.opening)]))], offset)
        for round_ in rounds:
            round_.own = list(self._own_turns((minted_in(call.id) for call in round_.calls), profile))
        return rounds

    def _own_turns(self, minted_ids: Iterable[str], profile: Profile) -> Iterator[OwnTurn]:
        opened = {""}
        for minted in minted_ids:
            box = None
            with suppress(StateError):  # the calls then go as another model's would
                box = None if minted in opened else self._store.map.sealed(sealing.digest_of(minted))
            if box and (turn := sealing.unseal(minted, box)) and same_model(turn.author, profile.author):
                opened.update(turn.minted)
                yield turn


def _can_extend(prefix: Prefix, rounds: list[Round], drops_reasoning: bool) -> bool:
    """Whether a cached prefix serves: it ends between rounds, before any cache marker, and has the right reasoning."""
    lacks_reasoning = drops_reasoning or _first_with_reasoning(rounds) > 0
    return not rounds[0].heard and len(rounds) > _UNSETTLED_ROUNDS and prefix.lacks_reasoning == lacks_reasoning


def _first_with_reasoning(rounds: list[Round]) -> int:
    """The place of the first round whose reasoning may go back."""
    return max(
        (place for place, each in enumerate(rounds) if any(turn.drops_earlier_reasoning for turn in each.own)),
        default=0,
    )


def _for_target(prompt: Prompt, profile: Profile, writer: RoundWriter) -> Prompt:
    """The prompt with what the history added to it, and with only the settings that the target takes."""
    prompt = replace(prompt, system=[text for text in (*prompt.system, *writer.system) if text.strip()])
    prompt = _with_answer_format(_with_effort(prompt, profile, writer.effort), profile)
    if forced := prompt.forced_tool:
        writer.toolbox.load([forced.name])
    return replace(
        prompt,
        tools=writer.toolbox.functions(prompt.allowed_tools),
        forced_tool=forced and forced._replace(name=writer.toolbox.name_of(forced)),
        output_limit=min(prompt.output_limit, profile.max_output),
        stop_sequences=prompt.stop_sequences[: profile.dialect.stop_sequences],
        is_in_foreign_loop=writer.is_in_foreign_loop,
    )


def _with_effort(prompt: Prompt, profile: Profile, set_in_history: str) -> Prompt:
    """Sampling settings go where they would clash with thinking."""
    effort = "none" if prompt.effort == "none" else set_in_history or prompt.effort
    effort = effort if profile.thinks_by else ""
    thinks, takes_effort = effort not in ("", "none"), profile.thinks_by == "effort"
    if thinks or (takes_effort and not profile.defaults.samples):
        prompt = replace(prompt, temperature=None, top_p=None, top_k=None)
    return replace(prompt, effort=efforts.common(effort) if thinks and takes_effort else effort)


def _with_answer_format(prompt: Prompt, profile: Profile) -> Prompt:
    """What the target has no field for is asked for in words."""
    schema = prompt.output_schema
    is_refused = bool(schema and schema.get("type") != "object" and profile.dialect.answers_only_objects)
    if is_refused or (prompt.wants_json and not schema):
        system = [*prompt.system, stand_ins.request_for_json(schema)]
        return replace(prompt, system=system, output_schema=None, wants_json=not is_refused)
    return prompt


def _settings_left_out(given: Prompt, sent: Prompt, profile: Profile) -> Iterator[str]:
    yield from given.left_out
    yield from map(server_tool, given.server_tools)
    if sent.stop_sequences != given.stop_sequences:
        yield "the stop sequences that it has no room for"
    if sent.tools and not sent.allows_parallel_calls and not profile.dialect.can_ban_parallel_calls:
        yield "the ban on parallel tool calls"


def _body(target: Codec, prompt: Prompt, profile: Profile, pieces: list[bytes]) -> Body:
    """The history goes last, so that each request begins with the bytes of the one before."""
    (key,) = DIALECTS[profile.author.dialect].history_paths[0]
    fields: Json = target.write_prompt(prompt, profile)
    leading = [jsonio.dumps(entry) for entry in fields.pop(key, ())]  # Chat's system prompt
    fields[key] = []
    head = jsonio.dumps(fields)[:-2]
    separated = [each for piece in (*leading, *pieces) for each in (b",", piece)]
    raw = b"".join((head, *separated[1:], b"]}"))
    return Body(raw, len(head), len(raw) - 2, [], fields, 0)
