"""Generate one text, checking a tree of drafted tokens in each pass. Drafts change how many passes, never the text."""

import random
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from engine.core.prompt import Fragment, Prompt
from engine.core.records import Usage
from engine.models.chat import ChatFormat
from engine.models.drafts import Drafter, Tokens, least_chance, searchable
from engine.models.lockstep import Ask
from engine.models.requests import Branch, Prediction, Sampling

OnText = Callable[[str], Awaitable[None]]
# On a CPU a pass costs about as much as this many further rows in it. A GPU's rows are cheaper still.
_ROWS_A_PASS = 28


@dataclass(frozen=True)
class Sampler:
    """The draws of one text. Temperature 0 is greedy."""

    draw: random.Random
    temperature: float
    top_p: float = 1.0
    _seeds: list[int] = field(default_factory=list)

    def peek(self, ahead: int) -> Sampling | None:
        """The draw of the token that is so many after the next. Looking ahead uses none up."""
        while len(self._seeds) <= ahead:
            self._seeds.append(self.draw.getrandbits(63))
        return Sampling(self._seeds[ahead], self.temperature, self.top_p) if self.temperature else None

    def advance(self) -> None:
        del self._seeds[0]


@dataclass(frozen=True)
class Completion:
    chat: ChatFormat
    tokens: Tokens = ()
    rest: str = ""
    """Text after `tokens` that has no token of its own, since it shares one with the stop."""
    logprobs: tuple[float, ...] = ()
    """Of each token, and then of the one that holds `rest`."""

    @property
    def text(self) -> str:
        return self.chat.unquote(self.chat.decode(self.tokens) + self.rest).strip()

    def then(self, text: str) -> Fragment:
        """The fragment that appends this and `text` to its prompt."""
        # A model can spell a control token in pieces, which a trainer that tokenises the text would join.
        written = self.chat.quote(self.chat.decode(self.tokens) + self.rest)
        return Fragment(written + text, self.tokens + self.chat.encode(self.rest + text).tokens)


@dataclass
class Riders:
    """Continuations to be scored after a text and then `cue`, which can ride in the pass that ends the text."""

    cue: str
    continuations: Sequence[Tokens]
    logprobs: list[list[float]] | None = None
    """Set if they did ride."""


@dataclass
class Generation:
    chat: ChatFormat
    ask: Ask
    usage: Usage
    prompt: Prompt
    max_tokens: int
    stops: Sequence[str] = ("\n",)
    sampler: Sampler | None = None
    drafter: Drafter | None = None
    crowd: Callable[[], int] = lambda: 1
    """How many texts are sharing each pass."""
    riders: Riders | None = None
    tokens: Tokens = ()
    """The text so far, which a caller may begin."""

    async def run(self, on_text: OnText | None = None) -> Completion:
        """Write up to a stop, the end of the turn or the limit."""
        logprobs, text = (0.0,) * len(self.tokens), searchable(self.prompt.tokens + self.tokens) if self.drafter else ""
        rest = self._rest_before_stop(self.tokens[0]) if self.tokens else None
        if rest is not None:
            return Completion(self.chat, (), rest, logprobs if rest.strip() else ())
        while rest is None and len(self.tokens) < self.max_tokens:
            for chosen in await self._pass(text):
                if self.drafter:
                    self.drafter.learn(text, chosen.token)
                    text += chr(chosen.token)
                if (rest := self._rest_before_stop(chosen.token)) is None or rest.strip():
                    logprobs += (chosen.logprob,)
                if rest is None:
                    self.tokens += (chosen.token,)
                    if on_text:
                        await on_text(self.chat.decode(self.tokens).strip())
        return Completion(self.chat, self.tokens, rest or "", logprobs)

    async def _pass(self, text: str) -> list[Prediction]:
        """Ask the model once. Returns its choices, for as long as each is one that was drafted to follow the last."""
        crowd = self.crowd()
        drafts: dict[Tokens, float] = (
            self.drafter.draft(text, least_chance(crowd), self._ends) if self.drafter else {(): 1.0}
        )
        open_ended = [path for path in drafts if not (path and self._ends(path))]
        branches = [
            Branch(path, sampling=self.sampler.peek(len(path)) if self.sampler else None) for path in open_ended
        ]
        ridden, riding = self._ride({path: drafts[path] for path in drafts if path not in open_ended}, crowd)
        predictions = (await self.ask(self.prompt.then(Fragment("", self.tokens)), branches + riding)).predictions

        following, chosen = dict(zip(open_ended, predictions, strict=False)), []
        path: Tokens = ()
        while path in following:
            chosen.append(following[path])
            path += (following[path].token,)
            if self.sampler:
                self.sampler.advance()
        if self.riders and path == ridden:
            self.riders.logprobs = predictions[-1].logprobs
        self.usage.generated_tokens += len(chosen)
        self.usage.generation_passes += 1
        return chosen

    def _ride(self, endings: dict[Tokens, float], crowd: int) -> tuple[Tokens | None, list[Branch]]:
        """The likeliest drafted ending and the branch that scores the riders after it, if that is worth its rows."""
        if not (self.riders and endings):
            return None, []
        path = max(endings, key=endings.__getitem__)
        rest, continuations = self._rest_before_stop(path[-1]), self.riders.continuations
        cue = self.chat.encode((rest or "") + self.riders.cue).tokens
        rows = len(cue) + len({one[:end] for one in continuations for end in range(1, len(one))})
        if endings[path] * _ROWS_A_PASS / crowd < (1 - endings[path]) * rows:
            return None, []
        return path, [Branch((path if rest is None else path[:-1]) + cue, continuations)]

    def _ends(self, path: Tokens) -> bool:
        return len(self.tokens) + len(path) >= self.max_tokens or self._rest_before_stop(path[-1]) is not None

    def _rest_before_stop(self, token: int) -> str | None:
        return rest_before_stop(self.chat, token, self.stops)


def rest_before_stop(chat: ChatFormat, token: int, stops: Sequence[str]) -> str | None:
    """What a token that ends a text has before its stop. None for any other token."""
    if token in chat.special_ids:
        return ""
    text = chat.token_text(token)
    return min((text[: text.index(stop)] for stop in stops if stop and stop in text), key=len, default=None)
