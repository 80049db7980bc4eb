"""A Gymnasium text environment as one of ours, with its seeds as the tasks."""

import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from numbers import Number
from random import Random
from typing import Any

from envs.checked import blame
from envs.custom import GYM_PREFIX, import_source, split_location
from envs.errors import BadInputError, unknown_name
from envs.generators import drawing_from
from envs.protocol import Advice, Dataset, EnvOptions, Observation, Task

SEEDS = {"test": range(1_000_000), "train": range(1_000_000, 2_000_000)}
_USUAL_TASKS = 100
_TASK_TYPE = "seed"
_TASK_ID = re.compile(rf"(?:({'|'.join(SEEDS)})/)?([0-9]{{1,18}})")

# The keys that are looked for, in `info` and then in an observation that is a dict.
_ACTIONS, _PLAN = "admissible_commands", "policy_commands"
_GOAL = ("goal", "objective", "mission")
_WON = "won"
_SUCCESS = (_WON, "is_success", "success")
_NOT_SHOWN = {_ACTIONS, _PLAN, *_GOAL, *_SUCCESS}
_DEFAULT_GOAL = "win the game"


def load_gym_class(location: str) -> type:
    """The class for `gym:MODULE:ID`, named after the id. As in Gymnasium, the module is there to register the id."""
    source, env_id = split_location(location.removeprefix(GYM_PREFIX))
    if not env_id:
        raise BadInputError(f"--env {location} lacks an id. The form is gym:MODULE:ID, as in gym:doors:Doors-v0.")
    if source:
        # A file is run again for each copy of its environment.
        warnings.filterwarnings("ignore", ".*Overriding environment")
        import_source(source)
    return type(env_id, (GymEnvironment,), {"id": env_id, "made_of": list(_registered(env_id))})


def _registered(env_id: str) -> Iterator[object]:
    """What Gymnasium makes an id from. One without a version stands for the latest."""
    from gymnasium.envs.registration import load_env_creator, registry

    for spec in list(registry.values()):
        if env_id in (spec.id, spec.id.removesuffix(f"-v{spec.version}")):
            yield spec.id, spec.kwargs, spec.max_episode_steps, spec.additional_wrappers
            # What is wrong with an entry point is said when it is made.
            with suppress(Exception), drawing_from("import"):
                yield load_env_creator(spec.entry_point) if isinstance(spec.entry_point, str) else spec.entry_point


