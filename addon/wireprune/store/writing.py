"""Writes a commit: all of it or none, and only what its receipt doesn't already show."""

from collections.abc import Sequence
from itertools import dropwhile
from typing import NamedTuple

import orjson

from wireprune.model.commits import Answered, Commit, Fetched, NewTurn, Pin
from wireprune.model.decisions import Decision, Unsigned
from wireprune.model.fingerprints import reply_key, session_digest
from wireprune.model.history import Author
from wireprune.model.requests import LoggedRequest, Usage
from wireprune.model.turns import Origin
from wireprune.store import fits, forks, guesses, imitators, rows, sealed, shifts
from wireprune.store.conversations import conversation_for
from wireprune.store.session_map import SessionMap

type _Decisions = list[tuple[int, Decision]]  # by turn


class _Saved(NamedTuple):
    id: int
    turn: NewTurn | None  # as this exchange last wrote it
    keys: frozenset[int]


class Receipt(NamedTuple):
    """What the map holds of one exchange."""

    conversation: int = 0
    reply: _Saved | None = None
    turns: tuple[int, ...] = ()  # the ids of its history
    recurs: bool = False  # later requests will start as it did
    is_logged: bool = False

    @property
    def recurring_turns(self) -> tuple[int, ...] | None:
        return self.turns if self.recurs else None

    @property
    def ids(self) -> tuple[int, ...]:
        return self.conversation, self.reply.id if self.reply else 0, *self.turns


def write(session_map: SessionMap, commit: Commit, receipt: Receipt) -> Receipt | None:
    """Returns None, with nothing written, if the conversation has been forgotten since the request was read."""
    with session_map.database.transaction():
        if commit.fetched:
            _fill_in(session_map, commit, commit.fetched)
            return receipt
        if _is_forgotten(session_map, commit, receipt):
            return None
        conversation = receipt.conversation or conversation_for(session_map.database, commit.session, commit.inherited)
        writer = _Writer(session_map, commit, conversation)
        reply, turns, recurs = receipt.reply, receipt.turns, receipt.recurs
        if receipt.reply and commit.reply:
            reply = writer.update(receipt.reply, commit.reply)
        elif commit.answered:
            reply, turns, recurs = writer.save_answer(commit.answered, commit.reply)
        if commit.sealed and reply:
            sealed.write(session_map.database, reply.id, commit.sealed)
        if commit.request and not receipt.is_logged:
            writer.log(commit.request, commit.recalled)
            if commit.imitates:
                imitators.write(session_map, commit.target.model, conversation)
        if commit.fits:
            fits.write(session_map.database, commit.fits)
        if commit.shift_state:
            shifts.write(session_map.database, conversation, commit.shift_state)
    return Receipt(conversation, reply, turns, recurs, is_logged=receipt.is_logged or bool(commit.request))


def _is_forgotten(session_map: SessionMap, commit: Commit, receipt: Receipt) -> bool:
    turn = receipt.reply.id if receipt.reply else next(reversed(commit.named_turns), 0)
    sql = (
        "SELECT (? AND NOT EXISTS (SELECT 1 FROM conversations WHERE id = ?)) "
        "OR (? AND NOT EXISTS (SELECT 1 FROM turns WHERE id = ?))"
    )
    return bool(session_map.database.rows(sql, (receipt.conversation, receipt.conversation, turn, turn))[0][0])


def _fill_in(session_map: SessionMap, commit: Commit, fetched: Fetched) -> None:
    """A whole reply is final, so a late or repeated poll changes nothing."""
    find = "SELECT id, conversation, turns.keys FROM keys JOIN turns ON id = turn WHERE key = ? AND origin != ?"
    wanted = reply_key(fetched.turn.reply_id), rows.ORIGINS[Origin.REPLY]
    for id_, conversation, keys in session_map.database.rows(f"{find} ORDER BY turn DESC LIMIT 1", wanted):
        writer = _Writer(session_map, commit, conversation)
        writer.update(_Saved(id_, None, frozenset(orjson.loads(keys))), fetched.turn)
        if fetched.usage:
            writer.add_usage(fetched.usage)


