"""What `teach --from` learns of stored runs."""

from collections.abc import Sequence
from typing import Any

from engine.analysis.corrections import Corrections, corrections_of, own_returns
from engine.core.records import Episode, Run, Step
from engine.store import Store
from envs.errors import BadInputError

# Later returns repeat these, at the cost of a longer context.
_RETURNS_OF_A_LOOP = 5


def stored_examples(store: Store, runs: list[Run], *, with_corrections: bool) -> tuple[list[Episode], dict[str, Any]]:
    """The episodes, and what `teach --json` says was used and left out. A fork's anchor is its original's wins."""
    found = corrections_of(store, runs)
    anchors = dict.fromkeys(store.root(run.id).id if with_corrections else run.id for run in runs)
    wins = [store.episode(run, won.number) for run in anchors for won in store.successes(run, with_steered=False)]
    if with_corrections:
        # Loops alone would leave nothing to hold the actor to.
        if not (found.episodes or (found.loops and wins)):
            raise BadInputError(
                f"{_named(runs)} no rescue, and no steered episode or fork that won. "
                "Run `sag-tui why` first, or leave out --corrections."
            )
        found.left_out["returns in episodes that were won"] = sum(len(own_returns(e)) for e in wins + found.episodes)
    else:
        corrected, found = found, Corrections()
        found.left_out["corrections, which --corrections would add"] = len(corrected.episodes)
        found.left_out["loops, which --corrections would unlearn"] = len(corrected.loops)
        if not wins:
            fix = " Add --corrections for those that were steered or rescued." if corrected.episodes else ""
            raise BadInputError(f"{_named(runs)} no successful episode of the agent's own to learn from.{fix}")
    episodes = [*wins, *found.episodes, *found.loops]
    if not all(step.prompt for episode in episodes for step in episode.steps):
        raise BadInputError(f"No model played run {runs[0].id}, so it has no prompts. Leave out --from for the expert.")
    return episodes, {"used": {"wins": len(wins)} | found.used, "left_out": +found.left_out}


def corrective_steps(episode: Episode, steps: list[Step]) -> list[Step]:
    """Those that --corrections trains on: a loss's first returns, to be pushed down, or all but a win's returns."""
    returns = own_returns(episode)
    if episode.ending == "success":
        return [step for step in steps if step.number not in returns]
    return [step for step in steps if step.number in returns[:_RETURNS_OF_A_LOOP]]


def _named(runs: Sequence[Run]) -> str:
    return f"Run {runs[0].id} has" if len(runs) == 1 else "These runs have"
