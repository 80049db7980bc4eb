"""Score a step again under a variant of its actor, and put the run's own gate to that. No step is stored."""

from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from typing import Any

from engine.agent.actor import with_thought
from engine.agent.agent import Agent, load_functions
from engine.agent.context import EpisodeModels, StepContext
from engine.agent.gating import gate_for
from engine.config.environment import open_environment
from engine.core.daemon import DaemonThread
from engine.core.events import Driver
from engine.core.prompt import Prompt
from engine.core.records import Episode, Step, probabilities, top_action
from engine.core.references import with_version
from engine.core.settings import Settings
from engine.core.validation import changed
from engine.models.calls import ModelSession
from engine.run.identity import check_same_functions, check_same_world
from engine.run.resume import check_same_models
from engine.run.threaded import ThreadedEnvironment, closed_afterwards
from engine.run.variant import Variant
from engine.store import Store
from envs.errors import BadInputError
from envs.protocol import Briefing
from envs.tool_calls import Tool, parse_call


def previous_adapter(store: Store, episode: Episode) -> Variant | None:
    """The actor as it was before the episode's adapter, if it had one."""
    root, version = store.root(episode.run).id, episode.adapter_version
    started_bare = store.adapter(root, 0) is None
    if started_bare and not version:
        return None
    if version <= started_bare:
        return Variant.of(store, episode, {"adapter": "none"})
    return replace(
        Variant.of(store, episode, {"adapter": with_version(root, version - 1)}), name=f"adapter {version - 1}"
    )


def scoring_settings(variant: Variant) -> Settings:
    """Those that load its actor alone, with no critic and no embedder."""
    return changed(variant.settings, method="scored")


async def score_under(variant: Variant, store: Store, episode: Episode, step: Step, agent: Agent) -> Step:
    """The step's own candidates. The agent's model may be in the middle of an episode or of an update."""
    if not (step.scores and step.prompt):
        raise BadInputError(f"No model scored step {step.number}, so there is nothing to set beside it.")
    root, settings = store.root(episode.run), variant.settings
    if settings.model == root.settings.model:
        check_same_models(root, agent)
    check_same_functions(root, functions := load_functions(settings, only=["gate"]))
    bill = partial(store.add_to_bill, episode.run, "branches")
    agent.charge_to(store.bills(episode.run, "branches"), bill, lambda notice: None)
    model, limit = agent.actor, settings.max_context
    actor = await model.trial_session(variant.adapter, limit) if model else agent.hosted["actor"].session(limit)

    thought = step.thought if variant.thought is None else variant.thought or None
    before, again = replace(episode, steps=episode.steps[: step.number]), Step(step.number, step.observation)
    again.thought, again.attempt = thought if settings.think else None, step.attempt
    actions = [action.text for action in step.scores]
    # To weigh calls that are already written takes only their tools' names. A chat server needs the schemas.
    tools: Sequence[Tool] = [{"name": name} for name in dict(filter(None, map(parse_call, actions)))]
    if variant.has_other_prompts or (tools and agent.settings.scores in ("labels", "samples")):
        check_same_world(root)
        retold = await _retold(variant, replace(before, steps=[*before.steps, again]), actor)
        again.prompt, tools = retold.prompt, retold.observation.tools
    elif variant.thought is None:
        again.prompt = step.prompt
    else:
        again.prompt = with_thought(actor.chat, Prompt(step.prompt.fragments[:-1]), thought)

    assert again.prompt is not None
    again.observation = replace(again.observation, tools=tools)
    async with aclosing(agent):
        if tools:
            found = {one.text: one for one in await actor.call(again).propose_calls(again.prompt, tools, actions, 0)}
            again.scores = [found[action] for action in actions]
        else:
            again.scores = await actor.call(again).score(again.prompt, actions, length_norm=settings.length_norm)
    again.actor_action = top_action(again.scores).text
    if gate := step.proposed_gate:
        models = EpisodeModels(gate=functions.get("gate"))
        again.gate = await gate_for(
            StepContext(settings, Briefing(""), before, again, models, Driver(), None, tau=gate.tau)
        )
    return again


def verdicts(step: Step) -> dict[str, Any]:
    """One side of what `what-if --json` prints. The gate is the run's own, whatever a person made of it."""
    gate = step.proposed_gate or step.gate
    return {
        "thought": step.thought,
        "actions": probabilities(step.scores),
        "gate_score": gate and gate.score,
        "gate_open": gate and gate.open,
    }


async def _retold(variant: Variant, episode: Episode, actor: ModelSession) -> Step:
    """The last step, with its prompt and its tools."""
    with closed_afterwards(await DaemonThread("opening").call(open_environment, variant.settings)) as world:
        return (await variant.retold(episode, actor, ThreadedEnvironment(world))).steps[-1]
