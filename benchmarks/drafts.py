"""Time the BabyAI starter's thoughts with drafts and without.

The episodes are played once. Each thought is then written again, in order, with its prompt already read, and with
drafts that start from nothing as a run's do. Drafts that never hit are had by sampling at a very high temperature.
"""

import random
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from dataclasses import replace
from statistics import mean

from benchmarks.support.command import common_flags, launch, positive
from benchmarks.support.figures import at_most, clock, show
from benchmarks.support.ours import load_ours, new_actor, play, run_settings
from engine.core.events import Driver
from engine.core.prompt import Prompt
from engine.core.records import Step, Usage
from engine.models.drafts import Drafter
from engine.models.generation import Sampler
from envs.errors import RunError

_HOT, _HOT_TOKENS, _LIMIT = 50.0, 12, 48


def flags() -> ArgumentParser:
    parser = common_flags(__doc__)
    parser.add_argument("--episodes", type=positive, default=8, help="go-to tasks to play")
    parser.add_argument("--every", type=positive, default=2, help="the slower ways are timed on one step in so many")
    return parser


async def measure(options: Namespace) -> None:
    model, flags = load_ours(options), {"adapter": "starter", "critic": "expert", "gate": "never", "sft_every": 0}
    settings = run_settings(options, **flags, task_type="goto", episodes=options.episodes, max_steps=12, batch=1)
    played = await play(options, settings, Driver(), model)
    ways = {"drafts": Drafter(), "none": None, "hot, drafts": Drafter(), "hot, none": None}
    seconds: dict[str, float] = defaultdict(float)
    usage: dict[str, list[Usage]] = defaultdict(list)
    thoughts: list[tuple[Prompt, str | None]] = []
    for episode in played.episodes:
        actor = new_actor(model)
        for step in episode.steps:
            assert step.prompt is not None
            prompt = Prompt(step.prompt.fragments[:-1])
            await actor.call(Step(0, step.observation)).generate(prompt, 1)
            for name, drafter in list(ways.items())[: 1 if len(thoughts) % options.every else None]:
                timed, started = Step(0, step.observation), clock()
                call = replace(actor, drafter=drafter).call(timed)
                if name.startswith("hot"):
                    await call.generate(prompt, _HOT_TOKENS, sampler=Sampler(random.Random(len(thoughts)), _HOT))
                elif (await call.generate(prompt, _LIMIT)).text != step.thought:
                    raise RunError(f"A thought came out differently with {name}.")
                seconds[name] += clock() - started
                usage[name] += timed.usage
            thoughts.append((prompt, step.thought))

    tokens = {name: sum(call.generated_tokens for call in calls) for name, calls in usage.items()}
    rates, context = (
        {name: tokens[name] / seconds[name] for name in ways},
        round(mean(len(one.tokens) for one, _ in thoughts)),
    )
    print(f"{len(thoughts)} thoughts of {tokens['drafts']} tokens, after a mean of {context} tokens of context")
    for name, label in {"drafts": "with drafts", "hot, drafts": "with drafts that never hit"}.items():
        show(f"{label}: tokens a pass", tokens[name] / sum(call.generation_passes for call in usage[name]))
    show("time with drafts that never hit, over without", rates["hot, none"] / rates["hot, drafts"], "x", at_most(1.05))
    show("without drafts", rates["none"], "tokens/s")
    show("with drafts", rates["drafts"], "tokens/s")


if __name__ == "__main__":
    launch(measure, flags())
