"""A story in words, for whoever has to mend what it found."""

import traceback
from dataclasses import fields

from tests.simulated import Turn
from tests.simulation.running import play


def tell_story(story, *, bodies=False):
    habits = {
        f.name: getattr(story.habits, f.name)
        for f in fields(story.habits)
        if getattr(story.habits, f.name) != f.default
    }
    print(f"seed {story.seed}: {len(story.moves)} moves, {story.processes} process(es), habits {habits}")
    if story.shift:
        print(f"shift from {story.shift.source.model} to {story.shift.to.model} when {story.condition}")
    names, settings = {}, [None]

    def name(entry):
        letter = "T" if isinstance(entry, Turn) else "p"
        return names.setdefault(id(entry), (f"{letter}{len(names)}", entry))[0]

    def tell(event):
        if isinstance(event, str):
            print(event)
            return
        if settings[0] != event.settings:
            settings[0] = event.settings
            print("   ", *(f"{key}={value}" for key, value in event.settings.items() if key != "shift"))
        history = " ".join(map(name, event.history))
        print(f"    #{event.departed} {event.asked.dialect} {event.asked.model} [{history}]: {event.status}", end=" ")
        print(f"{name(event.turn)} {_in_brief(event.turn)}" if event.turn else "no turn")
        for each in event.tries:
            entry = each.entry
            if len(event.tries) > 1 or entry.status != 200 or entry.outage or entry.model != event.asked.model:
                why = entry.outage or (entry.refusal and f"[{entry.refusal.rule}] {entry.refusal.message[:90]}") or ""
                print(f"        {entry.model} {entry.status} {'as sent ' * (entry.raw == event.body)}{why}")
            if bodies:
                print(f"        {entry.raw.decode()}")

    broken = play(story, tell).broken
    if broken and broken.__cause__:
        traceback.print_exception(broken.__cause__)
    print(f"BROKEN {broken}" if broken else "Every promise held.")
    return broken


def _in_brief(turn):
    thought = turn.thought and ("signed" if turn.thought.signature else "thinks")
    return " ".join(filter(None, [thought, repr(turn.text[:12]), *(f"call:{(c.id or '')[:9]}" for c in turn.calls)]))
