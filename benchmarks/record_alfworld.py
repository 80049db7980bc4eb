"""Record the transcripts that the benchmarks replay: the expert on a split's first game of each type."""

import json
from argparse import ArgumentParser
from contextlib import closing
from pathlib import Path
from typing import Any

from benchmarks.support.recorded import DEFAULTS, TRANSCRIPTS
from envs.alfworld.environment import Alfworld
from envs.errors import BadInputError
from envs.protocol import Environment, EnvOptions, Task


def transcript(environment: Environment, task: Task) -> dict[str, Any]:
    seen = environment.reset(task.id)
    steps: list[dict[str, Any]] = []
    while len(steps) < DEFAULTS.max_steps and (advice := environment.advice()):
        steps.append(
            {"observation": seen.text, "actions": list(seen.actions), "thought": advice.reason, "action": advice.action}
        )
        seen = environment.step(advice.action)
    return {"task": task.id, "type": task.type, "goal": seen.goal, "steps": steps}


def record(split: str = "starter", data: Path | None = None) -> list[dict[str, Any]]:
    with closing(Alfworld(EnvOptions(split, data=data))) as environment:
        firsts: dict[str, Task] = {}
        for task in environment.tasks():
            firsts.setdefault(task.type, task)
        return [transcript(environment, task) for task in firsts.values()]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--split", default="starter", help="as for eval")
    parser.add_argument("--data", type=Path, help="as for eval")
    parser.add_argument("--output", type=Path, default=TRANSCRIPTS, help="default: the file that is checked in")
    options = parser.parse_args()
    if options.output == TRANSCRIPTS and options.split != "starter":
        parser.error("The file that is checked in holds starter games. Give another --output.")
    try:
        games = record(options.split, options.data)
    except BadInputError as error:
        parser.exit(2, f"{error}\n")
    # A line a step keeps the file short and its changes readable.
    text = json.dumps(games).replace('{"task"', '\n{"task"').replace('{"observation"', '\n {"observation"')
    options.output.write_text(text.replace(", \n", ",\n") + "\n", encoding="utf-8")
    print(f"Wrote {options.output}")


if __name__ == "__main__":
    main()
