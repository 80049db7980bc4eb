"""How figures and outside text are put into words, for the commands and the inspector alike."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from engine.core.method_table import find_method

if TYPE_CHECKING:
    from engine.core.records import Update
    from engine.core.settings import Settings

NOT_A_BENCHMARK_SCORE = "* Not a benchmark score: starter tasks, other data or an approximate reward."
# Control characters but for the newline and the tab, the marks that reverse the direction of text, and surrogates.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# grep and gcc follow each colour with "erase to the end of the line", and `tput sgr0` begins with "use ASCII".
_COLOUR_CODE = re.compile(r"(?:\x1b\(B)?\x1b\[[0-9;:]*m(?:\x1b\[K)?")


def printable(text: str) -> str:
    """The text without its colour codes, and with whatever else a terminal would obey spelled out."""
    return spelled_out(_COLOUR_CODE.sub("", text))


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
    return "steered" if steered and not episodes else f"{successes}/{episodes}{'*' if marked else ''}"


def world_name(env: str) -> str:
    """A user's environment goes by its class or file, without the path."""
    return printable(Path(env).name.rpartition(":")[2])


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def pass_labels(pass_at: dict[str, float]) -> str:
    return ", ".join(f"pass@{attempts} {rate:.0%}" for attempts, rate in pass_at.items())


def agent_name(settings: "Settings") -> str:
    """Short enough for a column."""
    if not find_method(settings.method).uses_model:
        return settings.method
    model = f" {Path(settings.model).name}" if settings.model else ""
    model += f" + adapter {Path(settings.adapter).name}" if settings.adapter else ""
    simulated = settings.critic_is_simulated and settings.gate != "never"
    return printable(f"{settings.method}{model}{', simulated critic' if simulated else ''}")


def agent_in_full(settings: "Settings") -> str:
    if not find_method(settings.method).uses_model:
        return settings.method
    parts = [settings.method, settings.model, settings.adapter and f"adapter {settings.adapter}"]
    if settings.has_critic:
        if settings.gate != "sag":
            parts.append(f"gate {settings.gate}")
        if settings.critic_budget:
            parts.append(f"budget {settings.critic_budget:g}")
        if settings.gate != "never":
            parts.append(f"critic {settings.critic}{' (simulated)' if settings.critic_is_simulated else ''}")
    return ", ".join(filter(None, parts))


def update_summary(update: "Update") -> str:
    if update.diverged:
        return f"Adapter {update.version}: training diverged, so the weights stay as they were. Lower --learning-rate."
    work = f"{plural(update.pairs, 'pair')} in {duration(update.seconds)}"
    return f"Adapter {update.version}: trained on {work}, loss {update.losses[0]:.3f} to {update.losses[-1]:.3f}."
