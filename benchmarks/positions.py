"""Count the positions that a run computes against the distinct positions it needs, from its stored rows.

It plays ALFWorld starter games with thoughts, and asks the critic at half of the steps. A position is needed once a
run, so an episode needs nothing that an earlier one had, such as the instruction.
"""

from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterator, Sequence

from benchmarks.support.command import common_flags, launch, positive
from benchmarks.support.figures import at_most, show
from benchmarks.support.ours import play, run_settings
from benchmarks.support.recorded import STARTER_GAMES
from engine.core.events import Driver
from engine.core.prompt import Prompt
from engine.core.records import Role, Step

TARGET = at_most(1.05)


class Positions:
    """A position is a token together with all that precedes it."""

    def __init__(self) -> None:
        self._numbers: dict[tuple[int, int], int] = {}

    def add(self, context: Sequence[int], actions: Sequence[Sequence[int]]) -> int:
        """How many new positions it takes to score the actions. An action's last token is only predicted."""
        known, end = len(self._numbers), self._follow(-1, context)
        for action in actions:
            self._follow(end, action[:-1])
        return len(self._numbers) - known

    def _follow(self, position: int, tokens: Sequence[int]) -> int:
        for token in tokens:
            position = self._numbers.setdefault((position, token), len(self._numbers))
        return position


def flags() -> ArgumentParser:
    parser = common_flags(__doc__, model="tiny")
    parser.add_argument("--episodes", type=positive, default=6, help="games to play")
    parser.add_argument("--max-steps", type=positive, default=10, help="the step cap")
    parser.add_argument("--batch", type=positive, help="as for eval")
    return parser


def contexts(step: Step) -> Iterator[tuple[Role, Prompt]]:
    """Those in which the actions were scored, which hold the thought and the rationale."""
    if step.prompt:
        yield "actor", step.prompt
    yield from (("critic", critique.prompt) for critique in step.critiques if critique.prompt)


async def measure(options: Namespace) -> None:
    size = {"episodes": options.episodes, "max_steps": options.max_steps, "batch": options.batch}
    settings = run_settings(options, **STARTER_GAMES, **size, gate="random:0.5", sft_every=0, speculate=False)
    seen = Positions()
    computed: Counter[str] = Counter()
    needed: Counter[str] = Counter()
    ratios = []
    for episode in (await play(options, settings, Driver())).episodes:
        needed_before = needed.total()
        for step in episode.steps:
            for role, prompt in contexts(step):
                needed[role] += seen.add(prompt.tokens, [action.token_ids for action in step.scores])
            for call in step.usage:
                computed[call.role] += call.computed_tokens
        own, needs = sum(step.computed_tokens for step in episode.steps), needed.total() - needed_before
        calls = sum(len(step.critiques) for step in episode.steps)
        print(f"{episode.task.type}: {len(episode.steps)} steps, {calls} critic calls, {own} computed, {needs} needed")
        ratios.append(own / needs)

    print("\nComputed over needed")
    for name in needed:
        show(f"the {name}", computed[name] / needed[name], "x")
    if options.batch == 1:
        show("the worst episode", max(ratios), "x", TARGET)
    else:
        print("In a batch, any episode may pay for what several share. For the worst episode, use --batch 1.")
    show("the whole run", computed.total() / needed.total(), "x", TARGET)


if __name__ == "__main__":
    launch(measure, flags())
