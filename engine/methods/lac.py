"""LAC-style (Dong et al.): the model imagines what each likely action leads to, and its verdict reweighs them."""

import math
from dataclasses import replace
from functools import partial
from itertools import pairwise

from engine.agent.actor import CUE_TOKENS, build_prompt, choose, longest_action, propose
from engine.agent.context import StepContext
from engine.core.events import Thought
from engine.core.prompt import ACTION_CUE, THOUGHT_CUE, Fragment, Prompt
from engine.core.records import Note, ScoredAction
from engine.models.calls import Call
from engine.models.generation import OnText
from envs.protocol import Briefing, Demonstration

_VERDICT_CUE = "Verdict:"
GOOD, BAD, UNKNOWN = "GOOD", "BAD", "UNKNOWN"
_JUDGING = (
    f'Use your reasoning to judge your last action, and end it with a line "{_VERDICT_CUE} {GOOD}" if that brought '
    f'the goal nearer, "{_VERDICT_CUE} {BAD}" if it was wasted or led away, or "{_VERDICT_CUE} {UNKNOWN}" if it is too '
    "early to say."
)


async def decide(context: StepContext) -> None:
    settings, step, actor = context.settings, context.step, context.actor
    if settings.lac_alpha == 0:
        # The judgements in the history are the critic's too, so a critic with no weight leaves the plain actor.
        await propose(context)
        return
    context = replace(context, briefing=_with_verdicts(context.briefing))
    imagined_step = 2 * settings.thought_tokens + longest_action(actor.chat, context) + 6 * CUE_TOKENS
    prompt, call = build_prompt(context, reserve=settings.rollout_steps * imagined_step), actor.call(step)
    step.thought, odds, judgement = await _judge(context, call, prompt, context.show_writing)
    await context.driver.notice(Thought(step))
    await context.note(Note("verdict", _likeliest(odds)))
    prompt = prompt.then(judgement)
    await choose(context, call, prompt)

    candidates = sorted(step.scores, key=lambda action: -action.score)[: settings.samples]
    rollouts = await actor.map_branches(step, prompt, partial(_imagine, context, prompt), candidates)
    # In the candidates' order, since drafts change which rollout ends first.
    for rollout in rollouts:
        await context.note(rollout)
    step.actor_action = max(rollouts, key=lambda rollout: rollout.values["total"]).action


async def _imagine(context: StepContext, prompt: Prompt, call: Call, candidate: ScoredAction) -> Note:
    settings, chat = context.settings, context.actor.chat
    action, story = candidate.text, []
    for depth in range(settings.rollout_steps):
        if depth:
            action = (await call.generate(prompt, longest_action(chat, context))).text
            story.append(f"▸ {action} ▸")
        prompt = prompt.then(chat.past_action(action), chat.encode(chat.to_user, chat.end_of_turn))
        seen = await call.generate(prompt, settings.thought_tokens, stop=chat.end_of_turn)
        prompt = prompt.then(seen.then(chat.to_assistant + THOUGHT_CUE))
        thought, odds, judgement = await _judge(context, call, prompt)
        prompt = prompt.then(judgement)
        story += [f"“{' '.join(seen.text.split())}”", thought, _likeliest(odds)]
        if _likeliest(odds) != UNKNOWN:
            break
    # Softmax takes the same amount off every score, and this way an unlikely action's prior cannot underflow.
    best = max(context.step.scores, key=lambda scored: scored.score)
    prior, q = candidate.score - best.score + math.log(best.prob), odds[GOOD] - odds[BAD]
    values = {"prior": prior, "Q": q, "total": prior + settings.lac_alpha * q}
    return Note("rollout", " ".join(story), candidate.text, values, prompt)


async def _judge(
    context: StepContext, call: Call, prompt: Prompt, on_text: OnText | None = None
) -> tuple[str, dict[str, float], Fragment]:
    """A line of judgement, each verdict's log-probability after it, and the fragment that leads on to an action."""
    line, said = await call.generate_line(
        prompt, context.settings.thought_tokens, then=f"\n{_VERDICT_CUE}", on_text=on_text
    )
    odds = await call.score_words(prompt.then(said), [GOOD, BAD, UNKNOWN])
    verdict = context.actor.chat.encode(f" {_likeliest(odds)}\n{ACTION_CUE}")
    return line, odds, Fragment(said.text + verdict.text, said.tokens + verdict.tokens)


def _likeliest(odds: dict[str, float]) -> str:
    return max(odds, key=odds.__getitem__)


def _with_verdicts(briefing: Briefing) -> Briefing:
    """The demonstrations are successes, so a step was good unless the next only keeps going with the same verb."""

    def judged(shown: Demonstration) -> Demonstration:
        verbs = [turn.action.partition(" ")[0] for turn in shown.turns]
        verdicts = [UNKNOWN, *(UNKNOWN if last == verb else GOOD for last, verb in pairwise(verbs))]
        turns = zip(shown.turns, verdicts, strict=False)
        return replace(
            shown, turns=tuple(replace(turn, thought=f"{turn.thought}\n{_VERDICT_CUE} {word}") for turn, word in turns)
        )

    return Briefing(f"{briefing.instruction}\n{_JUDGING}", tuple(map(judged, briefing.demonstrations)))
