"""A Gymnasium environment. Try `sag-tui watch --env gym:examples/doors.py:Doors-v0`."""

from typing import Any

import gymnasium

ACTIONS = ["open red door", "open green door", "open blue door"]


class Doors(gymnasium.Env[str, str]):
    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.way_out = ACTIONS[self.np_random.integers(len(ACTIONS))]
        return f"A note says: {self.way_out}.", {"goal": "get out", "admissible_commands": ACTIONS}

    def step(self, action: str) -> Any:
        won = action == self.way_out
        text = "You are out." if won else "Locked."
        return text, float(won), won, False, {"admissible_commands": ACTIONS, "won": won}


gymnasium.register("Doors-v0", lambda **options: Doors())
