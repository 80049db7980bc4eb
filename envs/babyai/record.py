"""Rewrites the shipped demonstrations: `python -m envs.babyai.record`."""

from envs.babyai.briefing import DEMONSTRATIONS_FILE
from envs.babyai.environment import BabyAI
from envs.babyai.tasks import TaskId
from envs.demonstrations import record_demonstration, save_demonstrations
from envs.protocol import Demonstration, EnvOptions

MAX_STEPS = 10

# Chosen for few tokens, and so that each pair shows walking, turning and every step that its type needs.
TASK_NUMBERS = {
    "goto": (356, 226),
    "goto_after_pickup": (7, 455),
    "pickup": (425, 399),
    "pickup_then_goto": (24, 184),
    "putnext": (285, 2),
    "unlock": (6, 432),
}


def demonstration_task_ids(task_type: str) -> list[str]:
    return [str(TaskId("train", task_type, number)) for number in TASK_NUMBERS[task_type]]


def record_all() -> dict[str, tuple[Demonstration, ...]]:
    env = BabyAI(EnvOptions(split="train"))
    return {
        task_type: tuple(record_demonstration(env, task_id, MAX_STEPS) for task_id in demonstration_task_ids(task_type))
        for task_type in TASK_NUMBERS
    }


if __name__ == "__main__":
    save_demonstrations(DEMONSTRATIONS_FILE, record_all())
    print(f"Wrote {DEMONSTRATIONS_FILE}")
