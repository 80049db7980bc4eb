"""A complete environment: find a hidden number. Try `sag-tui watch --env examples/guess.py`."""

from sag_tui import Advice, Briefing, Observation, Task

HIGHEST = 9


class Guess:
    def tasks(self) -> list[Task]:
        return [Task(id=str(secret), type="guess") for secret in range(1, HIGHEST + 1)]

    def reset(self, task_id: str) -> Observation:
        self.secret, self.low, self.high = int(task_id), 1, HIGHEST
        return self.observe("I have a number in mind.")

    def step(self, action: str) -> Observation:
        guess = int(action.removeprefix("guess "))
        if guess == self.secret:
            return self.observe("Right!", won=True)
        if guess < self.secret:
            self.low = max(self.low, guess + 1)
            return self.observe(f"Higher than {guess}.")
        self.high = min(self.high, guess - 1)
        return self.observe(f"Lower than {guess}.")

    def observe(self, text: str, won: bool = False) -> Observation:
        goal, actions = f"find the number from 1 to {HIGHEST}", tuple(f"guess {n}" for n in range(1, HIGHEST + 1))
        world = {"lowest left": self.low, "highest left": self.high}
        return Observation(goal, text, actions, reward=float(won), done=won, success=won, world=world)

    # These two are optional.

    def briefing(self) -> Briefing:
        return Briefing("Guess my number. After each guess I say whether it is higher or lower.")

    def advice(self) -> Advice:
        return Advice(f"guess {(self.low + self.high) // 2}", f"It is from {self.low} to {self.high}.")
