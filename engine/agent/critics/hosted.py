"""A hosted model as the critic."""

import time
from dataclasses import asdict, dataclass

from engine.agent.actor import ACTION_CUE
from engine.agent.context import StepContext
from engine.agent.critics.brief import RATIONALE_CUE, Brief
from engine.core.actions import parse_action
from engine.core.prompt import Fragment, Prompt, turns_to_drop
from engine.core.records import Critique, Usage
from engine.models.hosted.client import HostedModel
from engine.models.hosted.cues import lines_of, sections
from engine.models.quoting import ANY_MODEL

_ANSWER_TOKENS = 48


@dataclass(frozen=True)
class HostedCritic:
    model: HostedModel

    async def critique(self, context: StepContext, hint: str | None) -> Critique:
        settings, step, brief, count = context.settings, context.step, Brief.of(context, hint), self.model.count_tokens
        task, max_tokens = f"Task:{brief.task}", settings.rationale_tokens + _ANSWER_TOKENS
        opening, reserve = count(brief.system) + count(task), count(brief.question) + max_tokens
        dropped = turns_to_drop(opening, list(map(count, brief.turns)), reserve, settings.max_context)
        system, *user = map(ANY_MODEL.quote, [brief.system, task, *brief.turns[dropped:], brief.question])

        started = time.perf_counter()
        reply = await self.model.ask([("system", system), ("user", "".join(user))], max_tokens, answers=_concludes)
        seconds = time.perf_counter() - started
        step.usage.append(Usage("critic", **asdict(reply.bill), seconds=seconds, estimated=reply.estimated))
        rationale, answer = split_reply(ANY_MODEL.unquote(reply.text))
        prompt = Prompt(tuple(Fragment(text, ()) for text in [f"{system}\n\n", *user]))
        action = parse_action(answer, step.observation.actions)
        return Critique(action, rationale, answer=answer, hint=hint, prompt=prompt, error=reply.error)


def _concludes(reply: str) -> bool:
    """An action before the rationale may be the proposal, quoted."""
    cues = [cue for cue, text in sections(reply, RATIONALE_CUE, ACTION_CUE) if text]
    return cues[-2:] == [RATIONALE_CUE, ACTION_CUE]


def split_reply(reply: str) -> tuple[str, str]:
    """The rationale and the stated action of a whole reply. Without a cue, its last line is taken as the action."""
    parts = sections(reply, RATIONALE_CUE, ACTION_CUE)
    # A critic may quote the proposal before it gives its own, so the last of each counts.
    latest = dict(parts)
    answer = lines_of(latest[ACTION_CUE])[:1] if ACTION_CUE in latest else lines_of(parts[-1][1])[-1:]
    return latest.get(RATIONALE_CUE, latest[""]), "".join(answer)
