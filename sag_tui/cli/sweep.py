"""`sag-tui sweep`."""

import sys
from collections import Counter
from contextlib import closing, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from engine.core.method_table import find_method
from engine.core.settings import ADDRESS_OPTIONS
from envs.errors import BadInputError, RunError
from sag_tui.cli.options import DbOption, JsonOption
from sag_tui.cli.output import console, print_json, say
from sag_tui.cli.report import BaselineOption, Outputs, OutputsOption, TableOption, checked_outputs, write_outputs
from sag_tui.database import DEFAULT_DB
from sag_tui.text import plural, printable

if TYPE_CHECKING:
    from engine.sweep.model_cache import ModelCache
    from engine.sweep.plan import Planned
    from engine.sweep.run_queue import RunQueue

_LEAST_SHARE = 0.001


def sweep(
    file: Annotated[Path, typer.Argument(metavar="FILE.toml", help="Run options, with a grid of them or arms.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the runs and their state, and play none.")] = False,
    ray: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Play on this Ray cluster: HOST:PORT, or auto.")
    ] = None,
    gpus_per_run: Annotated[
        float | None,
        typer.Option(metavar="X", help="With --ray, each run's share of a GPU. Default: 1 if the cluster has any."),
    ] = None,
    shard: Annotated[
        str | None, typer.Option(metavar="I/N", help="Play only part I of N, counted from 0, as in a SLURM array.")
    ] = None,
    baseline: BaselineOption = None,
    table: TableOption = None,
    output: OutputsOption = None,
    db: DbOption = DEFAULT_DB,
    as_json: JsonOption = False,
) -> None:
    from engine.sweep.grid import read_sweep
    from engine.sweep.parts import baseline_of, shard_of
    from engine.sweep.plan import plan_sweep
    from engine.sweep.run_queue import RunQueue

    outputs, entries = checked_outputs(output or [], None, table), read_sweep(file)
    if shard is not None:
        if outputs or baseline:
            raise BadInputError("A shard has only part of the report. Merge the shards, and give these to `report`.")
        entries = shard_of(entries, shard)
    baseline = baseline and baseline_of(entries, baseline)
    plan = plan_sweep(entries, db)
    left = [planned for planned in plan if planned.state != "finished"]
    _check_for_ray(left, ray, gpus_per_run)
    states = ", ".join(f"{count} {state}" for state, count in Counter(planned.state for planned in plan).items())
    say(f"{plural(len(plan), 'run')}: {states or 'there are more shards than runs'}.")
    if dry_run:
        _list(plan, as_json)
        return
    queue = RunQueue(plan, db, say)
    try:
        if ray is None:
            _check_here(left)
            _play_here(queue)
        elif left:
            _play_on_ray(queue, ray.strip(), gpus_per_run)
    except KeyboardInterrupt:
        say(f"Stopped. Every finished step is in {db}. To go on, repeat the command.")
        raise
    _report(plan, queue, baseline, table, outputs, as_json)
    if queue.failures:
        failures = [f"{name}: {failure}" for name, failure in queue.failures.items()]
        headline = f"{len(failures)} of {plural(len(plan), 'run')} failed. To try again, repeat the command."
        raise RunError("\n".join([headline, *failures]))


def _list(plan: list["Planned"], as_json: bool) -> None:
    if as_json:
        runs = [
            {
                "name": planned.name,
                "state": planned.state,
                "run": planned.stored and planned.stored.id,
                "waits_for": planned.waits_for,
                "settings": planned.settings.model_dump(mode="json"),
            }
            for planned in plan
        ]
        print_json({"runs": runs})
        return
    for planned in plan:
        after = f"  (after {' and '.join(planned.waits_for)})" if planned.waits_for else ""
        console().print(printable(f"{planned.state:<10}  {planned.name}{after}"), soft_wrap=True)


def _check_for_ray(plan: list["Planned"], address: str | None, gpus: float | None) -> None:
    if gpus is not None and address is None:
        raise BadInputError("--gpus-per-run is for a cluster. Add --ray ADDRESS, or leave it out.")
    if gpus and not (_LEAST_SHARE <= gpus <= 1 or (gpus > 1 and gpus.is_integer())):
        raise BadInputError(f"--gpus-per-run cannot be {gpus:g}. Give 0, a share such as 0.5, or a whole number.")
    for planned in plan if address is not None else ():
        if planned.settings.model is None and find_method(planned.settings.method).uses_model:
            raise BadInputError(f"{planned.name} names no model, and each node could choose another. Set model.")


def _play_on_ray(queue: "RunQueue", address: str, gpus_per_run: float | None) -> None:
    from engine.sweep.joining import joined

    # Ray puts our working folder on the workers' import path, and it may have an `envs` or `engine` of its own.
    with redirect_stdout(sys.stderr), joined(address, worker_setup="sag_tui.namespace.claim_names"):
        from engine.sweep.cluster import play_on_cluster

        play_on_cluster(queue, gpus_per_run)


def _check_here(plan: list["Planned"]) -> None:
    """Missing data or a misspelt model should show now, and not hours in."""
    from engine.agent.agent import check_agent
    from sag_tui.cli.opening import environment_and_tasks

    def distinct(*fields: str) -> list["Planned"]:
        return list({planned.settings.model_dump_json(include=set(fields)): planned for planned in plan[::-1]}.values())

    try:
        for planned in distinct("env", "data", "split", "task_type", "task", "episodes", "goals"):
            with environment_and_tasks(planned.settings):
                pass
        for planned in distinct("method", "model", "critic", "device", "critic_device", "quantize", *ADDRESS_OPTIONS):
            check_agent(planned.settings)
    except BadInputError as error:
        raise BadInputError(f"No run was started.\n{planned.name}: {error}") from None


def _play_here(queue: "RunQueue") -> None:
    from engine.sweep.model_cache import ModelCache
    from engine.sweep.run_queue import failure_reason

    models = ModelCache()
    while ready := queue.ready():
        if planned := queue.start(models.cheapest(ready)):
            say(f"{'Resuming' if planned.stored else 'Starting'} {planned.name}.")
            try:
                _play(planned, queue.db, models)
            except Exception as error:  # Whatever broke this run, the others may well work.
                queue.end(planned.name, failure_reason(error))
            else:
                queue.end(planned.name)


def _play(planned: "Planned", db: Path, models: "ModelCache") -> None:
    """A function of its own, so that nothing here holds on to the models once it returns."""
    from sag_tui.cli.opening import play_with_progress, ready_to_play

    with ready_to_play(planned.settings, db, planned.stored, models.load) as opened:
        play_with_progress(opened)


def _report(
    plan: list["Planned"], queue: "RunQueue", baseline: str | None, table: str | None, outputs: Outputs, as_json: bool
) -> None:
    from engine.analysis.findings import analyse
    from engine.store import Store
    from engine.sweep.plan import stored_runs
    from sag_tui.reporting import report_on

    stored = stored_runs(queue.db, [planned.entry for planned in plan])
    runs = [stored[planned.name].id for planned in plan if planned.name in stored]
    # The baseline may be what failed, and that is the error to tell.
    baseline = None if queue.failures else baseline
    with closing(Store(queue.db)) as store:
        if as_json:
            failed = [{"name": name, "error": failure} for name, failure in queue.failures.items()]
            print_json(analyse(store, runs, baseline=baseline) | {"failed": failed})
        outputs = [*([] if queue.failures else outputs), *([] if as_json else [(None, "terminal")])]
        if runs and outputs:
            write_outputs(report_on(store, runs, baseline=baseline), outputs, table)
