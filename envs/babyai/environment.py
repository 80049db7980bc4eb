"""BabyAI-Text behind the `Environment` protocol."""

from envs.babyai.actions import ACTIONS, admissible_actions
from envs.babyai.briefing import briefing_for
from envs.babyai.expert import Expert
from envs.babyai.generation import generate
from envs.babyai.level import Level
from envs.babyai.rule_of_thumb import RuleOfThumb
from envs.babyai.scenario import Scenario
from envs.babyai.sentences import observation_text
from envs.babyai.snapshot import snapshot
from envs.babyai.tasks import check_options, list_tasks, parse_task_id
from envs.errors import BadInputError, RunError
from envs.protocol import Advice, Briefing, EnvOptions, Observation, Task


class BabyAI:
    _level: Level
    _expert: Expert | RuleOfThumb

    def __init__(self, options: EnvOptions) -> None:
        check_options(options)
        self._options = options

    def tasks(self) -> list[Task]:
        return list_tasks(self._options)

    def task(self, task_id: str) -> Task:
        return parse_task_id(task_id).as_task()

    def reset(self, task_id: str) -> Observation:
        return self.start(generate(parse_task_id(task_id)))

    def start(self, scenario: Scenario) -> Observation:
        """Begin an episode from a given layout instead of a task id."""
        self._level = Level(scenario)
        self._expert = (RuleOfThumb if self._options.split == "starter_train" else Expert)(self._level)
        return self._observe()

    def step(self, action: str) -> Observation:
        if action not in ACTIONS:
            raise BadInputError(f"{action!r} is not a BabyAI action. Choose from: {', '.join(ACTIONS)}.")
        if self._level.done:
            raise RunError("The episode is over, so it cannot take another action.")
        self._level.act(action)
        self._expert.follow(action)
        return self._observe()

    def advice(self) -> Advice | None:
        return self._expert.advice

    def briefing(self) -> Briefing:
        return briefing_for(self._level.scenario.task_type)

    def close(self) -> None:
        """There is nothing to release."""

    def _observe(self) -> Observation:
        level = self._level
        return Observation(
            goal=level.mission,
            text=observation_text(level.view),
            actions=ACTIONS if self._options.all_actions else admissible_actions(level.view),
            reward=level.reward,
            done=level.done,
            success=level.reward > 0,
            world=snapshot(level),
        )
