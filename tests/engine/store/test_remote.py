import asyncio

import pytest

from engine.config.options import build_settings
from engine.core.method_table import METHODS
from engine.store.adapters import write_folder
from engine.store.remote import Lease, RemoteStore
from engine.sweep.worker import Job, play_job

from helpers import ALWAYS_RIGHT, QUICK, result_of, run_with
from sweeping import episodes_of

WANDERING = QUICK | {"method": "random", "episodes": 2, "max_steps": 4}


@pytest.mark.slow
def test_a_worker_given_up_for_lost_at_any_call_writes_nothing_more_and_another_finishes_its_run(store):
    def play(name, lost_at=None):
        stored = next((run for run in store.runs() if run.name == name), None)
        lease, calls, changes = Lease(store, name, lambda message: None), [], []

        def send(request):
            if len(calls) == lost_at:
                lease.end()
                changes.append(store.change_counter())
            calls.append(request)
            return lease.answer(request)

        failure = play_job(Job(build_settings(WANDERING | {"name": name}), stored), RemoteStore(send))
        lease.end()
        return failure, len(calls), changes

    failure, calls, _ = play("whole")
    assert failure is None
    for lost_at in range(calls):
        name = f"lost at {lost_at}"
        failure, _, changes = play(name, lost_at)
        assert "given up for lost" in failure
        assert changes == [store.change_counter()]
        assert all(run.status != "running" for run in store.runs())
        assert play(name)[0] is None
        assert result_of(episodes_of(store, store.run(name))) == result_of(episodes_of(store, store.run("whole")))


def test_a_remote_claim_keeps_others_out_until_the_lease_ends(store):
    lease = Lease(store, "a", print)
    assert play_job(Job(build_settings(WANDERING | {"name": "a"}), None), RemoteStore(lease.answer)) is None
    rival = Job(store.run("a").settings, store.run("a"))
    assert "another process" in play_job(rival, RemoteStore(Lease(store, "a", print).answer))
    lease.end()
    store.check_unclaimed(store.run("a"))


def test_only_a_stores_methods_can_be_called():
    with pytest.raises(AttributeError):
        RemoteStore(bytes).no_such_method  # noqa: B018


@pytest.mark.slow
def test_a_worker_needs_neither_the_adapters_folder_nor_the_critics_prompt(store, tiny, tmp_path):
    asyncio.run(run_with(store, model=tiny(), sft_every=1, sft_steps=1, think=False, **ALWAYS_RIGHT))
    disk, unmounted = tmp_path / "disk", tmp_path / "unmounted"
    write_folder(store.last_adapter(1), disk / "adapter")
    (disk / "role.txt").write_text("Be wary.")
    files = {"adapter": disk / "adapter", "critic_prompt": disk / "role.txt"}
    settings = build_settings(QUICK | files | {"name": "a", "gate": "always", "max_steps": 1})
    lease = Lease(store, "a", print)

    def send(request):
        unmounted.rename(disk)
        answer = lease.answer(request)
        disk.rename(unmounted)
        return answer

    disk.rename(unmounted)
    assert play_job(Job(settings, None), RemoteStore(send)) is None
    lease.end()
    assert store.adapter(2, 0) == store.last_adapter(1)
    assert "Be wary." in store.episode(2, 0).steps[0].critique.prompt.text


@pytest.mark.slow
@pytest.mark.parametrize("method", [name for name, method in METHODS.items() if method.uses_model])
def test_every_method_plays_the_same_through_a_remote_store(store, tiny, method):
    asyncio.run(run_with(store, method="expert", split="train", task_type="goto"))
    special = {"experience": "1", "embedder": tiny(), "samples": 2, "rollout_steps": 1, "examples": 1}
    flags = {name: value for name, value in special.items() if name in METHODS[method].options}
    flags |= {"method": method, "model": tiny(), "max_steps": 1}
    here, _ = asyncio.run(run_with(store, **flags))
    lease = Lease(store, "a", print)
    assert play_job(Job(build_settings(QUICK | flags | {"name": "a"}), None), RemoteStore(lease.answer)) is None
    lease.end()
    assert result_of(episodes_of(store, store.run("a"))) == result_of(here)
