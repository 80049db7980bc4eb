"""A step's verdicts and an episode's ending in words, for the inspector and an episode's page alike."""

from engine.core.gate import RULES, Gate
from engine.core.records import Critique, Episode, Step, probabilities
from sag_tui.text import plural


def arithmetic(gate: Gate, *, would: bool = False) -> str:
    margin, delta = told_apart(gate.margin, gate.delta)
    score, tau = told_apart(gate.score, gate.tau)
    above = gate.score > gate.tau
    terms = {"entropy": f"H {gate.entropy:.2f}", "margin": f"[m {margin} {'<' if gate.narrow else '≥'} {delta}]"}
    working = f"{terms.get(gate.rule) or ' + '.join(terms.values())} = {score} {'>' if above else '≤'} {tau}"
    if gate.has_own_scale:
        working = f"{'expected gain' if gate.parts else 'your score'} {score} {'>' if above else '≤'} {tau}"
    elif gate.answer is not None:
        working = f"your gate says {'yes' if gate.answer else 'no'}"
    elif gate.rule not in RULES:
        working = f"score {score}, rule “{gate.rule}”"
    verdict = (
        ("ask the critic" if gate.open else "no critic") if not would else f"would {'' if gate.open else 'not '}ask"
    )
    if gate.forced is not None:
        return f"{working}, forced {'open' if gate.open else 'shut'}: {verdict}"
    if gate.cooling:
        return f"{working}, asked enough for now: {verdict}"
    if gate.verdict.reason == "stuck":
        return f"{working}, {'and' if above else 'but'} stuck in a repeat: {verdict}"
    if gate.rule in ("always", "never", "random"):
        return f"{working}, rule “{gate.rule}”: {verdict}"
    return f"{working}, {verdict}"


def told_apart(value: float, threshold: float) -> tuple[str, str]:
    """With enough digits that an inequality between them reads as true."""
    digits = next((n for n in range(2, 7) if f"{value:.{n}f}" != f"{threshold:.{n}f}"), 2)
    return f"{value:.{digits}f}".replace("inf", "∞"), f"{threshold:.{digits}f}".replace("inf", "∞")


def verdict(step: Step, critique: Critique) -> str:
    if critique.error:
        words = f"The call failed: {critique.error}"
    elif not critique.parsed:
        words = f"Could not be parsed: “{critique.answer}”" if critique.answer is not None else "Named no action"
    elif critique.action == step.actor_action:
        words = "Agreed"
    else:
        outcome = "Wanted, but was outweighed" if critique.outweighed else "Overruled"
        words = f"{outcome}: {critique.action}{_sureness(step, critique)}"
    return f"{words} (simulated)" if critique.simulated else words


def _sureness(step: Step, critique: Critique) -> str:
    """How sure each side was of its own action, or why the critic's is not its likeliest."""
    actor, critic = probabilities(step.scores), probabilities(critique.scores)
    if step.actor_action not in actor or critique.action not in critic:
        return ""
    if critic[likeliest := max(critic, key=critic.__getitem__)] > critic[critique.action]:
        return f" (it may not repeat {likeliest})"
    return f" ({critic[critique.action]:.0%} sure, against the actor's {actor[step.actor_action]:.0%})"


def scored_when(step: Step) -> str:
    """Which distribution the gate read. A thought that names its action leaves little doubt."""
    if step.has_stand_in:
        return "a stand-in's"
    return "scored after the thought" if step.thought else "scored with no thought"


def ending_words(episode: Episode) -> str:
    attempts = f" over {episode.attempt + 1} attempts" if episode.attempt else ""
    steps = plural(len(episode.steps), "step") + attempts
    gave_up = bool(episode.steps) and episode.steps[-1].gives_up
    # A log has no other action that could have been taken.
    last = episode.steps[-1] if episode.steps else None
    had_choice = not (last and (last.has_stand_in or last.observation.actions == (last.action,)))
    failure = "Gave up" if gave_up else "Wrong final action" if had_choice else "Failed"
    return {
        None: f"In play after {steps}.",
        "success": f"✓ Success in {steps}.",
        "failure": f"✗ {failure} after {steps}.",
        "step_limit": f"✗ Out of steps after {len(episode.steps)}{attempts}.",
        "unknown": f"Ended after {steps}. The log does not say how well.",
        "interrupted": f"Left after {steps}.",
        "error": f"✗ Error after {steps}: {episode.error}",
    }[episode.ending]
