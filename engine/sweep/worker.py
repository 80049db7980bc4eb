"""What a cluster's worker does with a run. It needs the model and the benchmark's data, and no other file."""

import asyncio
import socket
from dataclasses import dataclass
from typing import cast

from engine.core.events import Driver, EpisodeEnded, Event
from engine.core.records import Run
from engine.core.release import VERSION
from engine.core.settings import Settings
from engine.counterfactuals.rescuing import play_run
from engine.models.hosted.keys import name_server
from engine.run.opening import OpenRun, open_run
from engine.store import Store
from engine.store.remote import RemoteStore
from engine.sweep.run_queue import failure_reason


@dataclass(frozen=True)
class Job:
    settings: Settings
    resumed: Run | None
    release: str = VERSION


def play_job(job: Job, store: RemoteStore) -> str | None:
    """Why it failed, if it did."""
    host = socket.gethostname()
    if job.release != VERSION:
        return f"{host} has sag-tui {VERSION}, not {job.release}. Install the same release on every node."
    # A job's settings are those of the user's sweep file.
    for address in filter(None, (job.settings.api_base, job.settings.critic_api_base)):
        name_server(address)
    try:
        store.say(f"{'Resuming' if job.resumed else 'Starting'} on {host}.")
        with open_run(job.settings, lambda: cast(Store, store), job.resumed) as opened:
            for warning in opened.warnings:
                store.say(warning)
            asyncio.run(play_run(opened.runner, _Telling(opened, store)))
    except Exception as error:
        return failure_reason(error, f" (on {host})")
    return None


class _Telling(Driver):
    def __init__(self, opened: OpenRun, store: RemoteStore) -> None:
        self._run, self._say = opened.runner.run, store.say
        self._ended = sum(episode.complete for episode in opened.store.episodes(self._run.id))

    async def notice(self, event: Event) -> None:
        if isinstance(event, EpisodeEnded):
            self._ended += 1
            episode = event.episode
            self._say(f"{self._ended}/{len(self._run.tasks)} · {episode.ending} {episode.error or ''}".strip())
