"""What a run consists of. The loop fills these in, the store keeps them, and every display reads them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from engine.core.gate import Gate
from engine.core.prompt import Prompt
from engine.core.settings import Settings
from envs.protocol import Observation, Task

Role = Literal["actor", "critic"]
AdapterSlot = Literal["actor", "critic", "trial"]
"""A model holds an adapter for each role, and one more to be tried or trained while those are in use."""
Chooser = Literal["actor", "critic", "human", "search"]
Ending = Literal["success", "failure", "step_limit", "interrupted", "error", "unknown"]
"""Only a log that was imported can leave it unknown."""
STAND_IN = "stand-in"
"""The kind of note on an imported step whose scores and gate are another model's than the one that took it."""
RunStatus = Literal["running", "finished", "interrupted", "failed"]


@dataclass(frozen=True)
class ScoredAction:
    text: str
    token_ids: tuple[int, ...]
    """The action's tokens and the end marker."""
    token_texts: tuple[str, ...]
    token_logprobs: tuple[float, ...]
    score: float
    """What the softmax takes: `logprob`, or its mean over the tokens under --length-norm."""
    prob: float
    bound: float | None = None
    """For one that a server was not asked about to its end: the most that `prob` can be. That is then an estimate."""

    @property
    def logprob(self) -> float:
        """Where there is a `bound`, the most that it can be. Scores by labels and by samples have no tokens."""
        return sum(self.token_logprobs) if self.token_ids else self.score


def top_action(actions: list[ScoredAction]) -> ScoredAction:
    """Ties go to the first in the environment's order."""
    return max(actions, key=lambda action: action.score)


def probabilities(actions: Iterable[ScoredAction]) -> dict[str, float]:
    """Each action's, from the likeliest down."""
    return {action.text: action.prob for action in sorted(actions, key=lambda action: -action.score)}


def bounds(actions: Iterable[ScoredAction]) -> dict[str, float]:
    """The most that each action's probability can be, for those where only that is known."""
    return {action.text: action.bound for action in actions if action.bound is not None}


@dataclass
class Usage:
    """The cost of one model call: a prompt and the answer to it, however many passes that took."""

    role: Role
    prompt_tokens: int = 0
    output_tokens: int = 0
    scored_tokens: int = 0
    """Tokens of all the candidate actions."""
    computed_tokens: int = 0
    seconds: float = 0.0
    estimated: bool = False
    """A server gave no counts, so these come from the actor's tokeniser."""
    generated_tokens: int = 0
    """Tokens that a local model chose, the ones that end a line included."""
    generation_passes: int = 0
    """Forward passes that chose them. Drafts make these fewer."""
    cached_tokens: int = 0
    """Of the billed prompts', those that a server read from its cache."""
    cache_write_tokens: int = 0
    """Of the billed prompts', those that a server charges for writing to its cache."""
    billed_prompt_tokens: int = 0
    """Over all its requests. To score exactly, a server may be sent one prompt many times."""
    billed_output_tokens: int = 0
    requests: int = 0

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.output_tokens


@dataclass(frozen=True)
class Critique:
    action: str | None
    """None when the reply named no admissible action."""
    rationale: str
    answer: str | None = None
    """The text that was parsed, under --critic-choice parse."""
    simulated: bool = False
    hint: str | None = None
    prompt: Prompt | None = None
    error: str | None = None
    """Why a hosted call failed."""
    scores: tuple[ScoredAction, ...] = ()
    """Its distribution over the admissible actions, if it scored them."""
    outweighed: bool = False
    """It named another action, but the actor was too sure of its own to give way."""

    @property
    def parsed(self) -> bool:
        return self.action is not None

    @property
    def advice(self) -> str | None:
        """The action that is to run in place of the actor's, if any."""
        return None if self.outweighed else self.action


@dataclass(frozen=True)
class Note:
    """A piece of a method's deliberation, such as a vote or a rollout. Displays show any kind in the same way."""

    kind: str
    text: str = ""
    action: str | None = None
    """The admissible action that it is about."""
    values: dict[str, float] = field(default_factory=dict)
    prompt: Prompt | None = None
    """The prompt behind it, where that is not the step's own."""


@dataclass(frozen=True)
class Outcome:
    reward: float
    done: bool
    """Also true at the step cap."""
    success: bool
    closing: str | None = None
    """The environment's answer, where that ended a failed attempt and another follows from a reset."""


