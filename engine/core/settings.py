"""The one settings object. Its fields are also the command line's run options and a settings file's keys."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from engine.core.gate import DEFAULT_TAU, HIGHEST_SCORE
from engine.core.method_table import IMPORTED, METHODS, find_method
from engine.core.setting_values import (
    Folded,
    Name,
    UserPath,
    environment_name,
    known_critic,
    known_gate,
    known_method,
    known_model,
    listed,
    server_address,
)
from engine.core.specs import Expert, Fitted, Function, Hosted, Local, Rule, parse_critic, parse_gate, parse_model
from envs.registry import Benchmark, find_benchmark

PAPER_MODEL = "Qwen/Qwen2.5-7B-Instruct"
EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
# The options that say where and how fast a run or its branches are played, and not what is played.
ADDRESS_OPTIONS = ("api_base", "critic_api_base")
BRANCH_OPTIONS = (
    "batch",
    "device",
    "critic_device",
    "data",
    *ADDRESS_OPTIONS,
    "api_timeout",
    "api_retries",
    "max_cost",
)
CRITIC_PRICE_OPTIONS = ("critic_input_price", "critic_output_price", "critic_cached_price")
PRICE_OPTIONS = ("input_price", "output_price", "cached_price", *CRITIC_PRICE_OPTIONS)
VARIANT_OPTIONS = ("adapter", "model", "instruction", "api_base", "device")
STAND_IN_OPTIONS = (
    *("model", "adapter", "scores", "tokenizer", "max_context", "device", "dtype", "quantize", "batch"),
    *("tau", "delta", "api_base", "api_timeout", *PRICE_OPTIONS[:3], "max_cost"),
)
_RunReference = Annotated[str | None, BeforeValidator(lambda run: run if run is None else str(run))]


def option(description: str, default: Any = ..., *, metavar: str | None = None, **limits: Any) -> Any:
    """A field that is also a flag. One without a default gets it from the environment or the method."""
    return Field(default, description=description, json_schema_extra={"metavar": metavar}, **limits)


class TaskSettings(BaseModel):
    env: Annotated[str, AfterValidator(environment_name)] = option(
        "alfworld, babyai, webshop, textworld, bfcl, desk, gym:MODULE:ID, or your own as MODULE:CLASS or FILE.py.",
        "babyai",
        metavar="NAME",
    )
    data: UserPath | None = option("The data folder. Default: $ALFWORLD_DATA or $WEBSHOP_DATA.", None)
    split: Name = option("Which split to play; starter needs no data. Default: the test split.", metavar="NAME")
    task_type: Annotated[tuple[Name, ...], BeforeValidator(listed)] = option(
        "Only tasks of this type. Repeat it for several.", (), metavar="TYPE"
    )
    task: Annotated[tuple[str, ...], BeforeValidator(listed)] = option(
        "Only this task. Repeat it for several.", (), metavar="ID"
    )
    episodes: int | None = option("How many tasks to play. Default: all.", None, ge=1, le=1_000_000)
    max_steps: int = option("The step cap. Default: 50 on ALFWorld, 30 on BabyAI, 15 on WebShop.", ge=1)
    seed: int = option("Picks the tasks and fixes every random draw.", 0, ge=0)
    order_seed: int | None = option("Play the same tasks in another order.", None, ge=0)
    all_actions: bool = option("On BabyAI, offer all six actions, even those that change nothing.", False)
    goals: Annotated[Literal["human", "synthetic"], Folded] = option(
        "WebShop's goals: human or synthetic.", "human", metavar="KIND"
    )


class ActorSettings(BaseModel):
    method: Annotated[Name, AfterValidator(known_method)] = option(
        f"One of {', '.join(METHODS)}.", "sag", metavar="NAME"
    )
    model: Annotated[str, Field(min_length=1), AfterValidator(known_model)] | None = option(
        "A Hugging Face causal model by name or path, or api:MODEL. Default: one that fits the device.",
        None,
        metavar="NAME",
    )
    adapter: str | None = option(
        "Start from a PEFT folder, a run's last adapter, RUN:VERSION, starter, or none.", None, metavar="WHICH"
    )
    scores: Annotated[Literal["exact", "labels", "samples"] | None, Folded] = option(
        "How a hosted actor's distribution is had: exact, labels or samples. Default: the best that it gives.",
        None,
        metavar="HOW",
    )
    tokenizer: str | None = option(
        "For exact scores, a hosted model's tokeniser: a Hugging Face name or a folder.",
        None,
        metavar="NAME",
        min_length=1,
    )
    instruction: UserPath | None = option("A text file that replaces the actor's instruction.", None)
    instruction_text: str | None = None
    """That file's text, so that the stored run does not depend on the file."""
    think: bool = option("Let the actor write a line of reasoning before an action.", True)
    always_think: bool = option("Think before every action, not only where the actor chooses to.", False)
    thought_tokens: int = option("The longest thought; 100 for react and reflexion.", 48, ge=1)
    queries: int = option("Distinct tool calls, or queries on a search page, that the actor writes.", 4, ge=1, le=12)
    demos: int = option("Demonstrations in the prompt.", 2, ge=0, le=2)
    recent_demos: int = option("Also show this many of the run's latest successes of the same type.", 0, ge=0)
    length_norm: bool = option("Divide an action's log-probability by its token count.", False)
    max_context: int = option("Tokens of context before old history is dropped.", 8192, ge=64)
    device: Name = option("auto, cpu, mps, cuda, cuda:N, or cards to span: cuda:0,cuda:1.", "auto")
    dtype: Annotated[Literal["auto", "float32", "bfloat16", "float16"], Folded] = option(
        "auto (16 bits on CUDA, else float32), float32, bfloat16 or float16.", "auto", metavar="NAME"
    )
    quantize: Annotated[Literal["8bit", "4bit"] | None, Folded] = option(
        "8bit: quicker on a CPU, with slightly other scores. 4bit: NF4, for a small card.", None, metavar="HOW"
    )
    batch: int | None = option("Episodes that eval plays at once. Default: up to 8.", None, ge=1, le=256)
    speculate: bool = option("Use speculative decoding. The text is the same either way.", True)


