"""A model that says what a test wants, behind the real tokeniser, calls, loop and store."""

from concurrent.futures import ThreadPoolExecutor
from math import log
from pathlib import Path
from types import SimpleNamespace

from engine.agent.agent import Agent
from engine.config.environment import choose_tasks, open_environment
from engine.config.options import build_settings
from engine.core.events import Driver
from engine.counterfactuals.rescuing import play_run
from engine.models.chat import ChatFormat
from engine.models.local.embedder import load_embedder
from engine.models.requests import Prediction, Reply
from engine.models.scheduled import ScheduledSession
from engine.models.scheduler import Scheduler
from engine.run.runner import Runner

from tiny_models import CHATML, build_tokenizer

GUESS = str(Path(__file__).parents[2] / "examples/guess.py")


class ScriptedModel:
    """`say(prompt, sampling)` gives the rest of a turn, as a text or a text and the probability of its first token.

    `rate(prompt, continuation)` gives a log-probability.
    """

    name, slow_because = "scripted", None

    def __init__(self, say, rate=lambda prompt, text: -1.0):
        self.say, self.rate = say, rate
        self.chat, self.scheduler = ChatFormat(build_tokenizer(CHATML)), Scheduler(self, ThreadPoolExecutor(1))
        self.network = SimpleNamespace(weights_version=self.weights_version)
        self.network.activate = self.network.load_adapter = lambda *adapter: None
        self.requests, self._unsaid = [], {}

    def weights_version(self, role):
        return 0

    def session(self, role, limit, drafter):
        return ScheduledSession(role, self.scheduler, self.chat, limit)

    def provenance(self):
        return {"name": self.name, "revision": None}

    def answer(self, requests):
        self.requests += requests
        return [
            Reply([self._predict(one.prompt.tokens + way.tokens, way) for way in one.branches], 1) for one in requests
        ]

    def _predict(self, tokens, branch):
        chat = self.chat
        if branch.continuations:
            rates = [self.rate(chat.decode(tokens), chat.decode(one)) for one in branch.continuations]
            rows = [[rate / len(one)] * len(one) for rate, one in zip(rates, branch.continuations, strict=True)]
            return Prediction(0, 0, [], rows)
        if self._unsaid.get(tokens):
            (token, *rest), chance = self._unsaid[tokens].pop(0), 1
        else:
            said = self.say(chat.decode(tokens), branch.sampling)
            text, chance = (said, 1) if isinstance(said, str) else said
            token, *rest = chat.encode(text + chat.end_of_turn).tokens
        if rest and "\n" not in chat.token_text(token):
            self._unsaid.setdefault((*tokens, token), []).append(rest)
        return Prediction(token, log(chance), [token], [])


def in_turn(*texts):
    """A script that ignores its prompts."""
    left = iter(texts)
    return lambda prompt, sampling: next(left)


async def run_scripted(store, model, driver=None, **flags):
    settings = build_settings({"env": GUESS, "batch": 1, "demos": 0} | flags)
    environment = open_environment(settings)
    embedder = load_embedder(flags["embedder"]) if "embedder" in flags else None
    agent = Agent(
        settings, model, model if settings.has_critic and settings.critic == "self" else None, embedder=embedder
    )
    runner = Runner(agent, environment, choose_tasks(settings, environment), store)
    await play_run(runner, driver or Driver())
    return [store.episode(runner.run.id, summary.number) for summary in store.episodes(runner.run.id)]
