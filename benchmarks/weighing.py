"""Which rule should settle a disagreement between the starter actor and its critic? Each plays the same training tasks.

The rules share every step up to where they part, so all of them cost little more than a few runs.

none       no critic
critic     the paper's: its action runs
continue   the same, but it may answer "continue", which keeps the actor's
product    the action with the higher product of the two probabilities
mixture:W  the action with the higher mean probability, the critic's having the weight W

Under the last two, the critic's action runs whenever the actor is about to repeat itself.
"""

import asyncio
from argparse import ArgumentParser, Namespace
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, field, replace

from benchmarks.support.command import common_flags, launch, positive
from engine.agent.actor import propose
from engine.agent.agent import Agent, load_agent
from engine.agent.briefing import as_set
from engine.agent.context import EpisodeModels, StepContext
from engine.agent.critics import consult_critic
from engine.agent.critics.model import ModelCritic
from engine.agent.gating import gate_for
from engine.config.environment import choose_tasks, open_environment
from engine.config.options import build_settings
from engine.core.events import Driver
from engine.core.loops import times_taken
from engine.core.records import Episode, Step, top_action
from engine.run.threaded import ThreadedEnvironment
from engine.store.adapters import find_adapter
from envs.protocol import Task

RULES = ["none", "critic", "continue", "product", "mixture:0.35", "mixture:0.2", "mixture:0.1"]
CONTINUE = "continue"
Actions = tuple[str, ...]


@dataclass
class Game:
    """One task, and what the models said after each sequence of actions that any rule has taken in it."""

    agent: Agent
    world: ThreadedEnvironment
    task: Task
    models: EpisodeModels
    steps: dict[Actions, Step] = field(default_factory=dict)

    async def is_won(self, rule: str) -> bool:
        settings, observation = self.agent.settings, await self.world.reset(self.task.id)
        briefing, episode = as_set(await self.world.briefing(), settings), Episode(0, 0, self.task, observation.goal)
        while not observation.done and len(episode.steps) < settings.max_steps:
            path = tuple(str(past.action) for past in episode.steps)
            step = self.steps.setdefault(path, Step(len(path), observation))
            context = StepContext(settings, briefing, episode, step, self.models, Driver(), advice=None)
            if step.gate is None:
                await propose(context)
                step.gate = await gate_for(context)
            action = await settle(context, rule) if step.gate.open and rule != "none" else str(step.actor_action)
            episode.steps.append(replace(step, action=action))
            observation = await self.world.step(action)
        return observation.success


async def settle(context: StepContext, rule: str) -> str:
    step, (name, _, number) = context.step, rule.partition(":")
    if not step.critiques:
        await consult_critic(context)
    critique, proposed = step.critiques[0], str(step.actor_action)
    advised = str(critique.action)
    if name == CONTINUE:
        critic = context.models.critic
        assert isinstance(critic, ModelCritic) and critique.prompt is not None
        best = top_action(await critic.session.call(step).score(critique.prompt, [advised, CONTINUE]))
        return proposed if best.text == CONTINUE else advised
    if name == "critic" or times_taken(context.history, step.observation.text, proposed):
        return advised
    actor, critic_ = ({one.text: one.prob for one in side} for side in (step.scores, critique.scores))
    if name == "product":
        return max(proposed, advised, key=lambda action: actor[action] * critic_[action])
    weight = float(number)
    return max(proposed, advised, key=lambda action: (1 - weight) * actor[action] + weight * critic_[action])


def flags() -> ArgumentParser:
    parser = common_flags(__doc__, model=None)
    parser.add_argument("--env", default="alfworld", help="alfworld or babyai")
    parser.add_argument("--task-type", help="as for eval")
    parser.add_argument("--gate", default="sag", help="as for eval")
    parser.add_argument("--episodes", type=positive, default=30, help="as for eval")
    parser.add_argument("--max-steps", type=positive, default=25, help="as for eval")
    parser.add_argument("--batch", type=positive, default=8, help="as for eval")
    parser.add_argument("--rules", nargs="+", default=RULES, help="which to try; the first is the control")
    parser.add_argument("--wins-only", action="store_true", help="skip the tasks that the control loses")
    return parser


async def measure(options: Namespace) -> None:
    names = "device", "dtype", "env", "task_type", "gate", "episodes", "max_steps"
    settings = build_settings(
        {name: getattr(options, name) for name in names} | {"adapter": "starter", "split": "train"}
    )
    agent, tally = load_agent(settings), Counter[tuple[str, bool, bool]]()
    for role in ("actor", "critic"):
        agent.check_adapter(find_adapter("starter", settings.env, None, role)[1], role)
    with closing(open_environment(settings)) as environment:
        waiting = choose_tasks(settings, environment)

    async def work_through() -> None:
        with closing(open_environment(settings)) as environment:
            while waiting:
                game = Game(agent, ThreadedEnvironment(environment), waiting.pop(0), agent.episode_models())
                if options.wins_only and not await game.is_won(options.rules[0]):
                    continue
                wins = {rule: await game.is_won(rule) for rule in options.rules}
                tally.update((rule, won, wins[options.rules[0]]) for rule, won in wins.items())
                print("".join("+" if won else "-" for won in wins.values()), game.task.id, flush=True)

    await asyncio.gather(*(work_through() for _ in range(options.batch)))
    for rule in options.rules:
        kept, saved, spoiled = tally[rule, True, True], tally[rule, True, False], tally[rule, False, True]
        print(
            f"{rule:<14} won {kept + saved} of {tally.total() // len(options.rules)}: saved {saved}, spoiled {spoiled}"
        )


if __name__ == "__main__":
    launch(measure, flags())
