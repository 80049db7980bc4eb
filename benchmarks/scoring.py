"""Time one scoring step against one full forward pass an action.

python benchmarks/scoring.py [--model NAME] [--device cpu] [--dtype float32]
"""

import argparse
import asyncio
import statistics
import time
from itertools import count

import torch
from transformers import AutoModelForCausalLM, PreTrainedModel

from engine.models.loading import SMALL_MODEL, LocalModel, quieten_libraries
from engine.prompt import Fragment, Prompt
from engine.records import ScoredAction, Step
from envs.protocol import Observation

CONTEXT_TOKENS, NEW_TOKENS = 1700, 50
PLACES = {"cabinet": 9, "drawer": 6, "shelf": 4, "countertop": 3, "stoveburner": 2, "fridge": 1, "microwave": 1}
ACTIONS = [
    *(f"go to {place} {number + 1}" for place, many in PLACES.items() for number in range(many)),
    "take mug 1 from countertop 2",
    "examine countertop 2",
    "inventory",
    "look",
]


def household_text(model: LocalModel, tokens: int, start: int) -> Fragment:
    """A kitchen transcript of an exact length. Only its length matters to the timing."""
    ids: list[int] = []
    for number in count(start):
        ids += model.chat.encode(f"\n{number}: go to cabinet {number % 9}\nOn it, you see a mug 1, and a pan 2.").tokens
        if len(ids) >= tokens:
            break
    return Fragment("", tuple(ids[:tokens]))


@torch.inference_mode()
def full_pass(plain: PreTrainedModel, prompt: Prompt, action: ScoredAction) -> float:
    tokens = torch.tensor([prompt.tokens + action.token_ids], device=plain.device)
    logits = plain(input_ids=tokens, use_cache=False).logits[0, len(prompt.tokens) - 1 : -1]
    return float(logits.float().log_softmax(-1)[range(len(action.token_ids)), list(action.token_ids)].sum())


async def compare(model: LocalModel, plain: PreTrainedModel) -> None:
    """The two take turns, a whole scoring step and then one action's full pass, so that both meet the same noise."""
    actor, step = model.speaker("actor", 8192), Step(0, Observation("", "", ()))
    history = Prompt((household_text(model, CONTEXT_TOKENS - NEW_TOKENS, 0),))
    full_pass(plain, history, (await actor.call(step).score(history, ACTIONS))[0])
    steps, passes, worst = [], [], 0.0
    for turn in range(len(ACTIONS)):
        # As in an episode, the history is cached and the observation is new. Its first token differs each time.
        prompt = history.then(Fragment("", (100 + turn, *household_text(model, NEW_TOKENS - 1, turn).tokens)))
        started = time.perf_counter()
        scores = await actor.call(step).score(prompt, ACTIONS)
        scored = time.perf_counter()
        expected = await model.owner.work(full_pass, plain, prompt, scores[turn])
        passes.append(time.perf_counter() - scored)
        steps.append(scored - started)
        worst = max(worst, abs(expected - scores[turn].logprob))

    fast, slow = statistics.median(steps), statistics.median(passes) * len(ACTIONS)
    print(f"{len(prompt.tokens)} tokens of context, {NEW_TOKENS} of them new, and {len(ACTIONS)} actions")
    print(f"scoring step           {fast:8.3f} s  ({step.usage[-1].computed_tokens} positions)")
    print(f"a full pass an action  {slow:8.3f} s")
    print(f"ratio                  {slow / fast:8.0f}x")
    print(f"largest difference     {worst:8.1e}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=SMALL_MODEL)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--dtype", default="float32")
    options = parser.parse_args()
    quieten_libraries(progress_bars=False)
    model = LocalModel(options.model, options.device, options.dtype)
    plain = AutoModelForCausalLM.from_pretrained(options.model, dtype=options.dtype, device_map=options.device)
    print(f"{options.model}, {options.dtype}, {options.device}, {torch.get_num_threads()} threads")
    asyncio.run(compare(model, plain))


if __name__ == "__main__":
    main()