class GymEnvironment:
    id: str
    made_of: list[object]

    def __init__(self, options: EnvOptions) -> None:
        if options.split not in SEEDS:
            raise unknown_name("Gymnasium split", options.split, SEEDS)
        self._options, self._env = options, _make(self.id)
        self._goal, self._plan, self._reports_success = _DEFAULT_GOAL, list[str](), False
        try:
            self._try_out()
        except BadInputError:
            self.close()
            raise

    def tasks(self) -> list[Task]:
        split, count = self._options.split, max(_USUAL_TASKS, self._options.episodes or 0)
        seeds = Random(f"{split} {self._options.seed}").sample(SEEDS[split], count)
        return [Task(f"{split}/{seed}", _TASK_TYPE) for seed in seeds]

    def task(self, task_id: str) -> Task:
        split, seed = self._parse(task_id)
        return Task(f"{split}/{seed}", _TASK_TYPE)

    def reset(self, task_id: str) -> Observation:
        answer = self._env.reset(seed=self._parse(task_id)[1])
        if not (isinstance(answer, tuple) and len(answer) == 2 and isinstance(answer[1], Mapping)):
            raise BadInputError(f"{self.id}.reset() must return (observation, info), as Gymnasium asks.")
        self._goal = _DEFAULT_GOAL
        return self._observe(*answer)

    def step(self, action: str) -> Observation:
        answer = self._env.step(action)
        if not (isinstance(answer, tuple) and len(answer) in (4, 5) and isinstance(answer[-1], Mapping)):
            raise BadInputError(f"{self.id}.step() must return (observation, reward, terminated, truncated, info).")
        # The older API has one flag, `done`, in place of two.
        seen, reward, terminated, *truncated, info = answer
        return self._observe(seen, info, reward, terminated=bool(terminated), truncated=any(truncated))

    def advice(self) -> Advice | None:
        return Advice(self._plan[0], f"Next I should {self._plan[0]}.", is_guess=True) if self._plan else None

    def dataset(self) -> Dataset:
        guessed = f'{self.id} begins with no info["won"]. Without one, to terminate with a reward above 0 is a success.'
        return Dataset(caveats=() if self._reports_success else (guessed,))

    def close(self) -> None:
        self._env.close()

    def _try_out(self) -> None:
        """Play one step, so that an environment that cannot serve is refused before a model loads."""
        try:
            self.step(self.reset(str(SEEDS[self._options.split][0])).actions[0])
        except BadInputError:
            raise
        except Exception:  # It may be this seed's alone. An episode that meets it reports it.
            return

    def _parse(self, task_id: str) -> tuple[str, int]:
        if match := _TASK_ID.fullmatch(task_id):
            split, seed = match[1] or self._options.split, int(match[2])
            if seed in SEEDS[split]:
                return split, seed
        spans = " and ".join(f"{name}/{seeds[0]} to {name}/{seeds[-1]}" for name, seeds in SEEDS.items())
        raise BadInputError(f"There is no task {task_id!r}. A task is a split and a seed: {spans}.")

    def _observe(
        self, seen: Any, info: Mapping[str, Any], reward: Any = 0, *, terminated: bool = False, truncated: bool = False
    ) -> Observation:
        said = {**(seen if isinstance(seen, Mapping) else {}), **info}
        verdict = next((said[key] for key in _SUCCESS if said.get(key) is not None), None)
        self._reports_success |= verdict is not None
        # Before the end, `success` may say only that an action worked, or that a goal is met for now.
        done = terminated or truncated or bool(said.get(_WON))
        success = done and bool(terminated and reward > 0 if verdict is None else verdict)
        if said.get(_ACTIONS) is None and not done:
            raise BadInputError(
                f'{self.id} gives no info["{_ACTIONS}"], only the keys {list(info)}. The agent chooses among '
                "actions, so list there, after each reset and step, the strings that step() takes."
            )
        actions, self._plan = tuple(dict.fromkeys(self._commands(said, _ACTIONS))), self._commands(said, _PLAN)
        self._goal = next((said[key] for key in _GOAL if isinstance(said.get(key), str) and said[key]), self._goal)
        return Observation(
            self._goal, self._text(seen), actions, reward, done, success, truncated=truncated and not terminated
        )

    def _commands(self, said: Mapping[str, Any], key: str) -> list[str]:
        given = said.get(key)
        with suppress(TypeError):
            commands = [] if given is None else list(given)
            if not isinstance(given, str) and all(isinstance(command, str) for command in commands):
                # A set's order differs from one process to the next.
                return [*map(str, sorted(commands) if isinstance(given, set | frozenset) else commands)]
        raise BadInputError(f'{self.id} must give info["{key}"] as a list of strings, not {repr(given)[:80]}.')

    def _text(self, seen: object) -> str:
        if isinstance(seen, str):
            return str(seen)
        fields = seen.items() if isinstance(seen, Mapping) else ()
        shown = {name: value for name, value in fields if name not in _NOT_SHOWN and _is_readable(value)}
        if not any(isinstance(value, str) for value in shown.values()):
            raise BadInputError(
                f"{self.id} gives an observation of type {type(seen).__name__}, with no text. Return a string or a "
                "dict with strings, or put it into words with gymnasium.wrappers.TransformObservation."
            )
        return "\n".join(str(value) if len(shown) == 1 else f"{name}: {value}" for name, value in shown.items())


def _is_readable(value: object) -> bool:
    """Whether a field is words or a number, or a list of those. An array, such as an image, is not."""
    return all(isinstance(part, str | Number) for part in (value if isinstance(value, list | tuple) else [value]))


def _make(env_id: str) -> Any:
    import gymnasium

    try:
        # The checker insists on spaces, which say little of text and which many text environments leave out.
        return gymnasium.make(env_id, disable_env_checker=True)
    except gymnasium.error.UnregisteredEnv as error:
        raise BadInputError(
            f"Gymnasium does not know {env_id}: {error} In --env gym:MODULE:ID, importing MODULE must call "
            "gymnasium.register(ID, ...). The older gym package's registry is not read."
        ) from None
    except Exception as error:
        raise BadInputError(f"Making {env_id} {blame(error)}") from error
