"""Hold a server's scores against those of the same model here. Start the server first: `gguf` writes its file.

gguf       write --model as a float32 GGUF file, with a starter merged in if --env is given
games      the ALFWorld starter plays unseen games, here and on the server, with exact scores
agreement  how often labels and samples agree with exact scores along the expert's play, with no thoughts or demos
"""

from argparse import ArgumentParser, Namespace
from collections import Counter
from contextlib import aclosing, closing
from dataclasses import replace
from pathlib import Path
from statistics import mean, median

from peft import PeftModel

from benchmarks.support.command import common_flags, launch, positive
from benchmarks.support.figures import at_most, show
from benchmarks.support.gguf_file import write_gguf
from benchmarks.support.ours import play, run_settings
from benchmarks.support.plain import load_plain
from engine.agent.actor import attach_prompts
from engine.agent.agent import Agent, load_agent
from engine.config.environment import choose_tasks, open_environment
from engine.config.options import build_settings
from engine.core.events import Driver
from engine.core.gate import DEFAULT_TAU, Gate, normalised_entropy, top_two_margin
from engine.core.records import Episode, ScoredAction, Step, top_action
from engine.store.adapters import find_adapter, write_folder
from engine.teaching.rollouts import advised_play
from envs.protocol import Briefing


async def gguf(options: Namespace) -> None:
    plain = load_plain(options)
    if options.env:
        write_folder(find_adapter("starter", options.env, None)[1], options.scratch / "adapter")
        plain = PeftModel.from_pretrained(plain, options.scratch / "adapter").merge_and_unload()
    write_gguf(plain, options.output)


async def games(options: Namespace) -> None:
    alike = {"env": "alfworld", "episodes": options.episodes, "max_steps": 20, "gate": "never", "sft_every": 0}
    alike |= {"think": False, "demos": 0}
    ours = await play(options, run_settings(options, **alike, adapter="starter"), Driver())
    served = build_settings(
        alike | {"model": f"api:{options.name}", "api_base": options.api_base, "scores": "exact", "batch": 1}
    )
    theirs = await play(options, served, Driver())
    errors, shares, requests, sizes, same = [], [], [], [], 0
    for here, there in zip(ours.episodes, theirs.episodes, strict=True):
        same += [step.action for step in here.steps] == [step.action for step in there.steps]
        for local, remote in zip(here.steps, there.steps, strict=False):
            pairs = zip(local.scores, remote.scores, strict=True)
            errors += [abs(one.logprob - other.logprob) for one, other in pairs if other.bound is None]
            sizes.append(len({one.token_ids[:end] for one in local.scores for end in range(len(one.token_ids))}))
            requests.append(remote.usage[0].requests)
            shares.append(requests[-1] / sizes[-1])
            if local.action != remote.action:
                print(f"{here.task.id} parts at step {local.number}, margin {local.gate and local.gate.margin:.3f}")
                break
    won = [[episode.number for episode in run.episodes if episode.ending == "success"] for run in (ours, theirs)]
    print(f"Won here: {won[0]}. Won on the server: {won[1]}. {same} of {options.episodes} have the same actions.")
    show(f"largest difference in a log-probability, over {len(shares)} steps", max(errors), target=at_most(0.1))
    print(f"The median step takes {median(requests)} requests, and has a tree of {median(sizes)} nodes")
    show("requests over nodes: the mean", mean(shares))
    show("  the largest", max(shares), target=at_most(0.5))


async def agreement(options: Namespace) -> None:
    alike = {
        "env": options.env or "babyai",
        "task_type": options.task_type,
        "think": False,
        "demos": 0,
        "method": "scored",
    }
    agents = {"exact": load_agent(run_settings(options, **alike))}
    for kind in ("labels", "samples"):
        served = {"model": f"api:{options.name}", "api_base": options.api_base, "scores": kind, "api_timeout": 600}
        agents[kind] = load_agent(build_settings(alike | served))
    expert, counts = Agent(build_settings(alike | {"method": "expert"})), Counter[tuple[str, str]]()
    with closing(open_environment(expert.settings)) as environment:
        async for played in advised_play(expert, environment, choose_tasks(expert.settings, environment), 0):
            assert not isinstance(played, Exception)
            episode = replace(played[0], steps=played[0].steps[: options.steps - counts["exact", "steps"]])
            counts += await _compare(agents, episode, played[2])
            print(f"{counts['exact', 'steps']} steps", flush=True)
            if counts["exact", "steps"] == options.steps:
                break
    for kind, what in sorted(counts):
        show(f"{kind}: {what}", counts[kind, what])


async def _compare(agents: dict[str, Agent], episode: Episode, briefing: Briefing) -> Counter[tuple[str, str]]:
    """Step by step, so that a server's cache serves both kinds."""
    sessions = {kind: session for kind, agent in agents.items() if (session := agent.episode_models().actor)}
    told = {kind: attach_prompts(episode, briefing, agents[kind].settings, sessions[kind]) for kind in agents}
    counts = Counter[tuple[str, str]]()
    async with aclosing(agents["labels"]), aclosing(agents["samples"]):
        for number, step in enumerate(episode.steps):
            found = {}
            for kind, session in sessions.items():
                prompt = told[kind].steps[number].prompt
                assert prompt is not None
                scores = await session.call(Step(0, step.observation)).score(prompt, step.observation.actions)
                action, opens = found[kind] = top_action(scores).text, _opens(scores, agents[kind].settings.delta)
                facts = {
                    "steps": True,
                    "the gate opens": opens,
                    "the top action is the expert's": action == step.action,
                }
                facts |= {
                    "the top action is exact's": action == found["exact"][0],
                    "the gate is exact's": opens == found["exact"][1],
                }
                counts.update({(kind, what): int(holds) for what, holds in facts.items()})
    return counts


def _opens(actions: list[ScoredAction], delta: float) -> bool:
    scores = [action.score for action in actions]
    return Gate(normalised_entropy(scores), top_two_margin(scores), DEFAULT_TAU, delta).open


JOBS = {"gguf": gguf, "games": games, "agreement": agreement}


def flags() -> ArgumentParser:
    parser = common_flags(__doc__)
    parser.add_argument("job", choices=JOBS)
    parser.add_argument("--api-base", default="http://localhost:8080/v1", help="as for eval")
    parser.add_argument("--name", default="served", help="the server's for the model")
    parser.add_argument("--env", help="as for eval")
    parser.add_argument("--task-type", default="goto", help="as for eval")
    parser.add_argument("--output", type=Path, default=Path("served.gguf"), help="the GGUF file")
    parser.add_argument("--episodes", type=positive, default=8, help="games to play")
    parser.add_argument("--steps", type=positive, default=200, help="to compare")
    return parser


async def measure(options: Namespace) -> None:
    await JOBS[options.job](options)


if __name__ == "__main__":
    launch(measure, flags())
