"""Score a step again under the adapter before its own, to see what an update did. Nothing is stored."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from engine.agent.agent import Agent
from engine.core.gate import normalised_entropy, top_two_margin
from engine.core.prompt import Prompt
from engine.core.records import Adapter, Episode, Step, Usage
from engine.core.settings import Settings
from engine.core.validation import changed
from engine.models.requests import Branch, Reply
from engine.models.scheduled import ScheduledCall
from engine.run.resume import check_playable
from engine.run.starting import EpisodeStarter
from engine.store import Store
from envs.errors import BadInputError


@dataclass(frozen=True)
class Predecessor:
    """The actor as it was before an episode's adapter."""

    version: int
    adapter: Adapter | None
    """None for the bare backbone."""


def find_predecessor(store: Store, episode: Episode) -> Predecessor:
    """What came before the episode's adapter, or a refusal that says why it cannot be had. It needs no model."""
    root, version = store.root(episode.run).id, episode.adapter_version
    if version:
        return Predecessor(version - 1, store.adapter(root, version - 1))
    if store.adapter(root, 0) is None:
        raise BadInputError("There is no earlier adapter: this episode had none, and came before any update.")
    return Predecessor(0, None)


def scoring_settings(store: Store, episode: Episode) -> Settings:
    """The settings that load the episode's actor alone, with no critic and no embedder."""
    run = store.run(episode.run)
    check_playable(run)
    return changed(run.settings, method="scored")


async def prepare_actor(agent: Agent, store: Store, episode: Episode, predecessor: Predecessor) -> None:
    """Ready an agent that did not play the episode for `rescore`, or refuse it. No episode may be in play."""
    root = store.root(episode.run)
    # Scoring a stored prompt needs no world, so that may have changed.
    root = replace(root, provenance=root.provenance | {"world": None})
    await EpisodeStarter(agent, root, store).activate(predecessor.version)


async def rescore(step: Step, predecessor: Predecessor, agent: Agent) -> Step:
    """The scores and the gate that the predecessor gives after the step's own prompt, thought included.

    The agent may be in the middle of an episode of that run, or of an update.
    """
    from engine.models.local.swapping import answer_under

    model, adapter = agent.actor, predecessor.adapter
    assert model is not None and step.prompt is not None

    async def ask(prompt: Prompt, branches: Sequence[Branch]) -> Reply:
        return await model.scheduler.work(answer_under, model, adapter, prompt, branches)

    call = ScheduledCall(model.session("actor", agent.settings.max_context), ask, Usage("actor"))
    actions = [action.text for action in step.scores]
    scored = await call.score(step.prompt, actions, length_norm=agent.settings.length_norm)
    scores = [action.score for action in scored]
    gate = step.gate and replace(step.gate, entropy=normalised_entropy(scores), margin=top_two_margin(scores))
    return Step(step.number, step.observation, scores=scored, gate=gate)
