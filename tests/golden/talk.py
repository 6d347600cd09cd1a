"""Conversations through the real hooks, logged as the exchanges of a golden file."""

import hashlib
import json
from itertools import takewhile

from tests.double.exchange import Answer
from tests.golden import release
from tests.golden.shapes import Call

SETTINGS = {
    "mode": "elide",
    "style": "inline",
    "threshold": 60,
    "head": 20,
    "tail": 10,
    "keep_whole": 1,
    "instruction_tools": ["skill"],
    "adopt": False,
    "recall": False,
}
EARLIER = "earlier-model"


class Log:
    def __init__(self, wire, name, styles):
        self.wire, self.name, self.styles = wire, name, styles
        self.exchanges, self._history, self._minted = [], [], 0

    def mint(self):
        self._minted += 1
        return hashlib.sha256(f"{self.name} {self._minted}".encode()).hexdigest()[:20]

    def add(self, exchange, sent):
        given = exchange["given"]
        key = release.history_key(given)
        keeps = len(list(takewhile(lambda pair: pair[0] == pair[1], zip(self._history, given[key], strict=False))))
        self._history = given[key]
        logged = {name: value for name, value in exchange.items() if name != "given" and (value or name == "headers")}
        logged |= {"fields": given | {key: None}, "keeps": keeps, "adds": given[key][keeps:]}
        if (view := json.loads(sent)[key]) != given[key]:
            logged["sent"] = view
        self.exchanges.append(logged | {"checksum": release.checksum(sent)})


class Talk:
    def __init__(self, log, shape, name, *, session=True):
        self.log, self.shape, self.name = log, shape, name
        self.headers = {"session-id": f"{log.name}/{name}"} if session else {}
        self.history = [shape.user(f"Start {log.name}, {name}.")]

    def call(self, name="read", **arguments):
        return Call(f"call_{self.log.mint()}", name, arguments)

    def prompt(self, text="Go on."):
        self.history.append(self.shape.user(text))

    def hear(self, *results):
        """Each is a call, its output and, if it failed, True."""
        self.history += self.shape.results([(*result, False)[:3] for result in results])

    def turn(self, text="", calls=(), *, thinks=False):
        return self.shape.turn(text, calls, self.log.mint() if thinks else None)

    def say(self, text="", calls=(), *, thinks=False, **request):
        self.keep(self.turn(text, calls, thinks=thinks), **request)

    def keep(self, entries, model=EARLIER, **request):
        """A model answers with these entries, and the agent keeps them."""
        self.ask(model, **{"reply": self.shape.reply(entries, self.log.mint()), **request})
        self.history += entries

    def work(self, output, text="", *, thinks=False, **request):
        call = self.call(path=f"file-{len(self.history)}")
        self.say(text, [call], thinks=thinks, **request)
        self.hear((call, output))

    def ask_in_each_style(self, modes=("elide",), model="model", **request):
        for mode in modes:
            for style in self.log.styles:
                self.ask(f"{model}-{mode}-{style}", mode=mode, style=style, **request)

    def ask(self, model, *, host="", reply=None, cut=False, refusal="", needs=None, fields=(), headers=(), **settings):
        """One answered request. `needs` holds the settings that its view rightly depends on, though it is pinned."""
        shape, wire = self.shape, self.log.wire
        named = {} if "{model}" in shape.path else {"model": model}
        exchange = {
            "name": f"{self.name}, to {model}",
            "url": f"https://{host or shape.host}{shape.path.format(model=model)}",
            "headers": self.headers | dict(headers),
            "needs": needs,
            "given": named | dict(fields) | {shape.key: list(self.history)},
            "reply": reply or shape.reply(self.turn(f"Answer {len(self.log.exchanges)}."), self.log.mint()),
            "cut": cut,
        }
        wire.configure(**SETTINGS | settings | (needs or {}))
        error = json.dumps({"error": {"message": refusal}}).encode()
        refused = Answer(400, {"content-type": "application/json"}, [error]) if refusal else None
        self.log.add(exchange, release.send(wire, exchange, release.answer(exchange), refused))
