"""Rewrites the shipped demonstrations: `python -m envs.webshop.record`."""

from contextlib import closing

from envs.demonstrations import record_demonstration, save_demonstrations
from envs.protocol import Demonstration, EnvOptions
from envs.webshop.briefing import DEMONSTRATIONS_FILE, DEMONSTRATIONS_KEY
from envs.webshop.environment import WebShop
from envs.webshop.tasks import DEMONSTRATION_IDS

MAX_STEPS = 6


def record_all() -> dict[str, list[Demonstration]]:
    with closing(WebShop(EnvOptions(split="starter_train"))) as env:
        return {DEMONSTRATIONS_KEY: [record_demonstration(env, task_id, MAX_STEPS) for task_id in DEMONSTRATION_IDS]}


if __name__ == "__main__":
    save_demonstrations(DEMONSTRATIONS_FILE, record_all())
    print(f"Wrote {DEMONSTRATIONS_FILE}")
