"""Several attempts inside one request, over HTTP/1.1 and HTTP/2 on each side, TLS and a company proxy.

This is the behaviour that rests on mitmproxy's private API. test_contract.py checks that API's shape.
"""

import threading
import zlib
from contextlib import ExitStack
from functools import cache

import pytest
from mitmproxy import io

from tests.double import Answer, Say
from tests.proxy import ways
from tests.proxy.ways import SPARE_KEY, SPARE_MODEL, Caller, Way, assert_answered, assert_one_whole_reply, read_until
from tests.rig.lines import Cut
from tests.rig.watching import wait_until

pytestmark = pytest.mark.mitmproxy_contract


def only(*chosen):
    return pytest.mark.parametrize("way", chosen, ids=str)


every_way = only(*ways.WAYS)
over_http2 = only(*(way for way in ways.WAYS if way.client == "2"))
both_versions = only(Way("direct", "1.1", "1.1"), Way("direct", "2", "2"))


@pytest.fixture(scope="module")
def proxies(server, tmp_path_factory):
    with ExitStack() as stack:
        yield cache(lambda kind: stack.enter_context(ways.start(kind, server, tmp_path_factory.mktemp(kind))))


@pytest.fixture
def caller(way, proxies, server, provider):
    server.http2, server.failing_handshakes = way.upstream == "2", 0
    for record in (server.http_versions, server.abandoned, server.connect_targets, server.proxy_logins):
        record.clear()
    proxy = proxies(way.kind)
    earlier = len(proxy.output)
    with Caller(way, proxy) as caller:
        yield caller
    assert set(server.http_versions) == {way.upstream}
    assert not any(words in proxy.output[earlier:] for words in ("internal", "Traceback", "crashed")), proxy.output


def statuses(provider):
    return [entry.status for entry in provider.ledger]


def models(provider):
    return [entry.model for entry in provider.ledger]


def held_after_its_first_words(provider):
    gate = threading.Event()
    provider.say("Streamed in halves.", gate=gate, gate_after=4)
    return gate


def assert_streams(reply, gate):
    assert reply.head()[0] == 200
    start = read_until(reply, b"text_delta")
    gate.set()
    assert_one_whole_reply(start + reply.rest())


def wait_for(condition):
    wait_until(condition, every=0.005)


@every_way
def test_a_repaired_request_streams(caller, provider):
    gate = held_after_its_first_words(provider)

    assert_streams(caller.ask(caller.target(), stuck=True), gate)
    assert statuses(provider) == [400, 200]


@every_way
def test_a_fallback_streams_from_another_host_with_its_own_key(way, caller, provider, server):
    asked, gate = caller.target("falls"), held_after_its_first_words(provider)
    provider.outage("overload", model=asked.model)

    assert_streams(caller.ask(asked), gate)
    assert_answered(caller.ask(caller.target()))

    own, spare = provider.ledger[0].host, caller.proxy.spare_host
    assert [(entry.host, entry.status, entry.keys) for entry in provider.ledger] == [
        (own, 529, {"dummy-key"}),
        (spare, 200, {SPARE_KEY}),
        (own, 200, {"dummy-key"}),
    ]
    assert own != spare
    if way.kind == "company":
        assert set(server.connect_targets) == {f"{own}:443", f"{spare}:{server.port}"}
        assert set(server.proxy_logins) == {ways.COMPANY_LOGIN}
        assert not provider.hosts_that_saw(ways.COMPANY_LOGIN)


@every_way
@pytest.mark.parametrize("compression", [None, "gzip"])
def test_an_error_in_a_stream_before_content_is_never_seen(compression, caller, provider):
    asked, provider.compress = caller.target("falls"), compression
    provider.outage("overload", model=asked.model, in_stream=True, after_events=1)

    status, headers, body = (*(reply := caller.ask(asked)).head(), reply.rest())

    assert status == 200
    assert_one_whole_reply(zlib.decompress(body, 31) if "content-encoding" in headers else body)
    assert models(provider) == [asked.model, SPARE_MODEL]


