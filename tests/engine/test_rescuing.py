"""`eval --rescue`, in a corridor where one changed jump saves every loss."""

import pytest

from engine.config.options import build_settings
from engine.store import Store
from envs.errors import BadInputError

from commands import sag
from helpers import result_of, run_with
from planted import jump_of, trap_of

pytestmark = pytest.mark.slow
CORRIDOR = {"env": "planted:Corridor", "task": list("012345"), "episodes": 6, "think": False, "gate": "never"}
RESCUING = CORRIDOR | {"sft_every": 2, "sft_steps": 1, "rescue": 6}


async def test_a_rescue_is_trained_on_and_paid_for_but_its_episode_stays_lost(store, tiny):
    episodes, _ = await run_with(store, model=tiny(), **RESCUING)
    lost = {episode.number: int(episode.task.id) for episode in episodes if episode.ending == "failure"}
    assert lost
    found = {number: (rescue.step, rescue.action) for number, rescue in store.rescues(1).items()}
    assert found == {number: (trap_of(task), jump_of(task)) for number, task in lost.items()}
    assert [(update.after_episode, update.episodes) for update in store.updates(1)] == [(1, 2), (3, 4), (5, 6)]
    assert "expert" not in {rollout.source for rollout in store.rollouts(1)}
    own, searched = sum(step.tokens for one in episodes for step in one.steps), store.rollouts(1)
    assert sum(one.tokens for one in store.episodes(1)) == own + sum(rollout.tokens for rollout in searched) > own


async def test_the_batch_changes_nothing(store, tiny):
    alone, together = [(await run_with(store, model=tiny(), batch=size, **RESCUING))[0] for size in (1, 8)]
    assert result_of(alone) == result_of(together)
    assert store.adapter(1, 3).weights == store.adapter(2, 3).weights


@pytest.mark.parametrize("phase", ["add_rollout", "add_update"])
def test_a_stop_in_any_phase_goes_on_to_the_same_adapter(store, tiny, monkeypatch, phase):
    line = "eval --env planted:Corridor --episodes 6 --no-think --demos 0 --gate never --sft-every 2 --sft-steps 1"
    sag(f"{line} --rescue 6 --model", tiny())
    write = getattr(Store, phase)

    def stop(*arguments, **keywords):
        if phase == "add_rollout":
            write(*arguments, **keywords)
        raise KeyboardInterrupt

    with monkeypatch.context() as patched:
        patched.setattr(Store, phase, stop)
        sag(f"{line} --rescue 6 --model", tiny(), status=130)
    sag("eval --resume 2")
    assert store.adapter(1, 3).weights == store.adapter(2, 3).weights
    assert [one.tokens for one in store.episodes(1)] == [one.tokens for one in store.episodes(2)]


def test_a_run_that_trains_nothing_is_refused():
    with pytest.raises(BadInputError, match="--sft-every"):
        build_settings({"rescue": 4, "sft_every": 0})