@dataclass
class Step:
    """One decision. Its fields fill as the step goes on."""

    number: int
    observation: Observation
    expert_action: str | None = None
    thought: str | None = None
    prompt: Prompt | None = None
    """The context in which the actions were scored."""
    dropped_turns: int = 0
    scores: list[ScoredAction] = field(default_factory=list)
    actor_action: str | None = None
    proposed_gate: Gate | None = None
    """The gate under the run's own settings."""
    gate: Gate | None = None
    """The gate in force, after any override."""
    critiques: list[Critique] = field(default_factory=list)
    proposed_action: str | None = None
    """What was about to run when a person had their first chance to change it."""
    action: str | None = None
    chosen_by: Chooser = "actor"
    steered: bool = False
    outcome: Outcome | None = None
    usage: list[Usage] = field(default_factory=list)
    attempt: int = 0
    deliberation: list[Note] = field(default_factory=list)
    invalid: bool = False
    """The action was not admissible."""
    synthetic_observation: str | None = None
    """What the agent is told instead, where the action does not reach the environment."""
    gives_up: bool = False
    """The attempt ends after this step."""
    embedded_tokens: int = 0

    def charge(self, role: Role) -> Usage:
        """Open the account of another model call."""
        self.usage.append(Usage(role))
        return self.usage[-1]

    @property
    def wasted(self) -> bool:
        return self.invalid or self.synthetic_observation is not None

    @property
    def is_corrected(self) -> bool:
        """Whether a person or a search ran another action than the actor's."""
        return self.steered and self.action != self.actor_action and not self.wasted

    @property
    def has_stand_in(self) -> bool:
        return any(note.kind == STAND_IN for note in self.deliberation)

    @property
    def critique(self) -> Critique | None:
        return self.critiques[-1] if self.critiques else None

    @property
    def tokens(self) -> int:
        return sum(call.tokens for call in self.usage)

    @property
    def computed_tokens(self) -> int:
        return sum(call.computed_tokens for call in self.usage)

    @property
    def seconds(self) -> float:
        return sum(call.seconds for call in self.usage)


@dataclass
class Episode:
    run: int
    number: int
    task: Task
    goal: str
    adapter_version: int = 0
    steps: list[Step] = field(default_factory=list)
    """The finished steps."""
    ending: Ending | None = None
    error: str | None = None
    last_observation: Observation | None = None
    """What followed the last finished step."""

    @property
    def attempt(self) -> int:
        """The one that is in play or was the last, from 0."""
        return sum(step.outcome is not None and step.outcome.closing is not None for step in self.steps)

    @property
    def exemplary_steps(self) -> list[Step]:
        """What a success has to teach: the admissible actions of its last attempt."""
        attempt = self.attempt
        return [step for step in self.steps if step.attempt == attempt and not step.wasted]


@dataclass(frozen=True)
class EpisodeSummary:
    """An episode's totals, without its steps."""

    number: int
    task: Task
    goal: str
    adapter_version: int
    ending: Ending | None
    steered: bool
    steps: int
    critic_calls: int
    tokens: int
    computed_tokens: int
    seconds: float
    mean_gate_score: float | None
    reward: float
    """Of the last step."""
    attempts: int = 1
    retried_steps: int = 0
    """Those of its steps that belong to attempts before the last."""
    invalid_actions: int = 0
    embedded_tokens: int = 0
    repeats: int = 0
    """Steps that did again what an earlier one did, which is how a loop shows."""

    @property
    def complete(self) -> bool:
        return self.ending not in (None, "interrupted")


@dataclass(frozen=True)
class Update:
    """One round of fine-tuning."""

    version: int
    after_episode: int
    episodes: int
    """Successful episodes in the buffer."""
    pairs: int
    losses: tuple[float, ...]
    training_tokens: int
    seconds: float
    diverged: bool = False
    """The loss stopped being finite, so this version has the weights of the one before."""


@dataclass(frozen=True)
class Adapter:
    """A PEFT adapter's two files, and the state to go on training it."""

    config: str
    weights: bytes
    optimiser: bytes | None = None


@dataclass(frozen=True)
class Preparation:
    """What a method learnt from another run before it played."""

    weights: bytes
    transitions: int
    updates: int
    seconds: float


@dataclass(frozen=True)
class Origin:
    """Where a fork leaves the episode it came from: it shares the steps before this one."""

    run: int
    episode: int
    step: int


@dataclass(frozen=True)
class Rollout:
    """A stored episode with one action changed, after which the agent played on by itself."""

    episode: int
    step: int
    action: str
    source: str
    """Why it was tried."""
    ending: Ending
    steps: int
    tokens: int
    seconds: float


@dataclass(frozen=True)
class CallValue:
    """How an episode ends with and without a critic call at one of its steps."""

    episode: int
    step: int
    advice: str | None
    won_with: bool
    won_without: bool

    @property
    def gain(self) -> int:
        return self.won_with - self.won_without


@dataclass(frozen=True)
class Run:
    id: int
    name: str | None
    created_at: str
    status: RunStatus
    settings: Settings
    provenance: dict[str, Any]
    tasks: list[Task]
    origin: Origin | None
    predates: frozenset[str] = frozenset()
    """The settings that did not exist when it was made."""
    unknown_settings: dict[str, Any] = field(default_factory=dict)
    """Stored options and values that this install does not have. Such a run can be read, but not played."""

    @property
    def caveats(self) -> list[str]:
        """Why this run's scores are not the benchmark's own."""
        trained = [
            f"The {role}'s adapter was trained on {len(episodes)} of this run's tasks. Judge it on others."
            for role, episodes in sorted(self.provenance.get("trained_on", {}).items())
        ]
        return [*self.provenance.get("dataset", {}).get("caveats", []), *trained]

    @property
    def has_effects(self) -> bool:
        """Whether its world offered tools, and did not say that their calls may be made again."""
        return bool(self.provenance.get("effects"))

    @property
    def notices(self) -> list[str]:
        """Where a hosted model could not be asked, or did not answer, as the settings say."""
        return list(self.provenance.get("notices", []))
