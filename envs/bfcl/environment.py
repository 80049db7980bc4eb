"""BFCL as an environment. The agent calls tools until it replies, which ends a turn, and each turn is judged then."""

from collections import Counter

from envs.bfcl.data import Backend, entries
from envs.errors import unknown_name
from envs.protocol import Advice, Briefing, EnvOptions, Observation, Task
from envs.tool_calls import REPLY, call_action, normal_tools, parse_call

_INSTRUCTION = f"""\
Do what the user asks by calling tools, one at a time. When all that they asked is done, call `{REPLY}`. They may then \
ask for more."""
_REPLY = {"name": REPLY, "description": "End your turn.", "parameters": {"properties": {"text": {"type": "string"}}}}


class Bfcl:
    replayable = True

    def __init__(self, options: EnvOptions) -> None:
        self._entries = entries()

    def tasks(self) -> list[Task]:
        return list(map(self.task, self._entries))

    def task(self, task_id: str) -> Task:
        if task_id not in self._entries:
            raise unknown_name("task", task_id, self._entries)
        return Task(task_id, "multi_turn_base")

    def reset(self, task_id: str) -> Observation:
        self._entry = entry = self._entries[self.task(task_id).id]
        self._ours, self._right, self._turn, self._is_over = Backend(entry), Backend(entry), 0, False
        self._tools = (*self._right.tools(), *normal_tools([_REPLY]))
        self._results, self._made = Counter[str](), list[str]()
        return self._seen("")

    def step(self, action: str) -> Observation:
        name, arguments = parse_call(action) or (action, {})
        if name != REPLY:
            result = self._ours.run(name, arguments)
            self._results[result] += 1
            self._made.append(action)
            return self._seen(result)
        if fault := self._fault():
            return self._ended(fault, won=False)
        self._turn, self._made = self._turn + 1, []
        if self._turn == len(self._entry.turns):
            return self._ended("Every turn was done.", won=True)
        return self._seen(self._entry.turns[self._turn])

    def advice(self) -> Advice | None:
        """The ground truth's next call, for as long as the turn has kept to it."""
        if self._is_over:
            return None
        plan = [call_action(*self._right.read_answer(source)) for source in self._entry.answers[self._turn]]
        if self._made != plan[: len(self._made)]:
            return None
        if len(self._made) == len(plan):
            return Advice(call_action(REPLY, {}), "All that was asked is done.")
        return Advice(plan[len(self._made)], "This is the next thing that was asked for.")

    def briefing(self) -> Briefing:
        return Briefing(_INSTRUCTION)

    def close(self) -> None:
        pass

    def _fault(self) -> str | None:
        """BFCL's rule: the state is the ground truth's, and each of its results in this turn is among ours so far."""
        wanted = Counter(self._right.run(*self._right.read_answer(one)) for one in self._entry.answers[self._turn])
        if not wanted:
            return None
        if not self._made:
            return "The turn needed a call, and had none."
        ours = self._ours.state()
        for name, fields in self._right.state().items():
            for field in (field for field, value in fields.items() if ours[name].get(field) != value):
                return f"{name}.{field} is not as it should be."
        return None if wanted <= self._results else "A result that the turn needed was never got."

    def _seen(self, text: str) -> Observation:
        world = {"turn": f"{self._turn + 1} of {len(self._entry.turns)}", "tools of": ", ".join(self._entry.classes)}
        return Observation(self._entry.turns[0], text, (), world=world, tools=self._tools)

    def _ended(self, text: str, *, won: bool) -> Observation:
        self._is_over = True
        return Observation(self._entry.turns[0], text, (), reward=float(won), done=True, success=won)
