"""What an environment's name means. The built-in benchmarks' defaults are known without importing their packages."""

import sys
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from pkgutil import resolve_name

from envs.checked import CheckedEnvironment
from envs.custom import GYM_PREFIX, anchored, installed_environments, load_class, module_of, package_of, split_location
from envs.errors import BadInputError, unknown_name
from envs.fingerprint import Fingerprint, fingerprint
from envs.from_gymnasium import SEEDS, GymEnvironment, load_gym_class
from envs.protocol import Environment, EnvOptions
from envs.sources import forget_edited_modules

_USUAL_SPLIT = "test"
# Classes imported to learn what they wrap. Opening takes one, so that a user's file runs once for each run.
_peeked: dict[tuple[object, ...], type] = {}


@dataclass(frozen=True)
class Benchmark:
    factory: str
    splits: tuple[str, ...]
    """The first is the default. A user's own class lists neither these nor its task types, and may have any."""
    task_types: tuple[str, ...]
    max_steps: int
    delta: float
    packages: tuple[str, ...]
    """Distributions whose versions are stored with a run."""
    takes_free_text: bool
    """Whether `step` answers text that is not an admissible action."""
    repeating_is_stuck: bool = False
    """Whether the same reply twice in a row ends one of Reflexion's attempts."""
    worth_planning: bool = False
    """Whether Traj-Bootstrap writes a plan first."""
    graded_at_the_end: bool = False
    """Whether Retrospex spreads the last reward over the steps."""
    actor_decay: float = 0.95
    actor_floor: float = 0.6
    options: tuple[str, ...] | None = None
    """Which it uses of the settings that only some worlds have. None where that is not known."""
    built_in: bool = True
    """Whether it is one of ours, or a user's wrapper around one."""
    wraps: str | None = None
    """The built-in benchmark inside a user's wrapper."""

    @property
    def is_users(self) -> bool:
        """Whether any of its code is the user's."""
        return bool(self.wraps) or not self.built_in

    def fingerprint(self) -> Fingerprint | None:
        """Of a user's code as it is now, which is imported but makes no environment."""
        with redirect_stdout(sys.stderr):
            return self._fingerprint(self._load()) if self.is_users else None

    def open(self, options: EnvOptions) -> Environment:
        if self.is_users:
            world = _peeked.pop(_as_imported(self.factory), None) or self._load()
            return CheckedEnvironment(world, options, self._fingerprint(world))
        environment: Environment = resolve_name(self.factory)(options)
        return environment

    def _load(self) -> type:
        return (load_gym_class if self.factory.startswith(GYM_PREFIX) else load_class)(self.factory)

    def _fingerprint(self, world: type) -> Fingerprint:
        code = world.made_of if issubclass(world, GymEnvironment) else world
        found = fingerprint(code, beside=module_of(self.factory), package=package_of(self.factory))
        return replace(found, seeded=found.seeded or bool(self.wraps))


