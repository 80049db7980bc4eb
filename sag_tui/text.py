"""How figures and outside text are put into words, for the commands and the inspector alike."""

import math
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from engine.core.method_table import find_method
from engine.core.specs import Expert, Function

if TYPE_CHECKING:
    from engine.core.records import Ending, Origin, Update
    from engine.core.settings import Settings
    from engine.counterfactuals.forecast import Forecast

NOT_A_BENCHMARK_SCORE = "* Not a benchmark score: starter or trained-on tasks, other data or reward."
_OUTCOMES = {
    None: "in play",
    "success": "✓ won",
    "failure": "✗ wrong",
    "step_limit": "✗ step cap",
    "interrupted": "left",
    "unknown": "unknown",
}
_LONGEST_VALUE = 120
_VERSIONED_PART = re.compile(r"^functions\.(\w+)\.sha256$")
_LONG_HASH = re.compile(r"^([0-9a-f]{12})[0-9a-f]{12,}$")
# Control characters but for the newline and the tab, the marks that reverse the direction of text, and surrogates.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# grep and gcc follow each colour with "erase to the end of the line", and `tput sgr0` begins with "use ASCII".
_COLOUR_CODE = re.compile(r"(?:\x1b\(B)?\x1b\[[0-9;:]*m(?:\x1b\[K)?")


def printable(text: str) -> str:
    """The text without its colour codes, and with whatever else a terminal would obey spelled out."""
    return spelled_out(_COLOUR_CODE.sub("", text).replace("\r\n", "\n"))


def spelled_out(text: str) -> str:
    """The whole text, with an escape in place of each character that a terminal would obey or could not show."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def abbreviated(count: float) -> str:
    if count >= 1e6:
        return f"{count / 1e6:.1f}M"
    return f"{count / 1e3:.1f}k" if count >= 1e4 else f"{count:,.0f}"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60}h{minutes % 60:02}m"
    return f"{minutes}m{rest:02}s" if minutes else f"{seconds:.1f}s"


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 1 else f"${amount:.4f}"


def won_of(successes: int, episodes: int, steered: int, *, marked: bool) -> str:
    """`marked` points to `NOT_A_BENCHMARK_SCORE`."""
    if not episodes:
        return "steered" if steered else "-"
    return f"{successes}/{episodes}{'*' if marked else ''}"


def world_name(env: str) -> str:
    """A user's environment goes by its class or file, without the path."""
    return printable(Path(env).name.rpartition(":")[2])


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def pass_labels(pass_at: dict[str, float]) -> str:
    return ", ".join(f"pass@{attempts} {rate:.0%}" for attempts, rate in pass_at.items())


def share(prob: float, bound: float | None = None, digits: int = 1) -> str:
    """A probability in per cent or, where only a bound is known, that bound rounded up."""
    if bound is None:
        return f"{prob:.{digits}%}"
    steps = 10 ** (digits + 2)
    return f"≤{math.ceil(bound * steps) / steps:.{digits}%}"


def agent_name(settings: "Settings") -> str:
    """Short enough for a column."""
    if not find_method(settings.method).uses_model:
        return settings.method
    model = f" {Path(settings.model).name}" if settings.model else ""
    model += f" by {settings.scores}" if settings.scores in ("labels", "samples") else ""
    model += f" + adapter {Path(settings.adapter).name}" if settings.adapter else ""
    simulated = isinstance(settings.critic_spec, Expert) and settings.may_ask
    gate = f", gate {gate_name(settings)}" if settings.has_critic and settings.gate != "sag" else ""
    return printable(f"{settings.method}{model}{', simulated critic' if simulated else ''}{gate}")


def agent_in_full(settings: "Settings") -> str:
    if not find_method(settings.method).uses_model:
        return settings.method + f", scored by the stand-in {settings.model}" * settings.has_stand_in
    parts = [settings.method, settings.model, settings.adapter and f"adapter {settings.adapter}"]
    parts.append(settings.scores and f"scores {settings.scores}")
    if settings.has_critic:
        if settings.gate != "sag" or settings.ask_when_stuck:
            parts.append(f"gate {gate_name(settings)}")
        if settings.critic_budget:
            parts.append(f"budget {settings.critic_budget:g}")
        if settings.may_ask:
            parts.append(f"critic {critic_name(settings)}{' (simulated)' * isinstance(settings.critic_spec, Expert)}")
    return ", ".join(filter(None, parts))


