"""BabyAI with a fifth of each view missing. Try `sag-tui watch --env examples/noisy.py`."""

from dataclasses import replace

from sag_tui import Observation, Wrapper


class Noisy(Wrapper):
    wraps = "babyai"

    def observe(self, observation: Observation) -> Observation:
        kept = [part for part in observation.text.split(", ") if self.random.random() > 0.2]
        return replace(observation, text=", ".join(kept) or "You see nothing nearby")