BENCHMARKS = {
    "alfworld": Benchmark(
        factory="envs.alfworld.environment:Alfworld",
        splits=(
            "valid_unseen",
            "valid_seen",
            "train",
            "starter",
            "starter_train",
            "starter_large_train",
            "starter_hard_train",
        ),
        task_types=(
            "look_at_obj_in_light",
            "pick_and_place_simple",
            "pick_clean_then_place_in_recep",
            "pick_cool_then_place_in_recep",
            "pick_heat_then_place_in_recep",
            "pick_two_obj_and_place",
        ),
        max_steps=50,
        delta=0.4,
        packages=("alfworld", "textworld"),
        takes_free_text=True,
        repeating_is_stuck=True,
        worth_planning=True,
        options=("data",),
    ),
    "babyai": Benchmark(
        factory="envs.babyai.environment:BabyAI",
        splits=("test", "train", "starter_train"),
        task_types=("goto", "goto_after_pickup", "pickup", "pickup_then_goto", "putnext", "unlock"),
        max_steps=30,
        delta=1.0,
        packages=("minigrid",),
        takes_free_text=False,
        options=("all_actions",),
    ),
    "bfcl": Benchmark(
        factory="envs.bfcl.environment:Bfcl",
        splits=("test",),
        task_types=("multi_turn_base",),
        max_steps=40,
        delta=1.0,
        packages=("bfcl-eval",),
        takes_free_text=False,
        options=("queries",),
    ),
    "desk": Benchmark(
        factory="envs.desk.environment:Desk",
        splits=("test", "train"),
        task_types=("cancel", "refund"),
        max_steps=5,
        delta=1.0,
        packages=(),
        takes_free_text=False,
        options=("queries",),
    ),
    "textworld": Benchmark(
        factory="envs.textworld.environment:TextWorld",
        splits=("test", "valid", "train"),
        task_types=("quest",),
        max_steps=50,
        delta=0.4,
        packages=("textworld", "jericho"),
        # The interpreter would also obey `save`, `undo` and `quit`, behind the back of the expert.
        takes_free_text=False,
        repeating_is_stuck=True,
        options=("data",),
    ),
    "webshop": Benchmark(
        factory="envs.webshop.environment:WebShop",
        splits=("test", "validation", "train", "starter", "starter_train", "starter_hard_train"),
        task_types=("beauty", "electronics", "fashion", "garden", "grocery"),
        max_steps=15,
        delta=1.0,
        packages=("bm25s", "PyStemmer", "rapidfuzz"),
        takes_free_text=True,
        repeating_is_stuck=True,
        graded_at_the_end=True,
        actor_decay=0.9,
        actor_floor=0.5,
        options=("data", "goals", "queries"),
    ),
}


def make_environment(name: str, options: EnvOptions | None = None) -> Environment:
    """The environment that `--env` knows by this name. The split `test`, which is the default, means its test split."""
    benchmark = find_benchmark(anchored(name) if is_location(name) else name.lower())
    options = options or EnvOptions(_USUAL_SPLIT)
    if options.split == _USUAL_SPLIT and benchmark.splits:
        options = replace(options, split=benchmark.splits[0])
    return benchmark.open(options)


def find_benchmark(name: str) -> Benchmark:
    """The record for an `--env`. A user's class is imported to learn what it wraps, so only playing may call this."""
    if name in BENCHMARKS:
        return BENCHMARKS[name]
    location = name if is_location(name) else installed_environments().get(name)
    if location is None:
        forms = ["gym:MODULE:ID", "MODULE:CLASS", "FILE.py"]
        raise unknown_name("environment", name, [*BENCHMARKS, *installed_environments(), *forms])
    own = Benchmark(location, (), (), max_steps=30, delta=0.4, packages=(), takes_free_text=False, built_in=False)
    if location.startswith(GYM_PREFIX):
        return replace(own, splits=tuple(SEEDS), packages=("gymnasium",), options=())
    # What is wrong with the class is said when it is opened.
    with suppress(BadInputError, SystemExit):
        if wraps := _wrapped_by(location, _edited(location)):
            return replace(BENCHMARKS[wraps], factory=location, wraps=wraps, options=None)
    return own


def benchmark_name(name: str) -> str:
    """The built-in benchmark that an `--env` wraps, or else the name itself."""
    with suppress(BadInputError):
        return find_benchmark(name).wraps or name
    return name


def is_location(name: str) -> bool:
    return ":" in name or name.endswith(".py")


def _edited(location: str) -> int | None:
    """When a user's file last changed. None for a module, or a file that is not there."""
    source = Path(split_location(location)[0])
    with suppress(OSError):
        return source.stat().st_mtime_ns if source.suffix == ".py" else None
    return None


def _as_imported(location: str) -> tuple[object, ...]:
    """This changes with an edit, and once a file of the same name in another folder has taken the module's place."""
    return location, _edited(location), forget_edited_modules(), getattr(module_of(location), "__file__", None)


@cache
def _wrapped_by(location: str, edited: int | None) -> str | None:
    """`edited` is there to miss the cache once a file has changed."""
    with redirect_stdout(sys.stderr):
        world = _peeked[_as_imported(location)] = load_class(location)
    return next((name for name in BENCHMARKS if name == getattr(world, "wraps", None)), None)
