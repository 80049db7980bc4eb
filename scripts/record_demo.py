"""Record the runs that `sag-tui replay --demo` shows. It needs the alfworld extra, and some minutes of a 1.7B model."""

import asyncio
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from engine.agent.agent import LoadedModels, load_agent
from engine.config.environment import open_environment
from engine.config.options import build_settings
from engine.run.runner import Runner
from engine.run.tasks import choose_tasks
from engine.store import Store
from envs.alfworld.generator import write_game
from envs.alfworld.wording import Wording
from sag_tui.cli.progress import ProgressDriver
from sag_tui.demo import RECORDINGS

# A wide delta, so that a short recording has several critic calls.
COMMON = {
    "delta": 2.0,
    "model": "HuggingFaceTB/SmolLM2-1.7B-Instruct",
    "max_steps": 7,
    "demos": 1,
    "rationale_tokens": 64,
}
BABYAI_TASKS = ["train/goto/1002", "train/pickup/1001", "train/pickup/1003"]


def record(store: Store, loaded: LoadedModels, flags: dict[str, Any]) -> None:
    settings = build_settings(COMMON | flags)
    with closing(open_environment(settings)) as environment:
        # The games lie in a temporary folder, whose path would mean nothing to anyone else.
        agent = load_agent(settings.model_copy(update={"data": None}), loaded=loaded)
        runner = Runner(agent, environment, choose_tasks(settings, environment), store)
        with ProgressDriver(store, runner.run) as driver:
            asyncio.run(runner.play_all(driver))


def main() -> None:
    loaded: LoadedModels = {}
    with TemporaryDirectory() as name:
        folder = Path(name)
        games = folder / "train"
        game = write_game(games, "pick_and_place_simple", 1001, Wording.NEW)
        with closing(Store(folder / "demo.db")) as store:
            record(store, loaded, {"name": "grid", "split": "train", "task": BABYAI_TASKS})
            record(store, loaded, {"name": "house", "env": "alfworld", "task": game, "data": games})
        RECORDINGS.unlink(missing_ok=True)
        with closing(sqlite3.connect(folder / "demo.db")) as connection:
            connection.execute("UPDATE runs SET provenance = json_remove(provenance, '$.process')")
            connection.commit()
            connection.execute("VACUUM INTO ?", [str(RECORDINGS)])


if __name__ == "__main__":
    main()
