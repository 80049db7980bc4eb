"""What a critic is told, as text, whichever model reads it."""

from dataclasses import dataclass

from engine.agent.candidates import listed_actions
from engine.agent.context import StepContext
from engine.core.prompt import ACTION_CUE, RATIONALE_CUE
from engine.core.records import Step
from engine.models.chat import ChatFormat
from envs.protocol import TRY_SOMETHING_NEW

ROLE = (
    "You advise an agent that is unsure of its next move. Take stock of its history: what it holds, what it has tried "
    "or searched, and what is left to do. Check the target against the task, avoid loops and actions that have already "
    "failed, and choose the best admissible action."
)
ROLE_WITH_PROPOSAL = (
    "You review the next move of an agent that is working on a task. Check that the move is aimed at what the task "
    "names. Look in the history for loops and for actions that have already failed. Keep the proposed action if it "
    "is sound, and otherwise replace it with a better admissible one."
)
_ROLE_IN_TURNS = f'When in doubt, take stock. End with "{TRY_SOMETHING_NEW}" to rule out the actions that were tried.'
_REPLY = 'Reply with {} after "{}", then one admissible action after "{}".'


@dataclass(frozen=True)
class Brief:
    """The history only grows, so a cache loses nothing but the question at its end. All but `system` is quoted."""

    system: str
    task: str
    turns: list[str]
    question: str

    @classmethod
    def of(cls, context: StepContext, hint: str | None, chat: ChatFormat) -> "Brief":
        """It holds nothing that the actor thought or proposed, except under --show-proposal."""
        hints = [f"A hint from the user: {hint}"] if hint else []
        if context.settings.critic_recall == "turns":
            return cls._in_turns(context, hints, chat)
        brief = cls._in_one_message(context, hints)
        return cls(brief.system, chat.quote(brief.task), [*map(chat.quote, brief.turns)], chat.quote(brief.question))

    @classmethod
    def _in_one_message(cls, context: StepContext, hints: list[str]) -> "Brief":
        settings = context.settings
        if settings.show_proposal:
            role, length, question = ROLE_WITH_PROPOSAL, "one short sentence", _about_proposal(context.step, hints)
        else:
            role, length, question = ROLE, "one line of reasoning", _blind(context, hints)
        reply = _REPLY.format(length, RATIONALE_CUE, ACTION_CUE)
        system = f"{settings.critic_role or role}\n{reply}\n\nThe agent was told:\n{context.briefing.instruction}"
        goal = f" {context.episode.goal}\n"
        seen = [f"Observation: {step.observation.text}\n" for step in [*context.episode.steps, context.step]]
        done = [f"{ACTION_CUE} {step.action}\n" for step in context.episode.steps]
        if settings.critic_recall == "actions":
            return cls(system, goal, done, seen[-1] + "\n".join(question))
        turns = [action + result for action, result in zip(done, seen[1:], strict=True)]
        return cls(system, goal + seen[0], turns, "\n".join(question))

    @classmethod
    def _in_turns(cls, context: StepContext, hints: list[str], chat: ChatFormat) -> "Brief":
        """The conversation as the actor has it, so that a critic taught from the actor's adapter keeps its skill."""
        settings, steps = context.settings, [*context.episode.steps, context.step]
        reply = _REPLY.format("one line of reasoning", RATIONALE_CUE, ACTION_CUE)
        system = f"{context.briefing.instruction}\n{settings.critic_role or _ROLE_IN_TURNS}\n{reply}"
        remarks = [f"Proposed action: {context.step.actor_action}"] * settings.show_proposal + hints
        seen = [step.observation.text for step in steps]
        seen[-1] = "\n".join([seen[-1], *remarks])
        turns = [
            f"{chat.to_assistant}{ACTION_CUE} {chat.spelled(action)}{chat.end_of_turn}{chat.answer_to(action, result)}"
            for action, result in zip([str(step.action) for step in steps[:-1]], seen[1:], strict=True)
        ]
        return cls(system, chat.quote(f" {context.episode.goal}\n{seen[0]}"), turns, "")


def _blind(context: StepContext, hints: list[str]) -> list[str]:
    """The actions that were tried stand apart, since a small model cannot work that out from a long history."""
    actions, taken = listed_actions(context.step), {past.action for past in context.episode.steps}
    tried, untried = [one for one in actions if one in taken], [one for one in actions if one not in taken]
    gist = context.briefing.gist
    return [
        *(["Admissible actions, tried before:", *tried] if tried else []),
        *(["Admissible actions, not tried yet:", *untried] if untried else []),
        *hints,
        f"Task: {context.episode.goal}",
        # It comes last, since SmolLM3-3B took no notice of it in the system prompt. A user's hint takes its place.
        *([f"That takes these steps: {gist}. Which step is next?"] if gist and not hints else []),
    ]


def _about_proposal(step: Step, hints: list[str]) -> list[str]:
    proposal = ["Admissible actions:", *step.observation.actions, "", f"Proposed action: {step.actor_action}"]
    return [*proposal, *hints, "Should the agent keep or replace the proposed action, and why?"]