class GateSettings(BaseModel):
    gate: Annotated[str, AfterValidator(known_gate)] = option(
        "sag, starter, entropy, margin, always, never, random:P, a fitted FILE.json, or FILE.py:NAME.",
        "sag",
        metavar="RULE",
    )
    gate_fit: str | None = None
    """A fitted gate's JSON, so that the stored run does not depend on the file."""
    tau: float = option("Ask the critic when the gate score is above this.", DEFAULT_TAU)
    delta: float = option("A margin below this adds 1. Default: 1.0 on BabyAI and WebShop, else 0.4.", ge=0)
    critic_budget: float | None = option(
        "Set tau so that about this share of the steps asks the critic.", None, gt=0, lt=1
    )
    paced_budget: bool = True
    """False in a stored run whose budget has the looser rule of `earlier_budget`."""
    ask_when_stuck: bool = option("Also ask when the actor is about to repeat itself, whatever the gate says.", False)
    cooldown: int = option("Steps for which the gate stays shut after a critic call.", 0, ge=0)
    calls_per_observation: int = option(
        "The most critic calls on one observation in an episode. 0 is no limit.", 0, ge=0
    )


class CriticSettings(BaseModel):
    critic: Annotated[str, AfterValidator(known_critic)] = option(
        "self (the backbone), a second model, api:MODEL, FILE.py:NAME, or the simulated expert:P.", "self", min_length=1
    )
    critic_adapter: str | None = option(
        "The critic's own adapter: a PEFT folder, a run's last adapter, starter, or none.", None, metavar="WHICH"
    )
    show_proposal: bool = option("Show the critic the actor's proposal, which a small one tends to copy.", False)
    critic_recall: Annotated[Literal["all", "actions", "turns"], Folded] = option(
        "How the critic reads earlier steps: all, only their actions, or as the actor's turns.", "all", metavar="WHAT"
    )
    critic_repeats: bool = option("Let the critic choose an action that has already answered this observation.", True)
    critic_choice: Annotated[Literal["score", "parse"], Folded] = option(
        "score the actions after the rationale, or parse one from free text.", "score", metavar="HOW"
    )
    critic_weight: float = option(
        "The critic's share of the vote against the actor. At 1 its action always runs.", 0.2, gt=0, le=1
    )
    critic_device: Name | None = option("The critic's device. Default: the actor's.", None)
    critic_prompt: UserPath | None = option("A text file that replaces the critic's role prompt.", None)
    critic_role: str | None = None
    """That file's text, so that the stored run does not depend on the file."""
    critic_gist: bool = True
    """Whether the critic is told the gist of the demonstrations. A run or an adapter from before that goes without."""
    rationale_tokens: int = option("The longest rationale.", 96, ge=1)


