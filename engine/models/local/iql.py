"""A small value network over text, trained offline by implicit Q-learning. It runs on the CPU."""

import copy
import io
import random
import time
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, trainers
from torch import Tensor, nn
from torch.nn.functional import mse_loss
from torch.nn.utils.rnn import pack_sequence

from engine.core.records import Preparation

_VOCABULARY, _EMBEDDING, _WIDTH, _LONGEST_TEXT = 8000, 64, 128, 256
_EXPECTILE, _DISCOUNT = 0.7, 0.99
_LEARNING_RATE, _BATCH, _TARGET_STEP = 1e-4, 128, 0.005


@dataclass(frozen=True)
class Transition:
    task: str
    observation: str
    action: str
    reward: float
    following: str
    ended: bool


class _Value(nn.Module):
    """One number from several texts, each read by a GRU of its own."""

    def __init__(self, vocabulary: int, texts: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary, _EMBEDDING)
        self.readers = nn.ModuleList(nn.GRU(_EMBEDDING, _WIDTH) for _ in range(texts))
        self.head = nn.Sequential(nn.Linear(texts * _WIDTH, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, 1))

    def forward(self, *columns: Sequence[tuple[int, ...]]) -> Tensor:
        states = []
        for reader, column in zip(self.readers, columns, strict=True):
            # Tasks and actions repeat, so each distinct one is read once.
            place = {text: index for index, text in enumerate(dict.fromkeys(column))}
            packed = pack_sequence([torch.tensor(text) for text in place], enforce_sorted=False)
            _, last = reader(packed._replace(data=self.embedding(packed.data)))
            states.append(last[0, [place[text] for text in column]])
        value: Tensor = self.head(torch.cat(states, 1))[:, 0]
        return value


class ValueCritic(nn.Module):
    def __init__(self, tokenizer: Tokenizer) -> None:
        super().__init__()
        self.tokenizer, size = tokenizer, tokenizer.get_vocab_size()
        self.twins, self.v = nn.ModuleList([_Value(size, 3), _Value(size, 3)]), _Value(size, 2)

    @classmethod
    def load(cls, weights: bytes) -> "ValueCritic":
        saved = torch.load(io.BytesIO(weights), weights_only=True)
        critic = cls(Tokenizer.from_str(saved["tokenizer"]))
        critic.load_state_dict(saved["weights"])
        return critic

    def save(self) -> bytes:
        torch.save({"tokenizer": self.tokenizer.to_str(), "weights": self.state_dict()}, saved := io.BytesIO())
        return saved.getvalue()

    @torch.no_grad()
    def advantages(self, task: str, observation: str, actions: Sequence[str]) -> list[float]:
        """Q - V for each action."""
        state = self.encode([task] * len(actions)), self.encode([observation] * len(actions))
        advantages: list[float] = (_smaller(self.twins, *state, self.encode(actions)) - self.v(*state)).tolist()
        return advantages

    def encode(self, texts: Sequence[str]) -> list[tuple[int, ...]]:
        return [tuple(self.tokenizer.encode(text).ids[:_LONGEST_TEXT]) or (0,) for text in texts]


def train(transitions: Sequence[Transition], epochs: int, draw: random.Random) -> Preparation:
    started = time.perf_counter()
    critic = ValueCritic(_vocabulary(transitions))
    _initialise(critic, draw.getrandbits(63))
    target, optimiser = copy.deepcopy(critic.twins), torch.optim.Adam(critic.parameters(), _LEARNING_RATE)
    updates = 0
    for _ in range(epochs):
        shuffled = draw.sample(transitions, len(transitions))
        for start in range(0, len(shuffled), _BATCH):
            optimiser.zero_grad()
            _loss(critic, target, shuffled[start : start + _BATCH]).backward()
            optimiser.step()
            with torch.no_grad():
                for slow, fast in zip(target.parameters(), critic.twins.parameters(), strict=True):
                    slow.lerp_(fast, _TARGET_STEP)
            updates += 1
    return Preparation(critic.save(), len(transitions), updates, time.perf_counter() - started)


def expectile_loss(gap: Tensor) -> Tensor:
    return (torch.where(gap >= 0, _EXPECTILE, 1 - _EXPECTILE) * gap**2).mean()


def _loss(critic: ValueCritic, target: nn.ModuleList, batch: Sequence[Transition]) -> Tensor:
    tasks, observations, actions, following = (
        critic.encode([getattr(one, name) for one in batch]) for name in ("task", "observation", "action", "following")
    )
    with torch.no_grad():
        target_q = _smaller(target, tasks, observations, actions)
        later = critic.v(tasks, following) * torch.tensor([not one.ended for one in batch])
        worth = torch.tensor([one.reward for one in batch]) + _DISCOUNT * later
    first, second = (mse_loss(twin(tasks, observations, actions), worth) for twin in critic.twins)
    return first + second + expectile_loss(target_q - critic.v(tasks, observations))


def _smaller(twins: nn.ModuleList, *columns: Sequence[tuple[int, ...]]) -> Tensor:
    return torch.minimum(twins[0](*columns), twins[1](*columns))


def _vocabulary(transitions: Sequence[Transition]) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE(unk_token="<unknown>"))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.Lowercase(), pre_tokenizers.Whitespace()
    trainer = trainers.BpeTrainer(vocab_size=_VOCABULARY, special_tokens=["<unknown>"], show_progress=False)
    tokenizer.train_from_iterator((f"{one.task} {one.observation} {one.action}" for one in transitions), trainer)
    return tokenizer


def _initialise(critic: ValueCritic, seed: int) -> None:
    """From a generator of its own, since another thread may be drawing from torch's."""
    generator = torch.Generator().manual_seed(seed)
    for name, parameter in critic.named_parameters():
        if "embedding" in name:
            nn.init.normal_(parameter, generator=generator)
        else:
            nn.init.uniform_(parameter, -(_WIDTH**-0.5), _WIDTH**-0.5, generator=generator)
