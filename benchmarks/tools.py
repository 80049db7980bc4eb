"""What a distribution over tool calls costs, beside writing one greedy call.

The model is led along the ground truth of BFCL's trading tasks, which offer 20 tools and `reply`. Both sides read the
step's new observation, and the greedy one then writes as many tokens as the top call has. The figures come for all
steps, and then for those with at least four candidates.
"""

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from statistics import mean

from benchmarks.support.command import common_flags, launch, positive
from benchmarks.support.figures import at_most, clock, show
from benchmarks.support.ours import load_ours, new_actor, run_settings
from engine.agent.actor import build_prompt
from engine.agent.context import EpisodeModels, StepContext
from engine.core.events import Driver
from engine.core.records import Episode, Step, top_action
from engine.models.drafts import Drafter
from envs.bfcl.data import entries
from envs.protocol import Task
from envs.registry import make_environment


def flags() -> ArgumentParser:
    parser = common_flags(__doc__)
    parser.add_argument("--episodes", type=positive, default=3, help="tasks to walk through")
    return parser


async def measure(options: Namespace) -> None:
    model, world = load_ours(options), make_environment("bfcl")
    settings, ours, greedy = run_settings(options, env="bfcl", think=False), Drafter(), Drafter()
    steps: list[tuple[int, dict[str, float]]] = []
    for entry in [one for one in entries().values() if one.classes == ["TradingBot"]][: options.episodes]:
        seen = world.reset(entry.id)
        episode, actor = Episode(0, 0, Task(entry.id, ""), seen.goal), new_actor(model)
        while advice := world.advice():
            step = Step(len(episode.steps), seen, action=advice.action)
            context = StepContext(settings, world.briefing(), episode, step, EpisodeModels(actor), Driver(), None)
            step.prompt, started = build_prompt(context), clock()
            await actor.call(step).generate(step.prompt, 1)
            # The first prompt holds the tools, which a run reads once for all its episodes.
            seconds = {"reading": (clock() - started) * bool(episode.steps)}
            started = clock()
            call = replace(actor, drafter=ours).call(step)
            proposal = await call.propose_calls(step.prompt, seen.tools, (), settings.queries)
            seconds["distribution"] = clock() - started
            steps.append((len(proposal), seconds))
            for way, session in {"no drafts": actor, "drafts": replace(actor, drafter=greedy)}.items():
                started, length = clock(), len(top_action(proposal).token_ids)
                written = await session.call(step).generate(step.prompt, length, stop="")
                seconds[way] = (clock() - started) * length / min(length, len(written.tokens) + 1)
            episode.steps.append(step)
            seen = world.step(advice.action)
    report(steps)
    report([step for step in steps if step[0] >= settings.queries] or steps)


def report(steps: list[tuple[int, dict[str, float]]]) -> None:
    print(f"{len(steps)} steps, with a mean of {mean(candidates for candidates, _ in steps):.1f} candidates")
    seconds = {name: mean(spent[name] for _, spent in steps) for name in steps[0][1]}
    for name, spent in seconds.items():
        show(f"{name}, a step", spent, "s")
    for way in ("no drafts", "drafts"):
        ratio = (seconds["reading"] + seconds["distribution"]) / (seconds["reading"] + seconds[way])
        show(f"a step, over one greedy call with {way}", ratio, "x", at_most(2))


if __name__ == "__main__":
    launch(measure, flags())
