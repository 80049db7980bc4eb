"""How well the gate's score picks out a run's wrong tool calls, beside the top call's own log-probability.

A call is wrong if it is not the expert's. Give a run with no critic.
"""

from argparse import ArgumentParser
from collections.abc import Callable
from contextlib import closing

from benchmarks.support.command import existing_file
from benchmarks.support.figures import show
from engine.analysis.statistics import auroc
from engine.core.records import Step, top_action
from engine.store import Store

SIGNALS: dict[str, Callable[[Step], float]] = {
    "the gate's score": lambda step: step.gate.score if step.gate else 0,
    "the call's log-probability": lambda step: -top_action(step.scores).logprob,
    "its least likely token's": lambda step: -min(top_action(step.scores).token_logprobs),
}


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("db", type=existing_file, help="the database")
    parser.add_argument("run", help="the run")
    options = parser.parse_args()
    with closing(Store(options.db, create=False)) as store:
        run = store.run(options.run).id
        episodes = [store.episode(run, one.number) for one in store.episodes(run)]
    steps = [step for episode in episodes for step in episode.steps if step.expert_action]
    for title, chosen in {"All steps": steps, "After the first": [step for step in steps if step.number]}.items():
        wrong = [step.actor_action != step.expert_action for step in chosen]
        print(f"{title}: {sum(wrong)} of {len(chosen)} calls are wrong")
        for name, signal in SIGNALS.items():
            if (area := auroc(list(map(signal, chosen)), wrong)) is not None:
                show(f"  AUROC of {name}", area)


if __name__ == "__main__":
    main()
