import asyncio
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from threading import Barrier

import pytest

import sag_tui
from engine.store import Store

from helpers import result_of
from inspecting import inspecting
from sweeping import episodes_of

pytestmark = pytest.mark.slow

# Each waits at the door with everything imported, so that all four write at once.
EVALUATION = """
import json, sys, sag_tui, sag_tui.api.playing, envs.babyai.environment
print(flush=True)
sys.stdin.read()
print(json.dumps(sag_tui.evaluate(method="random", episodes=3, db=sys.argv[1])))
"""


async def test_four_evaluations_write_one_database_while_replay_reads_it():
    db, pipes = Path(os.environ["SAG_DB"]), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writers = [subprocess.Popen([sys.executable, "-c", EVALUATION, db], **pipes) for _ in range(4)]
    for writer in writers:
        writer.stdout.readline()

    async def follow(person):
        await person.sees("random")
        await person.press("enter")
        await person.sees("Episodes: ")
        await person.until(lambda: "Episodes: 0" not in person.text())
        await person.press("F")
        await person.sees("episode 2")

    sizes_seen = set()
    with closing(Store(db)) as reader:
        async with inspecting(lambda app: app.browse()) as person:
            following = asyncio.create_task(follow(person))
            for writer in writers:
                writer.stdin.close()
            while any(writer.poll() is None for writer in writers):
                episodes = [episode for run in reader.runs() for episode in episodes_of(reader, run)]
                assert all(step.action for episode in episodes for step in episode.steps)
                sizes_seen.add(sum(len(episode.steps) for episode in episodes))
                await asyncio.sleep(0.05)
            await following

        assert [writer.returncode for writer in writers] == [0] * 4
        summaries = [json.load(writer.stdout) for writer in writers]
        assert sorted(summary["run"] for summary in summaries) == [1, 2, 3, 4]
        total = reader.query("SELECT count(*) AS steps FROM steps")[0]["steps"]
        assert total == sum(summary["steps"] for summary in summaries)
        assert any(0 < size < total for size in sizes_seen)
        alone = sag_tui.evaluate(method="random", episodes=3, db=db)["run"]
        for run in reader.runs():
            assert result_of(episodes_of(reader, run)) == result_of(episodes_of(reader, reader.run(alone)))
        assert reader.query("PRAGMA integrity_check") == [{"integrity_check": "ok"}]


def test_many_can_create_a_database_at_the_same_moment(tmp_path):
    together = Barrier(4)

    def create(path):
        together.wait()
        with closing(Store(path)) as store:
            return store.runs()

    with ThreadPoolExecutor(4) as threads:
        for attempt in range(40):
            path = tmp_path / f"{attempt}.db"
            assert list(threads.map(create, [path] * 4)) == [[]] * 4
            with closing(Store(path)) as store:
                assert store.query("PRAGMA journal_mode") == [{"journal_mode": "wal"}]
