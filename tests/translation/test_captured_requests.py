"""Each request of a real agent translates to each other dialect, and the strict double takes it."""

import json
import subprocess
import sys
from functools import cache

import pytest
from mitmproxy.io import FlowReader

from tests.double import Provider
from tests.rig import ROOT
from tests.translation.shifted import HOMES, SPARES
from wireprune.catalog.routes import RouteTable
from wireprune.model.history import Author
from wireprune.settings.shift import Target
from wireprune.shifting import other_dialects
from wireprune.store.store import Store
from wireprune.support.notices import Notices
from wireprune.translation.profile import Profile
from wireprune.translation.requests import RequestTranslator
from wireprune.wire.parsing import Incoming, parse

ROUTES = RouteTable([])


@cache
def requests_in(capture):
    with capture.open("rb") as file:
        flows = list(FlowReader(file).stream())
    found = []
    for flow in flows:
        route = ROUTES.route(flow.request.pretty_host, flow.request.port, flow.request.path, any_host=True)
        if route and route.endpoint.dialect in HOMES and not route.endpoint.counts_tokens:
            frames = [each.content for each in flow.websocket.messages if each.from_client] if flow.websocket else []
            for raw in filter(None, frames or [flow.request.content]):
                incoming = Incoming(route, {}, raw)
                found.append(parse(incoming, incoming.locate_history()))
    return found


@pytest.mark.parametrize("other", HOMES)
@pytest.mark.parametrize("capture", sorted((ROOT / "flows").glob("*.flows")), ids=lambda path: path.stem)
def test_the_double_takes_it(capture, other):
    """Nothing is pruned first, so the codecs meet every call and result that the agent wrote."""
    store, provider, target = Store(None, Notices()), Provider(seed=1), Target(dialect=other, **SPARES[other])
    translator, host = RequestTranslator(store), target.url.split("/")[2]
    path = other_dialects.path_for(target, streams=True)
    rules = ROUTES.route(host, 443, path).provider
    profile = Profile.of(Author(other, rules.name, target.model), rules, target.model, None)
    headers = other_dialects.headers_for(target, {}, shares_key=False) | {"authorization": "Bearer dummy-key"}
    assert requests_in(capture)
    for parsed in requests_in(capture):
        if parsed.target.dialect != other:
            raw = translator.translate(parsed.body, parsed.target.dialect, profile, streams=True).body.raw
            assert (provider.handle("POST", f"https://{host}{path}", headers, raw).status, provider.refusals) == (
                200,
                [],
            )
            assert all(len(call.id or "") <= 40 for call in provider.ledger[-1].calls)
            words = parsed.last_prompt.strip()
            assert json.dumps(words, ensure_ascii=False)[1:-1] in raw.decode()
    store.close()


def test_the_codecs_are_not_imported_at_start_up():
    code = "import sys, wireprune.proxy.addon; print([name for name in sys.modules if 'wireprune.translation' in name])"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.strip() == b"[]"
