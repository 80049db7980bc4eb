"""The built-in benchmarks and their defaults, known without importing their packages."""

from dataclasses import dataclass
from pkgutil import resolve_name

from envs.checked import CheckedEnvironment
from envs.custom import installed_environments, load_class
from envs.errors import unknown_name
from envs.protocol import Environment, EnvOptions


@dataclass(frozen=True)
class Benchmark:
    factory: str
    splits: tuple[str, ...]
    """The first is the default. A user's environment lists neither these nor its task types, and may have any."""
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

    @property
    def built_in(self) -> bool:
        return bool(self.splits)

    def open(self, options: EnvOptions) -> Environment:
        if not self.built_in:
            return CheckedEnvironment(load_class(self.factory), options)
        environment: Environment = resolve_name(self.factory)(options)
        return environment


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
    ),
    "babyai": Benchmark(
        factory="envs.babyai.environment:BabyAI",
        splits=("test", "train"),
        task_types=("goto", "goto_after_pickup", "pickup", "pickup_then_goto", "putnext", "unlock"),
        max_steps=30,
        delta=1.0,
        packages=("minigrid",),
        takes_free_text=False,
    ),
    "webshop": Benchmark(
        factory="envs.webshop.environment:WebShop",
        splits=("test", "validation", "train", "starter", "starter_train"),
        task_types=("beauty", "electronics", "fashion", "garden", "grocery"),
        max_steps=15,
        delta=1.0,
        packages=("bm25s", "PyStemmer", "rapidfuzz"),
        takes_free_text=True,
        repeating_is_stuck=True,
        graded_at_the_end=True,
        actor_decay=0.9,
        actor_floor=0.5,
    ),
}


def find_benchmark(name: str) -> Benchmark:
    if name in BENCHMARKS:
        return BENCHMARKS[name]
    location = name if is_location(name) else installed_environments().get(name)
    if location is None:
        raise unknown_name("environment", name, [*BENCHMARKS, *installed_environments(), "MODULE:CLASS", "FILE.py"])
    return Benchmark(location, splits=(), task_types=(), max_steps=30, delta=0.4, packages=(), takes_free_text=False)


def is_location(name: str) -> bool:
    return ":" in name or name.endswith(".py")