class BaselineSettings(BaseModel):
    samples: int = option(
        "Answers or actions weighed a step. Default: debate 3, cer 10, lac 5, retrospex 4, --scores samples 8.",
        ge=1,
        le=64,
    )
    temperature: float = option("Default: debate and cer 1.0, retrospex 0.9, traj-bootstrap 0.1.", ge=0, le=10)
    thought_turns: bool = option("react, reflexion: a thought takes a step of its own.", False)
    attempts: int = option("reflexion: tries at each task. Default: 3.", ge=1, le=100)
    rounds: int = option("debate: rounds, the opening one included.", 2, ge=1, le=10)
    confidence: Annotated[Literal["action", "objects", "none"], Folded] = option(
        "cer: what weighs a chain: action, objects (too) or none.", "action", metavar="WHAT"
    )
    lac_alpha: float = option("lac: the weight of Q against the actor's log-probability.", 1.0, ge=0)
    rollout_steps: int = option("lac: the most steps imagined for an action.", 4, ge=1, le=20)
    examples: int = option("traj-bootstrap: episodes retrieved.", 6, ge=1)
    experience: _RunReference = option(
        "retrospex, traj-bootstrap: the finished run to learn from.", None, metavar="RUN"
    )
    embedder: str = option("retrospex, traj-bootstrap: the sentence encoder.", EMBEDDER, min_length=1)
    iql_epochs: int = option("retrospex: its critic's passes over the experience.", 2, ge=1)
    actor_decay: float = option(
        "retrospex: the actor's weight is this to the step. Default: 0.95; WebShop 0.9.", ge=0, le=1
    )
    actor_floor: float = option("retrospex: the actor's least weight. Default: 0.6; WebShop 0.5.", ge=0, le=1)


class HostedSettings(BaseModel):
    api_base: Annotated[str, AfterValidator(server_address)] | None = option(
        "An OpenAI-compatible server. The key comes from $OPENAI_API_KEY.", None, metavar="URL"
    )
    api_timeout: float = option("Seconds to wait for each attempt.", 60.0, gt=0)
    api_retries: int = option("Further attempts after a time-out or a 5xx; with 0, none after a 429.", 2, ge=0, le=10)
    input_price: float | None = option("Dollars for a million prompt tokens.", None, ge=0)
    output_price: float | None = option("Dollars for a million output tokens.", None, ge=0)
    cached_price: float | None = option(
        "Dollars for a million cached prompt tokens. Default: a quarter of the input price.", None, ge=0
    )
    max_cost: float | None = option("Stop before the run costs more dollars than this.", None, gt=0)
    critic_api_base: Annotated[str, AfterValidator(server_address)] | None = option(
        "The critic's server, where a hosted actor is on another.", None, metavar="URL"
    )
    critic_input_price: float | None = option("--input-price for the critic of a hosted actor.", None, ge=0)
    critic_output_price: float | None = option("--output-price for that critic.", None, ge=0)
    critic_cached_price: float | None = option("--cached-price for that critic.", None, ge=0)


class LearningSettings(BaseModel):
    sft_every: int = option("Train after this many successes; 0 is off. Default: 10 for sag.", ge=0)
    sft_target: Annotated[Literal["action", "thought+action"], Folded] = option(
        "What the loss covers: action or thought+action.", "action", metavar="WHAT"
    )
    sft_steps: int = option("Optimiser steps an update.", 10, ge=1)
    sft_pairs: int = option("Context and action pairs an optimiser step, at least.", 16, ge=1)
    learning_rate: float | None = option(
        "AdamW's learning rate. Default: 5e-5, or 1.5e-3 for a new adapter on a model under 1B.", None, gt=0
    )
    max_grad_norm: float = option("Clip the gradient's norm at this.", 1.0, gt=0)
    lora_rank: int = option("The adapter's rank.", 8, ge=1, le=1024)
    lora_alpha: int = option("The adapter's scale, times its rank.", 16, ge=1)
    lora_dropout: float = option("Dropout on the adapter's input.", 0.05, ge=0, lt=1)
    keep_adapters: Annotated[Literal["all", "last"], Folded] = option(
        "Which adapters stay in the database: all or last.", "all", metavar="WHICH"
    )
    rescue: int = option("After a loss, search this many rollouts for a win to train on; 0 is off.", 0, ge=0)
    train_on_steered: bool = option("Also train on successes that a person steered.", False)


