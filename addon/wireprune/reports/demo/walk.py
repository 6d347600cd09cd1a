"""Plays the story through the addon, and measures what comes out."""

from dataclasses import dataclass

from wireprune.model.history import Kind, parts_of
from wireprune.model.requests import Counts
from wireprune.proxy.offline import OfflineProxy, make_flow
from wireprune.pruning.prepared import Prepared
from wireprune.reports.demo.story import BEATS, Beat
from wireprune.reports.demo.wire import APIS
from wireprune.support import jsonio
from wireprune.support.jsonio import Json


@dataclass(slots=True)
class Stop:
    beat: Beat
    before: int
    after: int
    counts: Counts
    prefix_held: bool | None  # None for a model's first request
    narration: list[str]


def walk() -> list[Stop]:
    stops = []
    last_sent: dict[str, Json] = {}
    observed: list[Prepared] = []
    with OfflineProxy() as proxy:
        for index, beat in enumerate(BEATS):
            api = APIS[beat.model]
            flow = make_flow(api.url, api.request(BEATS[:index], beat), api.reply(api.said(beat)))
            given = flow.request.content or b""
            proxy.play(flow, lambda _flow, prepared, _exchange: observed.append(prepared))
            sent, view = flow.request.content or b"", observed.pop().view
            earlier, body = last_sent.get(beat.model), jsonio.loads(sent)
            held = extends(earlier, body, api.history_key) if earlier else None
            texts = [part.text for part in parts_of(view.entries) if part.kind is Kind.TEXT and part.node is None]
            stops.append(Stop(beat, len(given), len(sent), view.counts, held, [t for t in texts if t != beat.prompt]))
            last_sent[beat.model] = body
    return stops


def extends(earlier: Json, later: Json, history_key: str) -> bool:
    """Whether `later` is `earlier` with more history. It compares the bodies, as a check on the addon."""
    cut_back = {**later, history_key: later[history_key][: len(earlier[history_key])]}
    return jsonio.dumps(cut_back) == jsonio.dumps(earlier)
