"""Planning and rendering leave what they are given as it was."""

import pickle

import pytest

from tests.rig import Wire
from tests.rig.cast import EARLIER, in_every_dialect
from tests.simulated import Agent, Habits
from wireprune.pruning import guessing, preparing


@pytest.mark.parametrize(("caller", "step"), [(guessing, "plan"), (preparing, "render")], ids=["plan", "render"])
@in_every_dialect()
def test_a_step_changes_nothing_that_it_is_given(target, caller, step, provider, monkeypatch):
    real, kept = getattr(caller, step), []

    def watched(*arguments):
        before = pickle.dumps(arguments)
        result = real(*arguments)
        kept.append(pickle.dumps(arguments) == before)
        return result

    monkeypatch.setattr(caller, step, watched)
    agent = Agent(Wire(provider).send, Habits(cache_markers=True))
    for author in (EARLIER, target, EARLIER, target):
        assert agent.run(author, "Go on.")[-1].ok

    assert kept == [True] * 12