@both_versions
def test_an_error_after_content_reaches_the_agent_and_starts_no_attempt(caller, provider):
    asked, gate = caller.target("falls"), threading.Event()
    provider.outage("overload", model=asked.model, in_stream=True, after_events=4, gate=gate)

    reply = caller.ask(asked)
    reply.head()
    read_until(reply, b"text_delta")
    gate.set()

    assert b"overloaded_error" in reply.rest()
    assert models(provider) == [asked.model]


@every_way
def test_a_connection_lost_after_content_breaks_the_reply_off(caller, provider):
    asked = caller.target("falls")
    provider.say("Many words. " * 400, cut_after=4000)

    reply = caller.ask(asked)

    assert reply.head()[0] == 200
    with pytest.raises(Cut):
        reply.rest()
    assert models(provider) == [asked.model]


@every_way
def test_with_no_fallback_an_outage_is_relayed_as_it_came(caller, provider):
    provider.fail(429, b'{"error":  "slow down"}', {"retry-after": "7"})

    reply = caller.ask(caller.target())

    status, headers = reply.head()
    assert (status, headers["retry-after"], reply.rest()) == (429, "7", b'{"error":  "slow down"}')
    assert_answered(caller.ask(caller.target()))
    assert statuses(provider) == [429, 200]


@every_way
def test_a_target_that_refuses_the_connection_is_passed_over(way, caller, provider):
    asked = caller.target(f"closed-{way}")
    provider.outage("overload", model=asked.model)

    assert_answered(caller.ask(asked))
    assert models(provider) == [asked.model, SPARE_MODEL]


@every_way
def test_a_failed_connection_is_not_remembered_against_its_host(way, caller, provider, server):
    """By itself, mitmproxy would give a later attempt the same error without connecting."""
    asked = caller.target(f"flaky-{way}")

    def break_the_next_handshake(_):
        server.failing_handshakes = 1
        return True

    provider.outage("overload", model=asked.model, when=break_the_next_handshake)

    assert_answered(caller.ask(asked))
    assert server.failing_handshakes == 0
    assert models(provider) == [asked.model, f"{SPARE_MODEL}-flaky-{way}"]


@over_http2
def test_a_failed_connection_is_not_remembered_by_the_next_request(caller, server):
    server.failing_handshakes = 99
    assert caller.ask(caller.target()).head()[0] == 502

    server.failing_handshakes = 0
    assert_answered(caller.ask(caller.target()))


@every_way
def test_a_target_that_hangs_up_unanswered_is_tried_again(way, caller, provider):
    asked = caller.target(f"flaky-{way}")
    provider.outage("overload", model=asked.model)
    provider.hang_up()

    assert_answered(caller.ask(asked))
    assert statuses(provider) == [529, None, 200]
    assert provider.ledger[1].raw == provider.ledger[2].raw


@every_way
@pytest.mark.parametrize("moment", ["before headers", "before content", "in a second attempt", "after content"])
def test_hanging_up_cancels_the_attempt_and_starts_no_other(moment, way, caller, provider, server):
    asked, gate, second = caller.target("falls"), threading.Event(), moment == "in a second attempt"
    if moment == "before headers":
        provider.hang_up(gate)
    else:
        provider.say("Never read.", gate=gate, gate_after=4 if moment == "after content" else 1)
    reply = caller.ask(asked, stuck=second)
    wait_for(lambda: len(provider.ledger) == 1 + second)
    if moment == "after content":
        reply.head()
        read_until(reply, b"text_delta")

    reply.hang_up()

    wait_for(lambda: server.abandoned)
    if way.client == "1.1":
        caller.reconnect()
    assert_answered(caller.ask(asked))  # The model is not blamed, so it is asked again.
    assert models(provider) == [asked.model] * (2 + second)


