"""ALFWorld behind the `Environment` protocol."""

import re
from dataclasses import dataclass, field, replace
from threading import Lock

from envs.alfworld.briefing import brief
from envs.alfworld.catalogue import Catalogue, Game, damaged_game
from envs.alfworld.expert import advise
from envs.alfworld.game_process import Feedback, GameProcess
from envs.alfworld.house import House
from envs.alfworld.installation import require_engine
from envs.alfworld.starter import CAVEAT, STARTER_SEEDS, starter_folder
from envs.errors import RunError
from envs.protocol import Advice, Briefing, Dataset, EnvOptions, Observation, Task

INTRO = re.compile(r"\s*(?:-=.*?=-)?\s*(?P<room>.*?)\s*Your task is to: (?P<goal>.*?)\s*", re.DOTALL)


@dataclass
class _Episode:
    game: Game
    goal: str
    process: GameProcess
    house: House = field(default_factory=House)
    won: bool = False

    def observe(self, feedback: Feedback) -> Observation:
        self.house.observe(feedback.text, feedback.actions)
        self.won = feedback.won
        return Observation(
            goal=self.goal,
            text=feedback.text.strip(),
            actions=feedback.actions,
            reward=float(self.won),
            done=self.won,
            success=self.won,
            world=self.house.snapshot(),
        )


class Alfworld:
    def __init__(self, options: EnvOptions) -> None:
        require_engine()
        self._starter = options.split in STARTER_SEEDS
        self._catalogue = Catalogue(replace(options, data=starter_folder(options.split)) if self._starter else options)
        self._process: GameProcess | None = None
        self._changing_process = Lock()
        self._episode: _Episode | None = None

    def tasks(self) -> list[Task]:
        return self._catalogue.tasks()

    def task(self, task_id: str) -> Task:
        return self._catalogue.game(task_id).task

    def reset(self, task_id: str) -> Observation:
        self._episode = None
        game = self._catalogue.game(task_id)
        process = self._running_process()
        feedback = process.load(game.path)
        intro = INTRO.fullmatch(feedback.text)
        if intro is None:
            raise damaged_game(game.path, "it states no task")
        self._episode = _Episode(game, intro["goal"], process)
        return self._episode.observe(Feedback(intro["room"], feedback.actions, feedback.won))

    def step(self, action: str) -> Observation:
        episode = self._current_episode()
        return episode.observe(episode.process.step(action))

    def advice(self) -> Advice | None:
        episode = self._current_episode()
        return None if episode.won else advise(episode.goal, episode.house)

    def briefing(self) -> Briefing:
        game = self._current_episode().game
        return brief(game.task.type, game.wording)

    def dataset(self) -> Dataset:
        return Dataset(caveats=(CAVEAT,) if self._starter else self._catalogue.caveats())

    def close(self) -> None:
        with self._changing_process:
            if self._process:
                self._process.close()

    def _running_process(self) -> GameProcess:
        with self._changing_process:
            if self._process and self._process.takes_another_game:
                return self._process
            if self._process:
                self._process.close()
            self._process = GameProcess()
            return self._process

    def _current_episode(self) -> _Episode:
        if self._episode is None:
            raise RunError("No ALFWorld game is in progress. Reset the environment first.")
        return self._episode
