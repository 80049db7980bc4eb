"""Which loss learns most from a run's rescues? Each trains the run's adapter on the same episodes, in the same order.

sft            every action of the wins and of the rescued episodes
cross-entropy  that, and at each corrected step the cross-entropy over its candidates
preference     that, and at each corrected step DPO's loss on the rescue's action against the actor's

Each adapter is written to OUTPUT/LOSS, for `sag-tui eval --adapter`.
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from benchmarks.support.command import common_flags, existing_file, launch
from engine.agent.agent import load_agent
from engine.core.records import Episode, Step
from engine.core.seeding import seeded
from engine.core.segments import Pack, Segment
from engine.models.chat import ChatFormat
from engine.store import Store
from engine.store.adapters import write_folder
from engine.teaching.offline import schedule
from engine.teaching.options import build_lesson
from engine.teaching.sources import stored_examples
from engine.training.buffer import segments_of
from engine.training.trainer import Trainer

# A corrected step's own term counts as this many plain steps.
WEIGHT = 4.0
BETA = 0.5


def cross_entropy(now: Tensor, before: Tensor) -> Tensor:
    return -now.log_softmax(0)[0]


def preference(now: Tensor, before: Tensor) -> Tensor:
    gain = now - before
    return -logsigmoid(BETA * (gain[0] - gain[1])) / BETA


# Each takes the candidates' log-probabilities, now and as the run scored them: the winner's first, then the loser's.
LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor] | None] = {
    "sft": None,
    "cross-entropy": cross_entropy,
    "preference": preference,
}


@dataclass(frozen=True)
class Example(Pack):
    """An episode's segments, and after them one for each candidate of its corrected step."""

    before: tuple[float, ...] = ()

    @property
    def own(self) -> Sequence[Segment]:
        return self.segments[: len(self.segments) - len(self.before)]


def example_of(episode: Episode, chat: ChatFormat, *, with_candidates: bool) -> Example:
    segments, ranked = segments_of(episode, chat, with_thoughts=False), []
    if with_candidates and (step := next((step for step in episode.steps if step.is_corrected), None)):
        ranked = sorted(step.scores, key=lambda action: (action.text != step.action, -action.score))
        segments += [_alone(episode, replace(step, action=action.text), chat) for action in ranked]
    return Example(segments, Pack.of(segments, nested=True).shared, tuple(action.logprob for action in ranked))


def _alone(episode: Episode, step: Step, chat: ChatFormat) -> Segment:
    return segments_of(replace(episode, steps=[step]), chat, with_thoughts=False)[0]


def loss_of(name: str, logprobs: Tensor, pack: Example, batch: Sequence[Example]) -> Tensor:
    sums = torch.stack([part.sum() for part in logprobs.split([len(one.targets) for one in pack.segments])])
    loss, contrast = -sums[: len(pack.own)].sum(), LOSSES[name]
    if contrast and pack.before:
        loss += WEIGHT * contrast(sums[len(pack.own) :], sums.new_tensor(pack.before))
    return loss / sum(len(segment.targets) for one in batch for segment in one.own)


def flags() -> ArgumentParser:
    flags = common_flags(__doc__, model=None)
    flags.add_argument("database", type=existing_file)
    flags.add_argument("run", help="one that `why` has searched")
    flags.add_argument("output", type=Path)
    flags.add_argument("--losses", nargs="+", choices=LOSSES, default=list(LOSSES))
    flags.add_argument("--quantize", default=None, help="as for teach")
    return flags


async def measure(options: Namespace) -> None:
    given = {"source": options.run, "device": options.device, "dtype": options.dtype, "quantize": options.quantize}
    agent = load_agent(build_lesson(given, options.database)[1])
    model, settings = agent.actor, agent.settings
    assert model is not None and settings.learning_rate is not None
    with closing(Store(options.database, create=False)) as store:
        run = store.run(options.run)
        episodes, account = stored_examples(store, [run], with_corrections=True)
        start = store.adapter(run.id, store.latest_version(run.id))
    print(account["used"])
    episodes = [episode for episode in episodes if episode.ending == "success"]
    episodes = seeded(settings.seed, "teach").sample(episodes, len(episodes))
    for name in options.losses:
        plan: list[list[Example]] = [[]]
        for episode in episodes:
            if sum(segment.pairs for one in plan[-1] for segment in one.own) >= settings.sft_pairs:
                plan.append([])
            plan[-1].append(example_of(episode, model.chat, with_candidates=LOSSES[name] is not None))
        trainer = await model.scheduler.work(Trainer, model, settings, start, 0)
        for number, batch in enumerate(plan):
            rate = settings.learning_rate * schedule(number, len(plan))
            await trainer.learn(batch, rate, lambda *given, name=name: loss_of(name, *given))
        write_folder(replace(await model.scheduler.work(trainer.save), optimiser=None), options.output / name)
        print(f"{name}: {len(plan)} optimiser steps, {trainer.training_tokens:,} tokens")


if __name__ == "__main__":
    launch(measure, flags())
