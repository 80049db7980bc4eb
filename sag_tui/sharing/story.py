"""What an episode's page says, whatever its format."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from engine.analysis.export import answer_to
from engine.core.loops import repeated_steps
from engine.core.records import Episode, Run, ScoredAction, Step, probabilities
from engine.store import Store
from sag_tui.step_words import arithmetic, ending_words, verdict
from sag_tui.text import abbreviated, agent_name, critic_name, gate_name, origin_words, plural, share, world_name

_MOST_BARS = 6
_CHOSEN_BY = {"critic": "the critic overruled", "human": "a person chose", "search": "changed"}


@dataclass(frozen=True)
class Share:
    value: float
    figure: str


@dataclass(frozen=True)
class Bar:
    action: str
    prob: Share | None
    critic_prob: Share | None
    marks: list[str]
    """Who wanted it: actor, critic or expert. `wins` is a rescue's."""
    ran: bool


@dataclass(frozen=True)
class StepStory:
    number: int
    action: str
    tags: list[str]
    observation: str
    bars: list[Bar]
    others: str
    """What the bars leave out."""
    before_bars: list[tuple[str, str]]
    after_bars: list[tuple[str, str]]
    """Each a label and its text."""

    @property
    def has_critic_bars(self) -> bool:
        return any(bar.critic_prob is not None for bar in self.bars)


@dataclass(frozen=True)
class Story:
    goal: str
    facts: list[str]
    caveats: list[str]
    outcome: str
    """won, lost or unknown."""
    ending: str
    steps: list[StepStory]
    last_observation: str
    rescue: str
    rescue_steps: list[tuple[int, str, str]]
    """From the changed step on: the number, the action and the answer to it."""


def story_of(store: Store, run: Run, number: int) -> Story:
    episode, found = store.episode(run.id, number), store.rescues(run.id).get(number)
    notes, repeats = store.annotations(run.id, number), set(repeated_steps(episode.steps))
    winning = {found.step: found.action} if found else {}
    rescue, rescue_steps = "", []
    if found:
        branch, own = store.rescued(run.id, found), episode.steps[found.step].action
        change = f'With "{found.action}" in place of "{own}" at step {found.step}'
        rescue = f"{change}, the same agent wins in {plural(len(branch.steps), 'step')}."
        rescue_steps = [(one.number, str(one.action), answer_to(branch, one)) for one in branch.steps[found.step :]]
    return Story(
        goal=episode.goal,
        facts=_facts(run, episode),
        caveats=[*run.caveats, *run.notices],
        outcome={"success": "won", "unknown": "unknown"}.get(str(episode.ending), "lost"),
        ending=ending_words(episode),
        steps=[_step(step, notes, step.number in repeats, winning.get(step.number)) for step in episode.steps],
        last_observation=episode.last_observation.text if episode.last_observation else "",
        rescue=rescue,
        rescue_steps=rescue_steps,
    )


def _facts(run: Run, episode: Episode) -> list[str]:
    settings, calls = run.settings, sum(len(step.critiques) for step in episode.steps)
    tokens = sum(step.tokens for step in episode.steps)
    facts = [
        f"{world_name(settings.env)} {episode.task.id}",
        f"run {run.name or run.id}, episode {episode.number}",
        origin_words(run.origin),
        agent_name(settings),
        f"adapter version {episode.adapter_version}" if episode.adapter_version else "",
        # The agent's name has any other gate.
        f"gate {gate_name(settings)}" if settings.has_critic and settings.gate == "sag" else "",
        f"{plural(calls, 'call')} to critic {critic_name(settings)}" if calls else "",
        f"{abbreviated(tokens)} tokens" if tokens else "",
    ]
    return list(filter(None, facts))


def _step(step: Step, notes: Mapping[int, str], repeats: bool, winning: str | None) -> StepStory:
    tags = {
        _CHOSEN_BY.get(step.chosen_by, ""): step.action != step.actor_action,
        "a repeat": repeats,
        "invalid": step.invalid,
        "another action wins": winning is not None,
    }
    before = [("thought", step.thought)]
    for note in step.deliberation:
        figures = [f"{name} {value:.3g}" for name, value in note.values.items()]
        heading = " · ".join(filter(None, [note.action, *figures]))
        before.append((note.kind, f"{heading}\n{note.text}".strip()))
    after = [("gate", arithmetic(step.gate, would=step.has_stand_in) if step.gate else None)]
    if step.gate and step.gate.parts:
        after.append(("features", ", ".join(f"{name} {part:+.3f}" for name, part in step.gate.parts.items())))
    for critique in step.critiques:
        after += [("hint", critique.hint), ("critic", f"{critique.rationale}\n{verdict(step, critique)}".strip())]
    after += [("attempt ends", step.outcome.closing if step.outcome else None), ("note", notes.get(step.number))]
    bars, others = _bars(step, winning)
    said = [[(label, text) for label, text in part if text] for part in (before, after)]
    shown = [tag for tag, applies in tags.items() if tag and applies]
    return StepStory(step.number, str(step.action), shown, step.observation.text, bars, others, *said)


def _shares(scores: Iterable[ScoredAction]) -> dict[str, Share]:
    return {action.text: Share(action.prob, share(action.prob, action.bound)) for action in scores}


def _bars(step: Step, winning: str | None) -> tuple[list[Bar], str]:
    """The likeliest actions, and any other that somebody wanted."""
    probs = probabilities(step.scores)
    critics = step.critique.action if step.critique else None
    wanted = {"actor": step.actor_action, "critic": critics, "expert": step.expert_action, "wins": winning}
    marked = [action for action in [step.action, *wanted.values()] if action is not None]
    ranked = dict.fromkeys([*(probs or step.observation.actions), *marked])
    shown = [action for rank, action in enumerate(ranked) if rank < _MOST_BARS or action in marked]
    actors, critics_own = _shares(step.scores), _shares(step.critique.scores if step.critique else ())
    marks = {action: [who for who, one in wanted.items() if one == action] for action in shown}
    bars = [Bar(one, actors.get(one), critics_own.get(one), marks[one], one == step.action) for one in shown]
    left = [action for action in ranked if action not in shown]
    together = f", together {sum(probs.get(action, 0) for action in left):.1%}" if probs else ""
    return bars, f"{plural(len(left), 'other action')}{together}" if left else ""
