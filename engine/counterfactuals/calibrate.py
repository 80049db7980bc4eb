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
from engine.analysis.thresholds import value_of_calls
from engine.config.defaults import critic_options
from engine.config.sources import critic_adapter_options
from engine.config.user_files import read_own_files, read_text
from engine.core.fitted_gate import FittedGate, FittedOn, features_of
from engine.core.records import CallValue, Episode, Run
from engine.core.seeding import seeded
from engine.core.setting_values import known_critic
from engine.core.settings import CRITIC_PRICE_OPTIONS, CriticSettings, HostedSettings, Settings
from engine.core.validation import validated
from engine.counterfactuals.brancher import Branch, Brancher, NoOutcomeError, critic_error, repeats_needed, with_action
from engine.counterfactuals.forecast import Forecast, branch_settings, forecast
from engine.run.resume import check_has_world
from engine.store import Store
from engine.store.branches import calibration_of
from envs.errors import BadInputError, RunError, RunHaltedError
from envs.paths import expanded, whole_file

SAMPLES = 200
_CHOICES = """
SELECT episode, step FROM action_scores WHERE run = ? AND position = 1 AND score NOTNULL ORDER BY episode, step
"""
_VERDICTS = {
    "thin": "The data is too thin to trust this gate: a call changed the outcome at too few steps or episodes. "
    "Raise --samples, use a run with more lost episodes, or name a better critic.",
    "no better": "On held-out episodes this gate is no better than the paper's, over all call rates or at one of them.",
}
CRITIC_OPTIONS = (
    *("critic", "critic_adapter", "critic_choice", "critic_repeats", "critic_weight", "rationale_tokens"),
    *("critic_prompt", "critic_recall", "show_proposal"),
)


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
        check_has_world(self.run)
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
        return hashlib.sha256(
            f"{described}{function and sorted(function.parts.items())}".encode() + weights
        ).hexdigest()[:12]

    def _values(self) -> list[CallValue]:
        stored = self.store.call_values(self.run.id, self._critic)
        return [value for value in stored if (value.episode, value.step) in self._sampled]

    def forecast(self) -> Forecast:
        """The cost if the critic changes the outcome at every step."""
        branches = 1 + 2 * repeats_needed(self.run.settings, self.settings, steered=False)
        starts = [(number, step) for number, plan in self.plans.items() for step in plan]
        return forecast(self.store, self.run, starts * branches)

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

        async def measure_all(episode: Episode, trunks: Trunks) -> None:
            for step in self.plans[episode.number]:
                try:
                    value = await self._measure(brancher, episode, step, trunks)
                except NoOutcomeError as fault:
                    brancher.warn_of_error(episode, fault)
                    continue
                self.store.add_call_value(self.run.id, self._critic, value)
                self.measured += 1
                on_progress()

        with self.store.reading(self.run.id):
            brancher = Brancher(await load(self.settings), root, self.run, self.store, self._critic_adapter)
            with brancher.on_own_bill():
                await brancher.for_each(calibration_of(self._critic), self.plans, measure_all)
        return list(dict.fromkeys(brancher.warnings))

    async def _measure(self, brancher: Brancher, episode: Episode, number: int, trunks: Trunks) -> CallValue:
        """After the step, the agent plays on under the run's own gate either way."""
        step, later, won = episode.steps[number], episode.steps[number + 1 :], episode.ending == "success"
        critique = step.critique
        if critique is None or critique.error or self._names_critic:
            critique = await brancher.ask_critic(episode, number, trunks)
        if critique.error:
            raise RunHaltedError(f"The critic failed: {critique.error} The same command goes on from here.")
        if critique.advice is None or critique.advice == step.actor_action:
            return CallValue(episode.number, number, critique.advice, won, won)
        # The stored episode is one of the two branches, unless a critic that failed or is replaced had a part in it.
        is_ours = not (critic_error(later) or (self._names_critic and any(one.critiques for one in later)))

        async def branch(action: str, **changes: Any) -> Branch:
            if is_ours and action == step.action:
                return Branch(step, episode)
            return await brancher.play_on(episode, with_action(step, action, **changes), trunks)

        asking = await branch(critique.advice, chosen_by="critic", critiques=[critique])
        alone = await branch(str(step.actor_action), chosen_by="actor", critiques=[])
        if asking.won != alone.won:
            await brancher.confirm(episode, [asking, alone], trunks)
        return CallValue(episode.number, number, critique.advice, asking.won, alone.won)

    def fit(self, warnings: list[str]) -> dict[str, Any]:
        """Write the gate, and return what `calibrate --json` prints."""
        from engine.counterfactuals.gate_fitting import Sample, fit_terms, judge_fit

        settings, samples, tasks, episode = self.run.settings, [], [], None
        with self.store.reading(self.run.id):
            for value in (values := self._values()):
                if episode is None or episode.number != value.episode:
                    episode = self.store.episode(self.run.id, value.episode)
                    tasks.append(episode.task.id)
                step, history = episode.steps[value.step], episode.steps[: value.step]
                features = features_of(step, history, settings.max_steps, settings.delta)
                samples.append(Sample(value.episode, features, value.gain))
        if not values:
            raise RunError(" ".join(["No step could be measured, so no gate was written.", *warnings[:1]]))
        average = round(sum(value.gain for value in values) / len(values), 6)
        fitted_on = FittedOn(env=settings.env, split=settings.split, tasks=tuple(tasks))
        gate = FittedGate(
            average=average, terms=fit_terms(samples), tau=max(0, average), delta=settings.delta, fitted_on=fitted_on
        )
        asked = sum(sum(gate.parts(sample.features).values()) > gate.tau for sample in samples) / len(samples)
        check = judge_fit(samples, asked)
        warnings = [*warnings, *filter(None, [_VERDICTS.get(check["verdict"])])]
        if not gate.terms:
            warnings.append("No feature tells the steps apart, so this gate gives them all one score and never asks.")
        if settings.benchmark.splits and not settings.split.endswith("train"):
            warnings.append(
                f"Run {self.run.id} played {settings.split} tasks. Fit on training tasks, and judge on these."
            )
        return {
            "run": self.run.id,
            "output": str(self._write(gate)),
            **value_of_calls(values),
            "unrepeated": len(self.store.unrepeated(self.run.id, calibration_of(self._critic))),
            "weights": {name: term.weight for name, term in gate.terms.items()},
            "tau": gate.tau,
            "call_rate": asked,
            **check,
            "warnings": warnings,
        }

    def _write(self, gate: FittedGate) -> Path:
        path = expanded(self.output).absolute()
        try:
            with whole_file(path) as stream:
                print(gate.model_dump_json(indent=2), file=stream)
            return path
        except OSError as error:
            raise RunError(f"Cannot write {path}: {error.strerror}. What was measured is stored; try again.") from None


def _holds_a_gate(path: Path) -> bool:
    try:
        FittedGate.model_validate_json(read_text(path, "gate"))
    except (BadInputError, ValidationError):
        return False
    return True


def with_critic(settings: Settings, given: Mapping[str, Any], db: Path) -> Settings:
    """Another --critic keeps nothing of the old one, and another adapter brings the prompts that it was taught on."""
    kept, typed = settings.model_dump(), dict(given)
    if (critic := known_critic(str(given.get("critic", settings.critic)).strip())) != settings.critic:
        is_actors = "actor" in settings.hosted_roles
        server = {"critic_api_base", *CRITIC_PRICE_OPTIONS} if is_actors else set(HostedSettings.model_fields)
        kept = settings.model_dump(exclude={*CriticSettings.model_fields, *server})
        kept |= critic_options(critic)
    wanted = validated(kept | typed)
    if "critic_adapter" in given:
        typed["critic_adapter"], taught = critic_adapter_options(wanted, db)
        kept |= taught if typed["critic_adapter"] != kept.get("critic_adapter") else {}
    if "critic_prompt" in given:
        kept |= read_own_files(wanted, only=["critic_prompt"])
    return validated(kept | typed)
