from contextlib import closing

from engine.agent.agent import load_agent
from engine.config.environment import choose_tasks, open_environment
from engine.config.options import build_settings
from engine.core.events import Driver
from engine.counterfactuals.rescuing import play_run
from engine.run.runner import Runner

QUICK = {"episodes": 1, "demos": 0, "thought_tokens": 3, "rationale_tokens": 3, "device": "cpu"}
# With the expert asked at every step, even a random model succeeds, and so has something to learn from.
ALWAYS_RIGHT = {"gate": "always", "critic": "expert", "task_type": "goto"}


async def run_with(store, driver=None, **flags):
    """Play a whole run through the real loop. Returns its episodes as stored, and the agent."""
    settings = build_settings(QUICK | flags)
    with closing(open_environment(settings)) as environment:
        agent = load_agent(settings)
        runner = Runner(agent, environment, choose_tasks(settings, environment), store)
        await play_run(runner, driver or Driver())
    return [store.episode(runner.run.id, summary.number) for summary in store.episodes(runner.run.id)], agent


def reference_model(name, adapter_folder=None):
    """The model as transformers and peft load it, untouched by the engine."""
    import torch
    from peft import PeftModel
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    return (PeftModel.from_pretrained(model, adapter_folder) if adapter_folder else model).eval()


def full_pass_logprob(model, context, action):
    import torch

    with torch.no_grad():
        logits = model(input_ids=torch.tensor([[*context, *action]]), use_cache=False).logits[0, len(context) - 1 : -1]
    return logits.log_softmax(-1)[range(len(action)), list(action)].sum().item()


def worst_error(model, steps):
    return max(
        abs(action.logprob - full_pass_logprob(model, step.prompt.tokens, action.token_ids))
        for step in steps
        for action in step.scores
    )


def result_of(episodes):
    """What must not depend on batching, resuming or the machine."""

    def decisions(episode):
        return [(step.thought, step.action, len(step.critiques), step.tokens) for step in episode.steps]

    return [(episode.task, episode.ending, episode.adapter_version, decisions(episode)) for episode in episodes]