def update_summary(update: "Update") -> str:
    if update.diverged:
        return f"Adapter {update.version}: training diverged, so the weights stay as they were. Lower --learning-rate."
    work = f"{plural(update.pairs, 'pair')} in {duration(update.seconds)}"
    return f"Adapter {update.version}: trained on {work}, loss {update.losses[0]:.3f} to {update.losses[-1]:.3f}."


def gate_name(settings: "Settings") -> str:
    is_added = settings.ask_when_stuck and settings.gate != "starter"
    return Path(settings.gate).name + (" + stuck" if is_added else "")


def critic_name(settings: "Settings") -> str:
    name = Path(settings.critic).name if isinstance(settings.critic_spec, Function) else settings.critic
    return f"{name} + adapter {Path(settings.critic_adapter).name}" if settings.critic_adapter else name


def origin_words(origin: "Origin | None") -> str:
    return f"fork of run {origin.run}, episode {origin.episode}, step {origin.step}" if origin else ""


def won_words(successes: int, episodes: int, unjudged: int) -> str:
    known = [f"{successes:,} of {episodes - unjudged:,} won"] if episodes > unjudged or not unjudged else []
    return ", ".join([*known, *([f"{unjudged:,} of unknown outcome"] if unjudged else [])])


def race_words(race: dict[str, Any], planned: int) -> str:
    """What the test of --against found."""
    counts = f"gained {race['gained']} and lost {race['lost']} of {race['tasks']:,}"
    test = f"(anytime-valid p = {race['p_value']:.2g})"
    if not race["decided"]:
        return f"Against run {race['run']} it {counts}, which decides nothing {test}."
    verdict = "Better" if race["gained"] > race["lost"] else "Worse"
    return f"{verdict} than run {race['run']}: it {counts} {test}, and left {plural(planned - race['tasks'], 'task')}."


def outcome_word(ending: "Ending | None") -> str:
    """How an episode ended, for a column."""
    return _OUTCOMES.get(ending, "✗ error")


def forecast_words(forecast: "Forecast") -> str:
    costs = [plural(forecast.steps, "step")]
    costs += [f"about {abbreviated(forecast.tokens)} tokens"] if forecast.tokens else []
    costs += [f"{duration(forecast.seconds)} of model time"] if forecast.seconds else []
    costs += [] if forecast.dollars is None else [dollars(forecast.dollars)]
    return f"At most {plural(forecast.branches, 'rollout')}: {', '.join(costs)}."


def differing_values(found: dict[str, Any]) -> list[tuple[str, str, str]]:
    """The settings, versions and data in which `diff` found two runs to differ, each with both values."""

    def brief(value: object) -> str:
        listed = ", ".join(map(str, value)) if isinstance(value, list) else "" if value is None else str(value)
        words = _LONG_HASH.sub(r"\1", " ".join(listed.split())) or "-"
        return words if len(words) <= _LONGEST_VALUE else f"{words[: _LONGEST_VALUE - 1]}…"

    parts = {"settings": "", "versions": "version of ", "data": "data: "}
    return [
        (prefix + _VERSIONED_PART.sub(r"\1", name), brief(values["a"]), brief(values["b"]))
        for part, prefix in parts.items()
        for name, values in found[part].items()
        if not name.startswith("functions.") or name.endswith(".sha256")
    ]


def tasks_in_common(tasks: list[dict[str, Any]]) -> str:
    if not tasks:
        return "They have finished no task in common."
    flipped = sum(task["flipped"] for task in tasks)
    same = sum(task["first_difference"] is None and not task["flipped"] for task in tasks)
    counts = f"{flipped:,} flipped, {len(tasks) - flipped - same:,} more played differently, {same:,} the same"
    return f"{plural(len(tasks), 'task')} in common: {counts}."
