"""Time an SFT pass over recorded ALFWorld episodes against plain peft with one padded sequence a pair.

Both sides run forwards and backwards through the same adapter, with no dropout and no optimiser step.
"""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import PreTrainedModel

from benchmarks.support.command import common_flags, existing_file, launch, positive
from benchmarks.support.figures import at_least, check_agreement, clock, median_ratio, show
from benchmarks.support.ours import load_ours
from benchmarks.support.plain import add_random_adapter, load_plain
from benchmarks.support.recorded import DEFAULTS, TRANSCRIPTS, evenly_spaced, recorded_episodes
from engine.core.records import Episode, Step
from engine.core.segments import Segment, packs
from engine.training.buffer import segments_of
from engine.training.trainer import Trainer

TARGET = at_least(5)
_NO_LABEL = -100


def flags() -> ArgumentParser:
    parser = common_flags(__doc__)
    parser.add_argument("--episodes", type=positive, default=6, help="recorded episodes in the buffer, evenly spaced")
    parser.add_argument("--sample", type=positive, default=1, help="pairs an episode that the peer times")
    parser.add_argument("--all-pairs", action="store_true", help="the peer times every pair")
    parser.add_argument("--peer-batch", type=positive, default=1, help="pairs in a pass of the peer; 1 pads nothing")
    parser.add_argument("--transcripts", type=existing_file, default=TRANSCRIPTS, help="from record_alfworld")
    return parser


def our_pass(trainer: Trainer, segments: Sequence[Segment]) -> tuple[float, float]:
    """The seconds, and the mean loss over the target tokens."""
    started, batch = clock(), packs(segments, nested=True)
    loss = sum(trainer.accumulate(pack, batch) for pack in batch)
    return clock() - started, loss


def plain_pass(plain: PreTrainedModel, pairs: Sequence[Segment], batch: int) -> tuple[float, float]:
    targets, started, loss = sum(len(pair.targets) for pair in pairs), clock(), 0.0
    for start in range(0, len(pairs), batch):
        together = pairs[start : start + batch]
        # Padding comes last, where causal attention hides it without a mask.
        tokens = pad_sequence([torch.tensor(pair.tokens) for pair in together], batch_first=True).to(plain.device)
        labels = torch.full_like(tokens, _NO_LABEL)
        for row, pair in enumerate(together):
            labels[row, list(pair.targets)] = tokens[row, list(pair.targets)]
        share = plain(input_ids=tokens, labels=labels, num_items_in_batch=targets, use_cache=False).loss
        share.backward()
        loss += share.item()
    return clock() - started, loss


def gradient(module: torch.nn.Module) -> torch.Tensor:
    """Of the adapter, which both sides name alike."""
    named = sorted(module.named_parameters(), key=lambda entry: entry[0])
    return torch.cat([parameter.grad.flatten() for _, parameter in named if parameter.grad is not None])


async def measure(options: Namespace) -> None:
    model, plain = load_ours(options), load_plain(options)
    work, sample = model.scheduler.work, sys.maxsize if options.all_pairs else options.sample
    trainer = await work(Trainer, model, DEFAULTS, add_random_adapter(plain), 0)
    plain.train()

    def segments(episode: Episode, steps: list[Step]) -> list[Segment]:
        return segments_of(replace(episode, steps=steps), model.chat, with_thoughts=False)

    if not options.all_pairs:
        print(f"The peer's time is scaled up from {sample} of each episode's pairs, evenly spaced.")
    ours: list[float] = []
    theirs: list[float] = []
    for episode in evenly_spaced(recorded_episodes(model, options.transcripts), options.episodes):
        sampled = evenly_spaced(episode.steps, sample)
        pairs = [pair for step in sampled for pair in segments(episode, [step])]
        seconds, their_loss = await work(plain_pass, plain, pairs, options.peer_batch)
        theirs.append(seconds * len(episode.steps) / len(sampled))
        if not ours:
            _, loss = await work(our_pass, trainer, segments(episode, sampled))
            check_agreement("difference in loss, on the first sample", [loss - their_loss], options.dtype)
            found, expected = gradient(model.network.module), gradient(plain)
            error = ((found - expected).norm() / expected.norm()).item()
            check_agreement("relative difference in its gradient", [error], options.dtype)
        whole = segments(episode, episode.steps)
        ours.append((await work(our_pass, trainer, whole))[0])
        size = f"{len(episode.steps)} pairs, {sum(len(segment.tokens) for segment in whole)} tokens"
        print(f"{episode.task.type}: {size}; ours {ours[-1]:.3g} s, a sequence a pair {theirs[-1]:.3g} s", flush=True)

    print()
    show("ours, over the buffer", sum(ours), "s")
    show("a sequence a pair", sum(theirs), "s")
    show("  over ours, for the median episode", median_ratio(theirs, ours), "x")
    show("  over ours, for the buffer", sum(theirs) / sum(ours), "x", TARGET)


if __name__ == "__main__":
    launch(measure, flags())