@over_http2
def test_parallel_requests_on_one_connection_keep_their_own_attempts(caller, provider):
    """No reply can end before every request has reached its last attempt.

    For one client connection, mitmproxy opens at most five to a host or company proxy, so five is all that can run.
    """
    gate, asked = threading.Event(), [caller.target(ending) for ending in ("alone", *["falls", "stuck"] * 2)]
    provider.outage("overload", model="*-falls", in_stream=True, after_events=1)
    provider.script = lambda seen: Say(f"{seen.model}|" * 2, gate=gate)

    replies = [caller.ask(target, stuck=target.model.endswith("stuck")) for target in asked]
    wait_for(lambda: len(provider.ledger) >= 9)
    gate.set()

    for target, reply in zip(asked, replies, strict=True):
        author = SPARE_MODEL if target.model.endswith("falls") else target.model
        assert assert_answered(reply).count(f'"{author}|"'.encode()) == 2
    assert len(provider.ledger) == 9


@every_way
def test_a_request_has_at_most_twelve_attempts(way, caller, provider):
    provider.outage("overload")

    reply = caller.ask(caller.target(f"many-{way}"))

    assert reply.head()[0] == 529
    assert b"Overloaded" in reply.rest()
    assert len(provider.ledger) == 12


@both_versions
@pytest.mark.parametrize("compressed", [False, True])
def test_an_endless_error_is_read_no_further_than_a_megabyte(compressed, caller, provider, server):
    """The fallback answers although the error's end never comes."""
    asked, start = caller.target("falls"), b'{"error": {"message": "' + b"x" * (1 << 20)
    packer = zlib.compressobj(wbits=31)
    chunk = packer.compress(start) + packer.flush(zlib.Z_SYNC_FLUSH) if compressed else start
    headers = {"content-encoding": "gzip"} if compressed else {}
    provider.answer(Answer(529, headers, [chunk, b"never sent"], streamed=True, gate=threading.Event()))

    assert_answered(caller.ask(asked))
    wait_for(lambda: server.abandoned)


@both_versions
@pytest.mark.parametrize("compressed", [False, True])
def test_a_huge_error_with_no_other_attempt_reaches_the_agent_whole(compressed, caller, provider):
    error = b'{"error": {"message": "' + b"x" * (3 << 20) + b'"}}'
    sent = zlib.compress(error, wbits=31) if compressed else error
    provider.answer(Answer(500, {"content-encoding": "gzip"} if compressed else {}, [sent]))

    reply = caller.ask(caller.target())

    assert reply.head()[0] == 500
    assert reply.rest() == sent


@both_versions
def test_a_reply_that_is_not_streamed_falls_back_too(caller, provider):
    asked = caller.target("falls")
    provider.outage("overload", model=asked.model)
    provider.say("In one piece.")

    reply = caller.ask(asked, stream=False)

    status, headers = reply.head()
    body = reply.rest()
    assert (status, int(headers["content-length"])) == (200, len(body))
    assert b"In one piece." in body


def test_a_saved_flow_has_the_last_request_the_clients_reply_and_no_targets_key(provider, server, tmp_path):
    saved, server.http2 = tmp_path / "saved.flows", False
    arguments = ("-w", saved, "--set", "store_streamed_bodies=true")
    provider.outage("overload", model="*-falls")
    with (
        ways.start("direct", server, tmp_path, *arguments) as proxy,
        Caller(Way("direct", "2", "1.1"), proxy) as caller,
    ):
        repaired = assert_answered(caller.ask(caller.target(), stuck=True))
        shifted = assert_answered(caller.ask(caller.target("falls")))
        provider.hang_up(threading.Event())
        reply = caller.ask(caller.target("falls"))
        wait_for(lambda: len(provider.ledger) == 6)
        reply.hang_up()
        provider.hang_up(threading.Event())
        caller.ask(caller.target("falls"))  # The proxy stops in the middle of this one.
        wait_for(lambda: len(provider.ledger) == 8)
        proxy.stop()

    with saved.open("rb") as file:
        flows = list(io.FlowReader(file).stream())
    assert [flow.request.raw_content for flow in flows] == [entry.raw for entry in provider.ledger[1::2]]
    assert [(flow.response.status_code, flow.response.content) for flow in flows[:2]] == [
        (200, repaired),
        (200, shifted),
    ]
    assert flows[2].error
    assert SPARE_KEY.encode() not in saved.read_bytes()
    assert SPARE_KEY not in proxy.output
