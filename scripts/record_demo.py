"""Record the runs that `sag-tui replay --demo` shows. It needs the alfworld extra, and some minutes."""

import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import sag_tui
from sag_tui.demo import RECORDINGS

# Picked to show a critic, a loop or a rescue in a few steps. All are generated, so that any run can be forked.
GO_TO = {"split": "train", "task": ["train/goto/905046", "train/goto/451264"], "max_steps": 14}
GAMES = [
    "starter_hard_train/pick_and_place_simple-Candle-None-Toilet-0/trial_5001",
    "starter_hard_train/pick_and_place_simple-Pillow-None-ArmChair-0/trial_5038",
]
HOUSE = {"env": "alfworld", "split": "starter_hard_train", "task": GAMES, "max_steps": 12}
FROZEN = {"adapter": "starter", "sft_every": 0}
RUNS: dict[str, dict[str, Any]] = {
    "desk": FROZEN | {"env": "desk", "split": "train", "task": ["train/refund/2312222", "train/refund/9522174"]},
    # Rank 1 keeps the adapter's versions small enough to ship.
    "learning": {
        "split": "train",
        "task_type": "goto",
        "episodes": 8,
        "max_steps": 8,
        "adapter": "none",
        "critic_adapter": "starter",
        "critic_weight": 1,
        "think": False,
        "demos": 0,
        "lora_rank": 1,
        "sft_every": 3,
        "sft_steps": 4,
        "sft_pairs": 4,
        "learning_rate": 2e-3,
        "gate": "sag",
    },
    "grid-alone": FROZEN | GO_TO | {"gate": "never"},
    "grid": FROZEN | GO_TO,
    "house-helped": FROZEN | HOUSE,
    "house": FROZEN | HOUSE | {"gate": "never"},
}
EXPLAINED = ["house", "grid-alone"]


def ship(db: Path) -> None:
    """Write the recordings without what `demo_store` puts back, and what only resuming needs."""
    with closing(sqlite3.connect(db)) as connection:
        connection.execute("UPDATE runs SET provenance = json_remove(provenance, '$.process')")
        connection.execute("UPDATE starting_adapters SET weights = x''")
        connection.execute("UPDATE adapters SET optimiser = NULL")
        connection.commit()
        RECORDINGS.unlink(missing_ok=True)
        connection.execute("VACUUM INTO ?", [str(RECORDINGS)])


def main() -> None:
    with TemporaryDirectory() as folder:
        db = Path(folder, "demo.db")
        for name, options in RUNS.items():
            summary = sag_tui.evaluate(name=name, device="cpu", db=db, **options)
            print(f"{name}: {summary['success_rate']:.0%} won")
        for name in EXPLAINED:
            sag_tui.why(name, db=db)
        ship(db)


if __name__ == "__main__":
    main()
