"""Sweep files for tests, and what came of them."""

from contextlib import closing

from engine.store import Store

from helpers import result_of

# With the expert asked at every step, even a random model succeeds, and so has something to learn from.
LEARNING = """
episodes = 2
task_type = "goto"
demos = 0
think = false
device = "cpu"
sft_steps = 1
sft_pairs = 1
learning_rate = 0.05
max_steps = 8
"""
TAUGHT_THEN_TESTED = """
[[arm]]
name = "taught"
gate = "always"
critic = "expert"
sft_every = 1

[[arm]]
name = "tested"
adapter = "taught"
gate = "never"
sft_every = 0
max_steps = 2
"""


def sweep_file(folder, text, name="s"):
    path = folder / f"{name}.toml"
    path.write_text(text)
    return path


def episodes_of(store, run):
    return [store.episode(run.id, summary.number) for summary in store.episodes(run.id)]


def results(db):
    with closing(Store(db, create=False)) as store:
        return {run.name: (run.status, result_of(episodes_of(store, run))) for run in store.runs()}


def first_scores(store, name):
    return [action.logprob for action in store.episode(store.run(name).id, 0).steps[0].scores]
