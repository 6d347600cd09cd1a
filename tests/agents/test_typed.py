"""Each agent's own interface in tmux under `wireprune run`, through what a long day brings."""

from itertools import pairwise
from types import SimpleNamespace

import pytest

from tests.agents.conversation import is_whole, text_of
from tests.agents.interfaces import INTERFACES
from tests.agents.sitting import Sitting
from tests.double import Provider, serve
from tests.rig.watching import has_ended, wait_until


def moves_in(stats):
    return [move for conversation in stats["conversations"] for move in conversation["prefix_moves"]]


@pytest.fixture(scope="module", params=INTERFACES, ids=lambda interface: interface.agent.name)
def day(request, tmp_path_factory):
    interface = request.param
    a, b = interface.agent.models
    with serve(Provider()) as server:
        sitting = Sitting(interface, server, tmp_path_factory.mktemp(interface.agent.name))
        day = SimpleNamespace(sitting=sitting, a=a.rpartition("/")[2], b=b.rpartition("/")[2])
        try:
            sitting.start()
            day.first = sitting.ask()
            sitting.switch(b)
            day.away = sitting.ask()
            sitting.switch(a)
            day.back = sitting.ask()
            day.stats_after_switches = sitting.stats()

            (proxy,) = sitting.proxies()
            proxy.kill()
            wait_until(lambda: has_ended(proxy))
            day.after_kill = sitting.ask()
            day.stats_after_kill = sitting.stats()

            sitting.interrupt_a_reply()
            day.after_interrupt = sitting.ask()
            day.refusals_before_compaction = sitting.provider.refusals
            sitting.compact()
            day.after_compaction = sitting.ask()
            day.last_screen = sitting.quit()
            day.proxies_left = sitting.proxies()
        finally:
            sitting.close()
    return day


def test_a_typed_switch_and_the_way_back_are_pruned(day):
    legs = (day.first, day.away, day.back)
    assert [{request.model for request in leg.requests} for leg in legs] == [{day.a}, {day.b}, {day.a}]
    assert [len(leg.requests[0].calls) for leg in legs] == [0, 0, 1]
    assert "[end of result]" in text_of(day.away.requests[0])
    assert day.back.requests[0].usage.cache_read >= day.first.requests[-1].usage.prompt


def test_no_foreign_call_goes_upstream_all_day(day):
    assert [call for request in day.sitting.provider.ledger for call in request.foreign_calls] == []


def test_a_killed_proxy_costs_neither_the_prompt_nor_the_cache(day):
    assert day.after_kill.statuses == [200, 200]
    assert day.after_kill.requests[0].usage.cache_read >= day.back.requests[-1].usage.prompt
    assert "the proxy died once (killed by SIGKILL), and it was restarted" in day.last_screen


def test_an_interrupt_leaves_the_history_before_it_alone(day):
    assert day.refusals_before_compaction == []
    assert day.after_interrupt.requests[0].usage.cache_read >= day.after_kill.requests[-1].usage.prompt


def test_work_goes_on_after_a_compaction(day):
    assert day.after_compaction.statuses == [200, 200]
    assert day.after_compaction.requests[0].usage.prompt < day.after_interrupt.requests[-1].usage.prompt
    assert is_whole(day.after_compaction.listings[0], text_of(day.after_compaction.requests[-1]))
    # Claude Code and pi keep a last turn whose thinking is bound to the history that is gone. That takes one rescue.
    assert [refusal.rule for refusal in day.sitting.provider.refusals] in ([], ["A20"])


def test_stats_shows_no_move_until_the_agent_edits_its_history(day):
    assert day.stats_after_switches["totals"]["switches"] == 2
    assert moves_in(day.stats_after_kill) == []


def test_stats_shows_no_more_moves_than_the_cache_saw(day):
    to_a = [request.usage for request in day.sitting.requests if request.model == day.a]
    seen_by_cache = sum(later.cache_read < earlier.prompt for earlier, later in pairwise(to_a))
    assert len(moves_in(day.sitting.stats())) <= seen_by_cache


def test_it_sums_up_and_leaves_no_proxy(day):
    assert "switches: 2" in day.last_screen
    assert day.proxies_left == []
