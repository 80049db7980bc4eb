"""The one settings object. Its fields are also the command line's run options and a settings file's keys."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from engine.core.gate import RULES
from engine.core.method_table import METHODS, find_method
from envs.errors import BadInputError, unknown_name
from envs.paths import expanded
from envs.protocol import Environment, EnvOptions
from envs.registry import Benchmark, find_benchmark, is_location

PAPER_MODEL = "Qwen/Qwen2.5-7B-Instruct"
EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"


def split_probability(spec: str, default: float | None = None) -> tuple[str, float]:
    """`random:0.2` as its name and probability."""
    name, colon, number = spec.partition(":")
    try:
        probability = float(number) if colon or default is None else default
    except ValueError:
        probability = -1
    if not 0 <= probability <= 1:
        raise BadInputError(f"{spec!r} needs a probability from 0 to 1, as in {name}:0.5.")
    return name, probability


def _folded(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _listed(value: object) -> object:
    """Several values may come as a list, as one string with commas, or as both."""
    joined = ",".join(map(str, value)) if isinstance(value, list | tuple) else value
    return [part for part in joined.split(",") if part.strip()] if isinstance(joined, str) else value


def _known_gate(gate: str) -> str:
    if gate.partition(":")[0] == "random":
        split_probability(gate)
    elif gate not in RULES:
        raise unknown_name("gate", gate, [*RULES[:-1], "random:P"])
    return gate


def _known_critic(critic: str) -> str:
    # Model names keep their case; our own words do not need it.
    if critic.lower().partition(":")[0] == "expert":
        split_probability(critic, default=1)
        return critic.lower()
    if critic.lower().partition(":")[0] == "api":
        if not critic[4:].strip():
            raise BadInputError("--critic api: needs the server's name for a model, as in api:gpt-4.1-mini.")
        return f"api:{critic[4:].strip()}"
    return "self" if critic.lower() == "self" else critic


def _known_model(model: str) -> str:
    if model.lower().partition(":")[0] != "api":
        return model
    if not model[4:].strip():
        raise BadInputError("--model api: needs the server's name for a model, as in api:gpt-4.1-mini.")
    return f"api:{model[4:].strip()}"


def _server_address(url: str) -> str:
    parts = urlsplit(url)
    if parts.username or parts.password or parts.query:
        raise BadInputError("--api-base is stored, so it may hold no password or query. Put a key in $OPENAI_API_KEY.")
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise BadInputError(f"--api-base {url} is not a URL. It should look like http://localhost:8000/v1.")
    return url


def environment_name(name: str) -> str:
    return name if is_location(name) else name.lower()


Folded = BeforeValidator(_folded)
Name = Annotated[str, Folded]
UserPath = Annotated[Path, AfterValidator(lambda path: expanded(path).absolute())]


def option(group: str, description: str, default: Any = ..., *, metavar: str | None = None, **limits: Any) -> Any:
    """A field that is also a flag. One without a default gets it from the environment or the method."""
    return Field(default, description=description, json_schema_extra={"group": group, "metavar": metavar}, **limits)


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, str_strip_whitespace=True)

    env: Annotated[str, AfterValidator(environment_name)] = option(
        "Tasks", "alfworld, babyai, webshop, or your own as MODULE:CLASS or FILE.py.", "babyai", metavar="NAME"
    )
    data: UserPath | None = option("Tasks", "The data folder. Default: $ALFWORLD_DATA or $WEBSHOP_DATA.", None)
    split: Name = option(
        "Tasks", "Which split to play; starter needs no data. Default: the test split.", metavar="NAME"
    )
    task_type: Annotated[tuple[Name, ...], BeforeValidator(_listed)] = option(
        "Tasks", "Only tasks of this type. Repeat it for several.", (), metavar="TYPE"
    )
    task: Annotated[tuple[str, ...], BeforeValidator(_listed)] = option(
        "Tasks", "Only this task. Repeat it for several.", (), metavar="ID"
    )
    episodes: int | None = option("Tasks", "How many tasks to play. Default: all.", None, ge=1, le=1_000_000)
    max_steps: int = option("Tasks", "The step cap. Default: 50 on ALFWorld, 30 on BabyAI, 15 on WebShop.", ge=1)
    seed: int = option("Tasks", "Picks the tasks and fixes every random draw.", 0, ge=0)
    order_seed: int | None = option("Tasks", "Play the same tasks in another order.", None, ge=0)
    all_actions: bool = option("Tasks", "On BabyAI, offer all six actions, even those that change nothing.", False)
    goals: Annotated[Literal["human", "synthetic"], Folded] = option(
        "Tasks", "WebShop's goals: human or synthetic.", "human", metavar="KIND"
    )

    method: Name = option("Actor", f"One of {', '.join(METHODS)}.", "sag", metavar="NAME")
    model: Annotated[str, Field(min_length=1), AfterValidator(_known_model)] | None = option(
        "Actor",
        "A Hugging Face causal model by name or path, or api:MODEL. Default: one that fits the device.",
        None,
        metavar="NAME",
    )
    adapter: str | None = option(
        "Actor", "Start from a PEFT folder, a run's last adapter, starter, or none.", None, metavar="WHICH"
    )
    think: bool = option("Actor", "Write a line of reasoning before each action.", True)
    thought_tokens: int = option("Actor", "The longest thought; 100 for react and reflexion.", 48, ge=1)
    queries: int = option("Actor", "Distinct queries that the actor writes on a search page.", 4, ge=1, le=12)
    demos: int = option("Actor", "Demonstrations in the prompt.", 2, ge=0, le=2)
    recent_demos: int = option("Actor", "Also show this many of the run's latest successes of the same type.", 0, ge=0)
    length_norm: bool = option("Actor", "Divide an action's log-probability by its token count.", False)
    max_context: int = option("Actor", "Tokens of context before old history is dropped.", 8192, ge=64)
    device: Name = option("Actor", "auto, cpu, mps, cuda, cuda:N, or cards to span: cuda:0,cuda:1.", "auto")
    dtype: Annotated[Literal["auto", "float32", "bfloat16", "float16"], Folded] = option(
        "Actor", "auto (bfloat16 on CUDA, else float32), float32, bfloat16 or float16.", "auto", metavar="NAME"
    )
    quantize: Annotated[Literal["4bit"] | None, Folded] = option(
        "Actor", "4bit: load the weights as NF4, for a small card.", None, metavar="HOW"
    )
    batch: int | None = option("Actor", "Episodes that eval plays at once. Default: up to 8.", None, ge=1, le=256)
    speculate: bool = option("Actor", "Draft several tokens a pass. The text is the same either way.", True)

    gate: Annotated[Name, AfterValidator(_known_gate)] = option(
        "Gate", "sag, entropy, margin, always, never or random:P.", "sag", metavar="RULE"
    )
    tau: float = option("Gate", "Ask the critic when the gate score is above this.", 0.3, ge=0, le=2)
    delta: float = option("Gate", "A margin below this adds 1. Default: 1.0 on BabyAI and WebShop, else 0.4.", ge=0)
    critic_budget: float | None = option(
        "Gate", "Set tau so that about this share of the steps asks the critic.", None, gt=0, lt=1
    )
    cooldown: int = option("Gate", "Steps for which the gate stays shut after a critic call.", 0, ge=0)

    critic: Annotated[str, AfterValidator(_known_critic)] = option(
        "Critic", "self (the backbone), a second model, api:MODEL, or the simulated expert:P.", "self", min_length=1
    )
    critic_choice: Annotated[Literal["score", "parse"], Folded] = option(
        "Critic", "score the actions after the rationale, or parse one from free text.", "score", metavar="HOW"
    )
    critic_device: Name | None = option("Critic", "The critic's device. Default: the actor's.", None)
    critic_prompt: UserPath | None = option("Critic", "A text file that replaces the critic's role prompt.", None)
    critic_role: str | None = None
    """That file's text, so that the stored run does not depend on the file."""
    rationale_tokens: int = option("Critic", "The longest rationale.", 96, ge=1)

    samples: int = option(
        "Other methods",
        "Answers or actions weighed a step. Default: debate 3, cer 10, lac 5, retrospex 4.",
        ge=1,
        le=64,
    )
    temperature: float = option(
        "Other methods", "Default: debate and cer 1.0, retrospex 0.9, traj-bootstrap 0.1.", ge=0, le=10
    )
    thought_turns: bool = option("Other methods", "react, reflexion: a thought takes a step of its own.", False)
    attempts: int = option("Other methods", "reflexion: tries at each task. Default: 3.", ge=1, le=100)
    rounds: int = option("Other methods", "debate: rounds, the opening one included.", 2, ge=1, le=10)
    confidence: Annotated[Literal["action", "objects", "none"], Folded] = option(
        "Other methods", "cer: what weighs a chain: action, objects (too) or none.", "action", metavar="WHAT"
    )
    lac_alpha: float = option("Other methods", "lac: the weight of Q against the actor's log-probability.", 1.0, ge=0)
    rollout_steps: int = option("Other methods", "lac: the most steps imagined for an action.", 4, ge=1, le=20)
    examples: int = option("Other methods", "traj-bootstrap: episodes retrieved.", 6, ge=1)
    experience: Annotated[str | None, BeforeValidator(lambda run: run if run is None else str(run))] = option(
        "Other methods", "retrospex, traj-bootstrap: the finished run to learn from.", None, metavar="RUN"
    )
    embedder: str = option("Other methods", "retrospex, traj-bootstrap: the sentence encoder.", EMBEDDER, min_length=1)
    iql_epochs: int = option("Other methods", "retrospex: its critic's passes over the experience.", 2, ge=1)
    actor_decay: float = option(
        "Other methods", "retrospex: the actor's weight is this to the step. Default: 0.95; WebShop 0.9.", ge=0, le=1
    )
    actor_floor: float = option(
        "Other methods", "retrospex: the actor's least weight. Default: 0.6; WebShop 0.5.", ge=0, le=1
    )

    api_base: Annotated[str, AfterValidator(_server_address)] | None = option(
        "Hosted model", "An OpenAI-compatible server. The key comes from $OPENAI_API_KEY.", None, metavar="URL"
    )
    api_timeout: float = option("Hosted model", "Seconds to wait for each attempt.", 60.0, gt=0)
    api_retries: int = option("Hosted model", "Further attempts after a time-out, a 429 or a 5xx.", 2, ge=0, le=10)
    input_price: float | None = option("Hosted model", "Dollars for a million prompt tokens.", None, ge=0)
    output_price: float | None = option("Hosted model", "Dollars for a million output tokens.", None, ge=0)
    max_cost: float | None = option("Hosted model", "Stop before the run costs more dollars than this.", None, gt=0)

    sft_every: int = option("Learning", "Train after this many successes; 0 is off. Default: 10 for sag.", ge=0)
    sft_target: Annotated[Literal["action", "thought+action"], Folded] = option(
        "Learning", "What the loss covers: action or thought+action.", "action", metavar="WHAT"
    )
    sft_steps: int = option("Learning", "Optimiser steps an update.", 10, ge=1)
    sft_pairs: int = option("Learning", "Context and action pairs an optimiser step, at least.", 16, ge=1)
    learning_rate: float = option("Learning", "AdamW's learning rate.", 5e-5, gt=0)
    max_grad_norm: float = option("Learning", "Clip the gradient's norm at this.", 1.0, gt=0)
    lora_rank: int = option("Learning", "The adapter's rank.", 8, ge=1, le=1024)
    lora_alpha: int = option("Learning", "The adapter's scale, times its rank.", 16, ge=1)
    lora_dropout: float = option("Learning", "Dropout on the adapter's input.", 0.05, ge=0, lt=1)
    keep_adapters: Annotated[Literal["all", "last"], Folded] = option(
        "Learning", "Which adapters stay in the database: all or last.", "all", metavar="WHICH"
    )
    train_on_steered: bool = option("Learning", "Also train on successes that a person steered.", False)

    name: str | None = option("Run", "A name to refer to the run by.", None, min_length=1)
    preset: Annotated[Literal["paper"] | None, Folded] = option(
        "Run", "paper: the authors' model and options.", None, metavar="NAME"
    )

    @model_validator(mode="before")
    @classmethod
    def _fill_unused(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Values for the methods that ignore these, and for runs stored before they existed."""
        return {"samples": 1, "temperature": 0, "attempts": 1, "actor_decay": 1, "actor_floor": 1} | given

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if (self.input_price is None) != (self.output_price is None) or (self.max_cost and self.input_price is None):
            raise BadInputError("A cost needs both --input-price and --output-price, in dollars a million tokens.")
        if not (self.hosted_actor or self.critic.startswith("api:")) and (
            self.api_base or self.input_price is not None
        ):
            raise BadInputError(
                "--api-base and prices are for a hosted model. Add --critic api:MODEL or --model api:MODEL."
            )
        if self.name and (self.name == "last" or self.name.isdecimal()):
            raise BadInputError(f"--name {self.name} would be read as a run's id or as `last`. Choose another name.")
        if self.sft_target == "thought+action" and not self.think:
            raise BadInputError("--sft-target thought+action needs thoughts. Leave out --no-think.")
        return self

    @property
    def benchmark(self) -> Benchmark:
        return find_benchmark(self.env)

    def open_environment(self, on_progress: Callable[[str, float], None] = lambda doing, share: None) -> Environment:
        chosen = self.split, self.task_type, self.data, self.seed, self.episodes, self.all_actions, self.goals
        return self.benchmark.open(EnvOptions(*chosen, on_progress))

    @property
    def hosted_critic(self) -> str | None:
        return self.critic.removeprefix("api:") if self.critic.startswith("api:") and self.has_critic else None

    @property
    def hosted_actor(self) -> str | None:
        hosted = self.model and self.model.startswith("api:") and find_method(self.method).uses_model
        return str(self.model).removeprefix("api:") if hosted else None

    @property
    def hosted_role(self) -> str | None:
        return "actor" if self.hosted_actor else "critic" if self.hosted_critic else None

    @property
    def has_critic(self) -> bool:
        return find_method(self.method).has_critic

    def cost(self, prompt_tokens: int, output_tokens: int) -> float:
        """Of a hosted call, in dollars."""
        return (prompt_tokens * (self.input_price or 0) + output_tokens * (self.output_price or 0)) / 1e6

    @property
    def critic_is_simulated(self) -> bool:
        return self.critic.partition(":")[0] == "expert" and self.has_critic
