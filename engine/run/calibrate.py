"""`calibrate`: measure what a critic call is worth at sampled steps of a run, and fit a gate to that."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from engine.agent.agent import Agent, Trunks, load_functions
from engine.analysis.call_values import value_of_calls
from engine.config.other_critic import CRITIC_OPTIONS, with_critic
from engine.config.user_files import read_text
from engine.core.fitted_gate import FittedGate, FittedOn, features_of
from engine.core.records import CallValue, Episode, Run
from engine.core.seeding import seeded
from engine.core.settings import CriticSettings, Settings
from engine.run.branch_cost import Forecast, branch_settings, forecast
from engine.run.branching import Branch, Brancher
from engine.store import Store
from envs.errors import BadInputError, RunError, RunHaltedError
from envs.paths import expanded

SAMPLES = 200
_CHOICES = """
SELECT episode, step FROM action_scores WHERE run = ? AND position = 1 AND score NOTNULL ORDER BY episode, step
"""
_VERDICTS = {
    "thin": "The data is too thin to trust this gate: a call changed the outcome at too few steps or episodes. "
    "Raise --samples, use a run with more lost episodes, or name a better critic.",
    "no better": "On held-out episodes this gate is no better than the paper's.",
}


@dataclass
class Calibration:
    """Creating one samples the steps. Those that are measured and stored count as done, so it goes on where it was."""

    store: Store
    run: Run
    output: Path
    given: Mapping[str, Any]
    samples: int = SAMPLES

    def __post_init__(self) -> None:
        store, run = self.store, self.run
        self._check()
        self._names_critic = any(option in self.given for option in CRITIC_OPTIONS)
        self.settings = self._branch_settings()
        self._critic_adapter = store.critic_adapter(run.id) if self.settings.critic_adapter else None
        if "critic_adapter" in self.given and (name := self.settings.critic_adapter):
            self._critic_adapter = store.named_adapter(name, run.settings.env, "critic")[1]
        self._critic = self._digest() if self._names_critic else ""

        counted = set(store.unsteered_episodes(run.id))
        steps = [(row["episode"], row["step"]) for row in store.query(_CHOICES, [run.id]) if row["episode"] in counted]
        if not steps:
            raise BadInputError(
                f"Run {run.id} has no finished, unsteered episode with a choice in it. Play more of it."
            )
        # A shuffle, so that more samples add to those that are measured.
        seeded(run.settings.seed, "calibrate").shuffle(steps)
        self._sampled = set(steps[: self.samples])
        self.plans: dict[int, list[int]] = defaultdict(list)
        """The steps that are left to measure, by episode."""
        for episode, step in sorted(self._sampled - {(value.episode, value.step) for value in self._values()}):
            self.plans[episode].append(step)
        self.measured, self.planned = 0, sum(map(len, self.plans.values()))

    def _check(self) -> None:
        output = expanded(self.output).absolute()
        if self.samples < 1:
            raise BadInputError(f"--samples cannot be {self.samples}: it should be at least 1.")
        if self.run.settings.method not in ("sag", "scored"):
            raise BadInputError(f"Run {self.run.id} is of --method {self.run.settings.method}. Give a run of sag.")
        if (
            output.suffix.lower() != ".json"
            or output.is_dir()
            or (output.exists() and output.samefile(self.store.path))
        ):
            raise BadInputError(f"--output {self.output} must be a .json file of its own, as in --output gate.json.")
        if output.is_file() and output.stat().st_size and not _holds_a_gate(output):
            raise BadInputError(f"{self.output} exists, and is not a fitted gate. Choose another --output.")
        if not os.access(output.parent, os.W_OK):
            raise BadInputError(f"Cannot write in {output.parent}. Make that folder, or choose another --output.")
        if find_spec("sklearn") is None:
            raise BadInputError('calibrate needs scikit-learn. Run `pip install ".[calibrate]"` in the checkout.')

    def _branch_settings(self) -> Settings:
        gateless = {} if self.run.settings.has_critic else {"method": "sag", "gate": "never"}
        if self._names_critic:
            return with_critic(branch_settings(self.store, self.run, gateless), self.given, self.store.path)
        return branch_settings(self.store, self.run, {**gateless, **self.given})

    def _digest(self) -> str:
        described = self.settings.model_dump_json(include=CriticSettings.model_fields.keys() - {"critic_device"})
        function = load_functions(self.settings).get("critic")
        weights = self._critic_adapter.weights if self._critic_adapter else b""
        return hashlib.sha256(f"{described}{function and function.digest}".encode() + weights).hexdigest()[:12]

    def _values(self) -> list[CallValue]:
        stored = self.store.call_values(self.run.id, self._critic)
        return [value for value in stored if (value.episode, value.step) in self._sampled]

    def forecast(self) -> Forecast:
        """The cost if the critic changes the action at every step."""
        return forecast(self.store, self.run, [(number, step) for number, plan in self.plans.items() for step in plan])

    async def play(
        self, load: Callable[[Settings], Awaitable[Agent]], on_progress: Callable[[], None] = lambda: None
    ) -> list[str]:
        """Measure and store what is planned, and return any warnings. With nothing planned, no model is loaded."""
        if not self.plans:
            return []
        root = self.store.root(self.run.id)
        if self._names_critic:
            functions = {role: one for role, one in root.provenance.get("functions", {}).items() if role != "critic"}
            root = replace(root, provenance=root.provenance | {"critic": None, "functions": functions})
        brancher = Brancher(await load(self.settings), root, self.run, self.store, self._critic_adapter)

        async def measure_all(episode: Episode, trunks: Trunks) -> None:
            for step in self.plans[episode.number]:
                value = await self._measure(brancher, episode, step, trunks)
                self.store.add_call_value(self.run.id, self._critic, value)
                self.measured += 1
                on_progress()

        await brancher.for_each(self.plans, measure_all)
        return list(dict.fromkeys(brancher.warnings))

    async def _measure(self, brancher: Brancher, episode: Episode, number: int, trunks: Trunks) -> CallValue:
        """After the step, the agent plays on under the run's own gate either way."""
        step, won = episode.steps[number], episode.ending == "success"
        own = str(step.actor_action)
        # The stored episode is one of the two branches, unless a critic that has been replaced had a part in it.
        is_ours = not (self._names_critic and any(later.critiques for later in episode.steps[number + 1 :]))

        async def wins(branch: Branch, action: str) -> bool:
            return won if is_ours and action == step.action else (await branch.play_on(action)).ending == "success"

        async with brancher.branch(episode, number, trunks) as branch:
            critique = step.critique if step.critique and not self._names_critic else await branch.ask_critic()
            if critique.error and critique is not step.critique:
                raise RunHaltedError(f"The critic failed: {critique.error} The same command goes on from here.")
            if critique.action in (None, own):
                return CallValue(episode.number, number, critique.action, won, won)
            won_with = await wins(branch, str(critique.action))
        if is_ours and own == step.action:
            return CallValue(episode.number, number, critique.action, won_with, won)
        async with brancher.branch(episode, number, trunks) as branch:
            branch.context.step.critiques = []
            return CallValue(episode.number, number, critique.action, won_with, await wins(branch, own))

    def fit(self, warnings: list[str]) -> dict[str, Any]:
        """Write the gate, and return what `calibrate --json` prints."""
        from engine.analysis.gate_fitting import Sample, fit_terms, judge_fit

        values, settings = self._values(), self.run.settings
        if not values:
            raise RunError(" ".join(["No step could be measured, so no gate was written.", *warnings[:1]]))
        samples, tasks, episode = [], [], None
        for value in values:
            if episode is None or episode.number != value.episode:
                episode = self.store.episode(self.run.id, value.episode)
                tasks.append(episode.task.id)
            features = features_of(
                episode.steps[value.step], episode.steps[: value.step], settings.max_steps, settings.delta
            )
            samples.append(Sample(value.episode, features, value.gain))
        average = round(sum(value.gain for value in values) / len(values), 6)
        fitted_on = FittedOn(env=settings.env, split=settings.split, tasks=tuple(tasks))
        gate = FittedGate(
            average=average, terms=fit_terms(samples), tau=max(0, average), delta=settings.delta, fitted_on=fitted_on
        )
        check = judge_fit(samples)
        warnings = [*warnings, *filter(None, [_VERDICTS.get(check["verdict"])])]
        if not gate.terms:
            warnings.append("No feature tells the steps apart, so this gate gives them all one score and never asks.")
        if settings.benchmark.splits and not settings.split.endswith("train"):
            warnings.append(
                f"Run {self.run.id} played {settings.split} tasks. Fit on training tasks, and judge on these."
            )
        asked = sum(sum(gate.parts(sample.features).values()) > gate.tau for sample in samples) / len(samples)
        return {
            "run": self.run.id,
            "output": str(self._write(gate)),
            **value_of_calls(values),
            "weights": {name: term.weight for name, term in gate.terms.items()},
            "tau": gate.tau,
            "call_rate": asked,
            **check,
            "warnings": warnings,
        }

    def _write(self, gate: FittedGate) -> Path:
        path = expanded(self.output).absolute()
        draft = path.with_name(f".{path.name}.{os.getpid()}")
        try:
            draft.write_text(gate.model_dump_json(indent=2) + "\n", encoding="utf-8")
            return draft.replace(path)
        except OSError as error:
            draft.unlink(missing_ok=True)
            raise RunError(f"Cannot write {path}: {error.strerror}. What was measured is stored; try again.") from None


def _holds_a_gate(path: Path) -> bool:
    try:
        FittedGate.model_validate_json(read_text(path, "gate"))
    except (BadInputError, ValidationError):
        return False
    return True
