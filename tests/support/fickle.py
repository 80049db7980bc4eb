"""A world that is won by ending on "c", unless $FICKLE says otherwise. A run cannot know that this has changed."""

import os
import random

from sag_tui import Advice, Observation, Task

# Unseeded by the task, but the same in each test, which reseeds it.
DIE = random.Random()
ENDED = []


class Fickle:
    def tasks(self):
        return [Task(str(number), "walk") for number in range(24)]

    def reset(self, task_id):
        self.task, self.turn = task_id, 0
        return self.observe(won=False)

    def step(self, action):
        self.turn += 1
        mood = os.environ.get("FICKLE", "")
        if self.turn == 1:
            return self.observe(won=False)
        if mood in ("down", f"down on {action}", f"down in {self.task}"):
            raise ConnectionError("The line is down.")
        ENDED.append(action)
        chance = {"die": DIE.random() < 0.5, "by turns": len(ENDED) % 2 == 0, "easy": True}
        return self.observe(won=chance.get(mood, action == "c"))

    def observe(self, won):
        return Observation("end well", f"Turn {self.turn}.", ("a", "b", "c"), float(won), self.turn == 2, won)

    def advice(self):
        return Advice("b", "It makes no difference.") if self.turn == 0 else None


def other_than(step, history):
    """A critic that always differs, and names "c" if it can."""
    return "a" if step["actor_action"] == "c" else "c"