class RunSettings(BaseModel):
    name: str | None = option("A name to refer to the run by.", None, min_length=1)
    against: _RunReference = option(
        "Play that run's tasks, and stop once a paired test shows which is better.", None, metavar="RUN"
    )
    preset: Annotated[Literal["paper"] | None, Folded] = option(
        "paper: the authors' model and options.", None, metavar="NAME"
    )


GROUPS: dict[str, type[BaseModel]] = {
    "Tasks": TaskSettings,
    "Actor": ActorSettings,
    "Gate": GateSettings,
    "Critic": CriticSettings,
    "Other methods": BaselineSettings,
    "Hosted model": HostedSettings,
    "Learning": LearningSettings,
    "Run": RunSettings,
}


# Pydantic lists the last base's fields first.
class Settings(
    RunSettings,
    LearningSettings,
    HostedSettings,
    BaselineSettings,
    CriticSettings,
    GateSettings,
    ActorSettings,
    TaskSettings,
):
    """Every group in one flat record. A new field also needs its earlier value in `stored_settings`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, str_strip_whitespace=True)

    @property
    def benchmark(self) -> Benchmark:
        return find_benchmark(self.env)

    @property
    def actor_spec(self) -> Local | Hosted | None:
        return parse_model(self.model) if find_method(self.method).uses_model else None

    @property
    def critic_spec(self) -> Local | Hosted | Function | Expert | None:
        return parse_critic(self.critic, self.model) if self.has_critic else None

    @property
    def gate_spec(self) -> Rule | Fitted | Function | None:
        return parse_gate(self.gate) if self.has_critic else None

    @property
    def hosted_roles(self) -> list[Literal["actor", "critic"]]:
        """Those that a server plays."""
        specs: dict[Literal["actor", "critic"], object] = {"actor": self.actor_spec, "critic": self.critic_spec}
        return [role for role, spec in specs.items() if isinstance(spec, Hosted)]

    @property
    def is_priced(self) -> bool:
        return self.input_price is not None or self.critic_input_price is not None

    @property
    def may_ask(self) -> bool:
        """Whether the gate can open without a person's help."""
        return self.has_critic and (self.gate != "never" or self.ask_when_stuck)

    @property
    def chooses_to_think(self) -> bool:
        """Whether the actor decides at each step if a thought comes first. Each baseline has a way of its own."""
        return self.think and not self.always_think and find_method(self.method).is_sags_actor

    @property
    def has_critic(self) -> bool:
        return find_method(self.method).has_critic

    @property
    def adapts_by(self) -> str | None:
        """What makes an episode depend on those before it, besides updates."""
        if "experience" in find_method(self.method).options and not self.experience:
            return f"--method {self.method} and no --experience"
        return "--recent-demos" if self.recent_demos else "--critic-budget" if self.critic_budget else None

    @property
    def has_stand_in(self) -> bool:
        """Whether it is a log that another model has scored."""
        return self.method == IMPORTED and self.model is not None

    @property
    def has_own_gate(self) -> bool:
        """Whether the gate is fitted or a user's function, whose scores may be of any size."""
        return not isinstance(parse_gate(self.gate), Rule)

    @property
    def highest_tau(self) -> float:
        """The one that no score is above."""
        return math.inf if self.has_own_gate else HIGHEST_SCORE


def flag(name: str) -> str:
    """A setting's name as it is typed on the command line."""
    return "--" + name.replace("_", "-")


def flags_of(name: str) -> list[str]:
    """With a `--no-` form for a switch that is on by default, or that an adapter or a gate may turn on."""
    can_be_on = Settings.model_fields[name].default is True or name in ("always_think", "ask_when_stuck")
    return [flag(name), flag(f"no_{name}")] if can_be_on else [flag(name)]


def plain_type(name: str) -> type:
    """Whether a setting's values are bools, ints, floats, paths or text."""
    hint = Settings.model_fields[name].annotation
    parts = [get_args(part)[0] if get_origin(part) is Annotated else part for part in (hint, *get_args(hint))]
    return next((kind for kind in (bool, int, float, Path) if kind in parts), str)