class _Writer:
    def __init__(self, session_map: SessionMap, commit: Commit, conversation: int) -> None:
        self._map, self._database, self._conversation = session_map, session_map.database, conversation
        self._target, self._session = commit.target, session_digest(commit.session)

    def save_answer(self, answered: Answered, reply: NewTurn | None) -> tuple[_Saved | None, tuple[int, ...], bool]:
        """The history's unrecorded turns, the view, and the reply."""
        ids, parent = [], answered.after
        for turn in answered.turns:
            parent = turn if isinstance(turn, int) else self._insert(turn, parent, None).id
            ids.append(parent)
        # An earlier turn may have gone with the conversation that this one forked from. The last is known to stand.
        forgotten = self._map.missing(ids[pin.place] for pin in answered.pins if pin.place < len(ids) - 1)
        pins = [pin for pin in answered.pins if ids[pin.place] not in forgotten]
        saved = self._insert(reply, parent, self._target) if reply else None
        if answered.is_on_branch:
            apart = [(ids[pin.place], pin.decision) for pin in pins]
        else:
            apart = self._pin([(ids[pin.place], pin.decision) for pin in pins if not pin.replaces])
            self._replace_pins(pins, [*ids, saved.id] if saved else ids)
        for pin in pins:
            if pin.claims:
                claim = "UPDATE turns SET author = ? WHERE id = ? AND author IS NULL"
                self._database.run(claim, (str(self._target), ids[pin.place]))
        self._note_ciphertext(answered.ciphertext)
        self._note_flaws(answered.flaws)
        if not saved:
            return None, tuple(ids), False
        self._pin_on_branch("REPLACE", saved.id, apart)
        if answered.drops_earlier_reasoning:
            self._database.run("UPDATE turns SET drops_reasoning = 1 WHERE id = ?", (saved.id,))
        # Thinking that is bound to a view which won't be sent again can't be sent again either.
        unsigned: _Decisions = [(saved.id, Unsigned())] if answered.binds_thinking and answered.one_off else []
        if guess := answered.guess:
            guessed = [(ids[place], decision) for place, decision in guess.decisions]
            guesses.write(self._database, saved.id, guess.state, guessed + unsigned)
        if unsigned:
            self._pin(unsigned)
        elif trace := answered.trace:
            self._database.run("DELETE FROM traces WHERE turn = ?", (answered.outdated_trace,))
            insert = "INSERT OR REPLACE INTO traces (turn, given, sent, version) VALUES (?, ?, ?, ?)"
            self._database.run(insert, (saved.id, trace.given, trace.sent, trace.version))
        depends_on_reply = apart or answered.is_on_branch or guess or answered.drops_earlier_reasoning
        return saved, tuple(ids), not (depends_on_reply or answered.one_off)

    def update(self, saved: _Saved, turn: NewTurn) -> _Saved:
        if turn == saved.turn:
            return saved
        if saved.turn and turn[1:] == saved.turn[1:]:  # it has only finished
            self._database.run("UPDATE turns SET origin = ? WHERE id = ?", (rows.ORIGINS[turn.origin], saved.id))
            return _Saved(saved.id, turn, saved.keys)
        keys = saved.keys | _keys_of(turn)
        sql = "UPDATE turns SET origin = ?, print = ?, keys = ? WHERE id = ?"
        self._database.run(sql, (*_changing_columns(turn, keys), saved.id))
        self._index(saved.id, keys - saved.keys)
        return _Saved(saved.id, turn, keys)

    def log(self, request: LoggedRequest, recalled: Sequence[str]) -> None:
        row = {"conversation": self._conversation, **rows.of_request(request)}
        insert = f"INSERT INTO requests ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})"
        self._database.run(insert, list(row.values()))
        for file in recalled:
            insert = "INSERT OR IGNORE INTO recalled (file, conversation) VALUES (?, ?)"
            self._database.run(insert, (file, self._conversation))

    def add_usage(self, usage: Usage) -> None:
        """To the target's latest answered request that has none."""
        row = rows.of_usage(usage)
        latest = "SELECT max(id) FROM requests WHERE conversation = ? AND target = ? AND status = 200 AND input IS NULL"
        update = f"UPDATE requests SET {', '.join(f'{column} = ?' for column in row)} WHERE id = ({latest})"
        self._database.run(update, (*row.values(), self._conversation, str(self._target)))

    def _insert(self, turn: NewTurn, parent: int | None, author: Author | None) -> _Saved:
        identity = rows.identity(turn, parent, author, self._session)
        find = "SELECT id, turns.keys FROM keys JOIN turns ON id = turn WHERE key = ? ORDER BY turn DESC LIMIT 1"
        if twins := self._database.rows(find, (identity,)):
            ((twin, known),) = twins
            return self.update(_Saved(twin, None, frozenset(orjson.loads(known))), turn)
        keys = _keys_of(turn) | {identity}
        place = (self._conversation, parent, str(author) if author else None, self._session)
        ((id_,),) = self._database.rows(
            "INSERT INTO turns (conversation, parent, author, session, cue, context, origin, print, keys) "
            "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING id",
            (*place, turn.prompting.cue, turn.prompting.whole, *_changing_columns(turn, keys)),
        )
        self._index(id_, keys)
        return _Saved(id_, turn, keys)

    def _index(self, turn: int, keys: frozenset[int]) -> None:
        self._database.run_each("INSERT OR IGNORE INTO keys (key, turn) VALUES (?, ?)", [(key, turn) for key in keys])

    def _pin(self, decisions: _Decisions) -> _Decisions:
        """The first answer wins. Returns those for which an overlapping request pinned something else first."""
        fresh = [(turn, self._target, decision) for turn, decision in decisions]
        if not fresh or self._write_pins("IGNORE", fresh) == len(fresh):
            return []
        pins = self._map.pins([turn for turn, _ in decisions]).pins
        return [(turn, fate) for turn, fate in decisions if pins.get(turn, {}).get(self._target, fate) != fate]

    def _pin_on_branch(self, on_conflict: str, reply: int, decisions: _Decisions) -> None:
        if decisions:
            columns = "turn, earlier, target, format, cuts, flags"
            values = [(reply, turn, str(self._target), *rows.of_decision(fate)) for turn, fate in decisions]
            sql = f"INSERT OR {on_conflict} INTO branch_decisions ({columns}) VALUES (?, ?, ?, ?, ?, ?)"
            self._database.run_each(sql, values)

    def _note_ciphertext(self, pieces: Sequence[tuple[int, bool]]) -> None:
        for key, is_unreadable in pieces:
            self._database.run("DELETE FROM unreadable WHERE digest = ? AND target = ?", (key, str(self._target)))
            if is_unreadable:
                insert = "INSERT INTO unreadable (digest, target, conversation) VALUES (?, ?, ?)"
                self._database.run(insert, (key, str(self._target), self._conversation))
        if pieces:
            self._map.next_epoch(of_all=True)

    def _note_flaws(self, keys: frozenset[int]) -> None:
        if keys:
            insert = "INSERT OR IGNORE INTO flaws (conversation, target, digest) VALUES (?, ?, ?)"
            self._database.run_each(insert, [(self._conversation, str(self._target), key) for key in keys])
            self._map.next_epoch(of_all=True)

    def _replace_pins(self, pins: list[Pin], ids: list[int]) -> None:
        replaced = [(ids[pin.place], self._target, pin.decision) for pin in pins if pin.replaces]
        replaced += ((ids[pin.place], name, pin.decision) for pin in pins for name in pin.also_for)
        if replaced:
            self._leave_to_forks(replaced, ids)
            self._write_pins("REPLACE", replaced)
            self._map.next_epoch(turn for turn, _, _ in replaced)

    def _leave_to_forks(self, replaced: list[tuple[int, Author, Decision]], ids: list[int]) -> None:
        """Other forks keep the old pins as their own, since their caches and Claude's thinking there rest on them."""
        stored = self._map.pins([turn for turn, _, _ in replaced])
        old = {
            turn: pinned
            for turn, name, decision in replaced
            if (pinned := stored.pins.get(turn, {}).get(name, decision)) != decision
            and (turn, name) not in stored.old_guesses  # each fork tests those for itself
        }
        shared = list(dropwhile(lambda turn: turn not in old, ids))
        for reply in forks.first_replies(self._map, shared, self._target):
            self._pin_on_branch("IGNORE", reply, list(old.items()))

    def _write_pins(self, on_conflict: str, pins: list[tuple[int, Author, Decision]]) -> int:
        sql = f"INSERT OR {on_conflict} INTO decisions (turn, target, format, cuts, flags) VALUES (?, ?, ?, ?, ?)"
        return self._database.run_each(sql, [(turn, str(name), *rows.of_decision(fate)) for turn, name, fate in pins])


def _keys_of(turn: NewTurn) -> frozenset[int]:
    by_reply = reply_key(turn.reply_id) if turn.reply_id else 0
    return frozenset((*turn.keys, *turn.later_keys, *(turn.hints or ()), by_reply)) - {0}


def _changing_columns(turn: NewTurn, keys: frozenset[int]) -> tuple[int, bytes, str]:
    return rows.ORIGINS[turn.origin], rows.of_fingerprint(turn.fingerprint), orjson.dumps(list(keys)).decode()
