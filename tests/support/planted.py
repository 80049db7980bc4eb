"""A corridor whose every outcome a test can work out. A tiny model's choice matters only at the trap."""

from sag_tui import Advice, Observation, Task

LENGTH = 6


class Corridor:
    """Each task has one trap. Both of its actions are jumps, and only the task's own gets across."""

    def tasks(self):
        return [Task(str(number), "corridor") for number in range(48)]

    def reset(self, task_id):
        self.task, self.place, self.fallen = int(task_id), 0, False
        return self.observe()

    def step(self, action):
        self.fallen |= self.place == trap_of(self.task) and action != jump_of(self.task)
        self.place += 1
        return self.observe()

    def observe(self):
        verb, done = "jump" if self.place == trap_of(self.task) else "walk", self.place == LENGTH
        won = done and not self.fallen
        return Observation("get out", f"Cell {self.place}.", (f"{verb} high", f"{verb} low"), float(won), done, won)

    def advice(self):
        return Advice(jump_of(self.task) if self.place == trap_of(self.task) else "walk low", "It is safe.")


def trap_of(task):
    return task // 2 % LENGTH


def jump_of(task):
    return "jump high" if task % 2 else "jump low"


def contrary(step, history):
    """A critic that is right at the trap, and elsewhere changes the action to no effect."""
    if step["actor_action"].startswith("jump"):
        return jump_of(int(step["task"])), "I know this trap."
    return next(action["text"] for action in step["actions"] if action["text"] != step["actor_action"])
