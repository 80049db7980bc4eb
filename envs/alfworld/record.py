"""Rewrites the shipped demonstrations: `python -m envs.alfworld.record`."""

from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from envs.alfworld.briefing import DEMONSTRATIONS_FILE, demonstration_key
from envs.alfworld.environment import Alfworld
from envs.alfworld.generator import write_game
from envs.alfworld.wording import Wording
from envs.demonstrations import record_demonstration, save_demonstrations
from envs.protocol import Demonstration, EnvOptions

MAX_STEPS = 12

# Games that are short yet need some searching. An even and an odd seed show both phrasings of the goal.
SEEDS = {
    "look_at_obj_in_light": (10, 1),
    "pick_and_place_simple": (3, 12),
    "pick_clean_then_place_in_recep": (3, 8),
    "pick_cool_then_place_in_recep": (11, 2),
    "pick_heat_then_place_in_recep": (1, 0),
    "pick_two_obj_and_place": (8, 1),
}


def record_all() -> dict[str, list[Demonstration]]:
    with TemporaryDirectory() as root:
        task_ids = {
            demonstration_key(task_type, wording): [
                write_game(Path(root, wording), task_type, seed, wording) for seed in seeds
            ]
            for wording in Wording
            for task_type, seeds in SEEDS.items()
        }
        with closing(Alfworld(EnvOptions(split=Wording.NEW, data=Path(root)))) as env:
            return {
                key: [record_demonstration(env, task_id, MAX_STEPS) for task_id in ids] for key, ids in task_ids.items()
            }


if __name__ == "__main__":
    save_demonstrations(DEMONSTRATIONS_FILE, record_all())
    print(f"Wrote {DEMONSTRATIONS_FILE}")
