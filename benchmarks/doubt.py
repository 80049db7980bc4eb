"""Whether the gate sees an untaught actor's doubt, for each way of fitting thoughts into a step.

The actor is led along the expert's play on training tasks, so that every way meets the same states.

chosen  the default: a thought only where the actor chooses to have one
always  --always-think. It also gives `before`: the same steps, with the gate reading scores from before the thought
stock   --always-think, told and shown to take stock and name no action
none    --no-think
"""

import json
import re
from argparse import ArgumentParser, Namespace
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import mean
from typing import Any

from benchmarks.support.command import common_flags, launch, positive
from benchmarks.support.figures import show
from engine.agent.actor import build_prompt, propose, with_thought
from engine.agent.agent import Agent, LoadedModels, load_agent
from engine.agent.briefing import as_set
from engine.agent.context import StepContext
from engine.analysis.statistics import auroc
from engine.config.environment import choose_tasks, open_environment
from engine.config.options import build_settings
from engine.core.events import Driver
from engine.core.gate import Gate, normalised_entropy, top_two_margin
from engine.core.prompt import ACTION_CUE, Prompt
from engine.core.records import Episode, ScoredAction, Step
from engine.core.settings import Settings
from envs.protocol import Advice, Briefing, Demonstration, Environment, Observation, Task

WAYS: dict[str, dict[str, Any]] = {
    "chosen": {},
    "always": {"always_think": True},
    "stock": {"always_think": True},
    "none": {"think": False},
}
TAKE_STOCK = "Your reasoning only takes stock of what is known so far. It never says what you will do."


@dataclass(frozen=True)
class Walk:
    """The expert's play of one task."""

    task: Task
    briefing: Briefing
    states: list[tuple[Observation, Advice]]


@dataclass(frozen=True)
class Reading:
    way: str
    task: str
    step: int
    thought: str | None
    top: str
    expert: str
    score: float
    opens: bool
    is_guess: bool
    is_right: bool
    """It is the expert's action or, on one of ALFWorld's guesses, a visit to any place that is new."""


def flags() -> ArgumentParser:
    parser = common_flags(__doc__)
    parser.add_argument("--quantize", help="as for eval")
    parser.add_argument("--env", default="babyai", help="as for eval")
    parser.add_argument("--data", help="as for eval")
    parser.add_argument("--split", default="train", help="as for eval")
    parser.add_argument("--task-type", help="as for eval")
    parser.add_argument("--states", type=positive, default=30, help="at least so many")
    parser.add_argument("--max-steps", type=positive, default=10, help="the most states of one task")
    parser.add_argument("--ways", nargs="+", choices=list(WAYS), default=list(WAYS), help="which to try")
    parser.add_argument("--output", type=Path, help="a JSON Lines file to which every reading is added")
    return parser


async def measure(options: Namespace, loaded: LoadedModels | None = None) -> None:
    names = "model", "device", "dtype", "quantize", "env", "data", "split", "task_type", "max_steps"
    given = {name: getattr(options, name) for name in names}
    settings, loaded = build_settings(given), {} if loaded is None else loaded
    with closing(open_environment(settings)) as environment:
        walks = expert_walks(environment, settings, options.states)
    for way in options.ways:
        agent = load_agent(build_settings(given | WAYS[way]), loaded=loaded)
        readings = [reading for walk in walks for reading in await follow(walk, agent, way)]
        for name in dict.fromkeys(reading.way for reading in readings):
            summarise(name, [reading for reading in readings if reading.way == name])
        if options.output:
            with options.output.open("a", encoding="utf-8") as lines:
                lines.writelines(json.dumps(asdict(reading)) + "\n" for reading in readings)


def expert_walks(environment: Environment, settings: Settings, wanted: int) -> list[Walk]:
    walks: list[Walk] = []
    for task in choose_tasks(settings, environment):
        if sum(len(walk.states) for walk in walks) >= wanted:
            break
        observation = environment.reset(task.id)
        walks.append(walk := Walk(task, environment.briefing(), []))
        while not observation.done and len(walk.states) < settings.max_steps and (advice := environment.advice()):
            walk.states.append((observation, advice))
            observation = environment.step(advice.action)
    return walks


