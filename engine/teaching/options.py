"""What `teach` was asked to do, as checked settings."""

from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from engine.config.options import build_settings
from engine.core.references import with_version
from engine.core.setting_values import known_critic
from engine.core.settings import Settings
from engine.core.specs import Expert, parse_critic
from engine.core.validation import explain
from engine.run.resume import check_has_world
from engine.store import Store
from envs.errors import BadInputError

TASK_OPTIONS = ("env", "data", "task_type", "episodes", "max_steps", "goals", "all_actions")
PROMPT_OPTIONS = ("model", "think", "always_think", "thought_tokens", "demos", "max_context")
_WHILE_PLAYING = ("critic", "gate", "tau", "delta", "ask_when_stuck")
CRITIC_OPTIONS = ("critic_adapter", "critic_prompt", "critic_recall", "rationale_tokens", *_WHILE_PLAYING)
LEARNING_RATE = 5e-4


class NothingToTeachError(BadInputError):
    """The first round left no example to train on."""


def _references(given: Any) -> list[str]:
    return list(map(str, given if isinstance(given, list | tuple) else [] if given is None else [given]))


class Lesson(BaseModel):
    """The options that only `teach` has."""

    model_config = ConfigDict(frozen=True)

    role: Literal["actor", "critic"] = "actor"
    on_policy: int = Field(0, ge=0)
    """Rounds in which the actor plays. 0 lets the expert play."""
    source: Annotated[tuple[str, ...], BeforeValidator(_references)] = ()
    """The runs whose successes are learnt, in place of any play."""
    corrections: bool = False
    epochs: int = Field(1, ge=1)
    held_out: int | None = Field(None, ge=0)
    stand_in: Annotated[str, AfterValidator(known_critic)] | None = None
    """The simulated critic that plays in place of the one that is being taught."""


def build_lesson(options: Mapping[str, Any], db: Path) -> tuple[Lesson, Settings]:
    critic = str(options.get("critic", "self"))
    stand_in = critic if isinstance(parse_critic(critic), Expert) else None
    try:
        lesson = Lesson.model_validate({**options, "stand_in": stand_in})
    except ValidationError as error:
        raise BadInputError("\n".join(map(explain, error.errors()))) from None
    given = {name: value for name, value in options.items() if name not in Lesson.model_fields}
    _refuse(given, ("critic_budget", "recent_demos"), "teach keeps no earlier episodes to go by")
    if lesson.role == "actor":
        _refuse(given, CRITIC_OPTIONS, "Only --role critic involves a critic")
    elif not lesson.on_policy:
        _refuse(given, _WHILE_PLAYING, "Without --on-policy the expert plays, and there is no gate")
    if lesson.role == "critic":
        _refuse(given, ("sft_target",), "A critic always learns its rationale and its action")
    if lesson.role == "critic" and lesson.on_policy:
        # A critic that is outvoted never reaches the states that its own mistakes lead to.
        given = {"critic_weight": 1.0} | given
    given = {"learning_rate": LEARNING_RATE, "sft_every": 0, "critic_adapter": "none"} | given
    if lesson.source:
        if lesson.role == "critic" or lesson.on_policy:
            raise BadInputError("--from teaches the actor a run's own successes. Leave out --role and --on-policy.")
        return lesson, _from_run(lesson.source, given, db)
    if lesson.corrections:
        raise BadInputError("--corrections are those of stored runs. Add --from RUN.")
    given = {"split": "train"} | given
    # The settings keep the critic that is being taught, which may have an adapter.
    given |= {"critic": "self"} if stand_in else {}
    thinks = build_settings(given, db=db).think
    settings = build_settings({"sft_target": "thought+action" if thinks else "action"} | given, db=db)
    if settings.critic != "self":
        raise BadInputError("In teach, --critic is self, the critic that is being taught, or expert:P. Choose one.")
    if settings.benchmark.splits and not settings.split.endswith("train"):
        raise BadInputError(f"The {settings.split} split is for testing. Teach on a training split, such as train.")
    return lesson, settings


def _from_run(sources: tuple[str, ...], given: Mapping[str, Any], db: Path) -> Settings:
    """It goes on from the newest run's adapter. A hosted run is retold in the prompts of a local model."""
    with closing(Store(db, create=False)) as store:
        *others, run = sorted(map(store.run, sources), key=lambda run: run.id)
        root = store.root(run.id).id
        version = store.latest_version(root)
        own = {"adapter": with_version(root, version)} if store.adapter(root, version) else {}
    for other in [*others, run]:
        check_has_world(other)
        for name in ("model", "env", "split"):
            if getattr(other.settings, name) != getattr(run.settings, name):
                raise BadInputError(f"Runs {other.id} and {run.id} differ in --{name}. Teach from one, then the other.")
    is_hosted, kept = "actor" in run.settings.hosted_roles, {"env", "split", *PROMPT_OPTIONS}
    if is_hosted:
        if "model" not in given and "adapter" not in given:
            raise BadInputError(
                f"A server played run {run.id}. Add --model, with the local model that is to learn from it."
            )
        kept = (kept | {*TASK_OPTIONS, "seed", "task", "instruction_text"}) - {"model"}
    free = {"model", "data"} if is_hosted else set()
    taken = tuple(name for name in (*TASK_OPTIONS, *PROMPT_OPTIONS, "instruction", "split") if name not in free)
    _refuse(given, taken, "--from takes the run's own tasks and prompts")
    return build_settings(run.settings.model_dump(include=kept) | own | dict(given), db=db)


def _refuse(given: Mapping[str, Any], names: tuple[str, ...], because: str) -> None:
    for name in filter(given.__contains__, names):
        raise BadInputError(f"{because}. Leave out --{name.replace('_', '-')}.")
