"""Worlds in which an actor that does not win at once goes round."""

from sag_tui import Observation, Task

from planted import jump_of


class Roundabout:
    """The task's own jump leads out, and the other leads back."""

    def tasks(self):
        return [Task(str(number), "roundabout") for number in range(4)]

    def reset(self, task_id):
        self.exit = jump_of(int(task_id))
        return self.step(None)

    def step(self, action):
        won = action == self.exit
        return Observation("get out", "A fence.", ("jump high", "jump low"), float(won), won, won)


class Doorbell:
    """One tool, whose answer never changes."""

    def tasks(self):
        return [Task("0", "doorbell")]

    def reset(self, task_id):
        return self.step(None)

    def step(self, action):
        ring = {"name": "ring", "description": "Ring the bell.", "parameters": {"type": "object", "properties": {}}}
        return Observation("get in", "Nobody comes.", (), tools=[ring])