async def follow(walk: Walk, agent: Agent, way: str) -> list[Reading]:
    settings, models, readings = agent.settings, agent.episode_models(), []
    briefing = as_set(taking_stock(walk.briefing) if way == "stock" else walk.briefing, settings)
    episode = Episode(0, 0, walk.task, walk.states[0][0].goal)
    for observation, advice in walk.states:
        step = Step(len(episode.steps), observation)
        context = StepContext(settings, briefing, episode, step, models, Driver(), advice=None)
        before = await without_thought(context) if way == "always" and not observation.blank else None
        await propose(context)
        readings.append(read(way, context, step.scores, advice))
        if way == "always":
            readings.append(read("before", context, before or await without_thought(context), advice))
        # A thought that led elsewhere would teach the actor that actions ignore thoughts. Only examples give a style.
        if step.thought and step.actor_action != advice.action and way != "stock" and briefing.demonstrations:
            assert step.prompt is not None
            thought = None if settings.chooses_to_think and advice.is_guess else advice.reason
            step.prompt = with_thought(context.actor.chat, Prompt(step.prompt.fragments[:-1]), thought)
        step.action = advice.action
        episode.steps.append(step)
    return readings


async def without_thought(context: StepContext) -> list[ScoredAction]:
    prompt = build_prompt(context, cue=ACTION_CUE)
    return await context.actor.call(context.step).score(prompt, context.step.observation.actions)


def taking_stock(briefing: Briefing) -> Briefing:
    """Each thought becomes what ALFWorld's actions so far say of the hands and of the places visited."""

    def retold(shown: Demonstration) -> Demonstration:
        turns, held, visited = [], "nothing", list[str]()
        for turn in shown.turns:
            stock = f"I hold {held}. I have been to {', '.join(dict.fromkeys(visited)) or 'no place yet'}."
            turns.append(replace(turn, thought=stock))
            visited += re.findall("^go to (.+)", turn.action)
            if handled := re.match(r"(take|move|put) (\w+ \d+)", turn.action):
                held = handled[2] if handled[1] == "take" else "nothing"
        return Demonstration(shown.goal, tuple(turns))

    return Briefing(f"{briefing.instruction}\n{TAKE_STOCK}", tuple(map(retold, briefing.demonstrations)))


def read(way: str, context: StepContext, gated: list[ScoredAction], advice: Advice) -> Reading:
    step, settings, scores = context.step, context.settings, [action.score for action in gated]
    gate = Gate(normalised_entropy(scores), top_two_margin(scores), settings.tau, settings.delta)
    top, is_guess = str(step.actor_action), advice.is_guess
    is_new_place = top.startswith("go to ") and all(past.action != top for past in context.history)
    is_right = is_new_place if is_guess and settings.env == "alfworld" else top == advice.action
    place = context.episode.task.id, step.number
    return Reading(way, *place, step.thought, top, advice.action, gate.score, gate.open, is_guess, is_right)


def summarise(way: str, readings: list[Reading]) -> None:
    show(f"{way}: the gate opens, of {len(readings)} states", 100 * mean(one.opens for one in readings), "%")
    show("  the actor thinks", 100 * mean(one.thought is not None for one in readings), "%")
    show("  its top action is right", 100 * mean(one.is_right for one in readings), "%")
    if unthought := [one for one in readings if not one.is_guess and one.thought is None]:
        label = f"  and on the {len(unthought)} forced steps where it has no thought"
        show(label, 100 * mean(one.is_right for one in unthought), "%")
    guesses = [one.is_guess for one in readings]
    if (area := auroc([one.score for one in readings], guesses)) is not None:
        show(f"  AUROC of the gate score, for {sum(guesses)} guesses against forced steps", area)


if __name__ == "__main__":
    launch(measure, flags())
