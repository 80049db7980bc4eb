"""What a run learnt or started from: its updates, its adapters and a method's preparation."""

import json
from dataclasses import asdict, replace

from engine.core.records import Adapter, Preparation, Role, Update
from engine.core.references import split_run_version, with_version
from engine.store.adapters import find_adapter
from engine.store.connection import writing
from engine.store.runs import RunRows
from engine.store.steps import compact_json, insert
from envs.errors import BadInputError


class LearningRows(RunRows):
    def add_update(self, run: int, update: Update, adapter: Adapter, *, keep_earlier: bool) -> None:
        with writing(self._db):
            retire = "UPDATE adapters SET optimiser = NULL" if keep_earlier else "DELETE FROM adapters"
            self._db.execute(f"{retire} WHERE run = ? AND optimiser IS NOT NULL", [run])
            insert(self._db, "updates", [asdict(update) | {"run": run, "losses": compact_json(update.losses)}])
            insert(self._db, "adapters", [asdict(adapter) | {"run": run, "version": update.version}])

    def updates(self, run: int) -> list[Update]:
        updates = []
        for row in self._db.query("SELECT * FROM updates WHERE run = ? ORDER BY version", [run]):
            del row["run"]
            updates.append(
                Update(losses=tuple(json.loads(row.pop("losses"))), diverged=bool(row.pop("diverged")), **row)
            )
        return updates

    def latest_version(self, run: int) -> int:
        """The version that the run's last update made, or 0."""
        return self._db.execute("SELECT max(version) FROM updates WHERE run = ?", [run]).fetchone()[0] or 0

    def named_adapter(self, name: str, env: str, role: Role = "actor") -> tuple[str, Adapter]:
        """What an adapter's name means where this file is, which is not where a cluster's worker is."""
        return find_adapter(name, env, self._adapter_of_run, role)

    def _adapter_of_run(self, name: str) -> tuple[str, Adapter]:
        # A run's own name may end as a version does: `sweep/gate=random:1`.
        for reference, version in [(name, None), split_run_version(name)]:
            if run := self._find_run(reference):
                adapter = self.last_adapter(run.id) if version is None else self.adapter(run.id, version)
                if adapter is None:
                    raise BadInputError(f"Run {run.id} started from no adapter, so it has no version 0.")
                return with_version(run.id, version), replace(adapter, optimiser=None)
        raise BadInputError(
            f"The adapter {name} is neither a folder with adapter_config.json nor a run in {self.path}. "
            "`sag-tui runs` lists those."
        )

    def last_adapter(self, run: int) -> Adapter:
        adapter = self.adapter(run, self.latest_version(run))
        if adapter is None:
            raise BadInputError(f"Run {run} has no adapter: it started from none, and had no update (--sft-every).")
        return replace(adapter, optimiser=None)

    def adapter(self, run: int, version: int) -> Adapter | None:
        """Version 0 is the one that the run started from, if any."""
        if version == 0:
            return self._kept(run, "starting_adapter")
        query = "SELECT config, weights, optimiser FROM adapters WHERE run = ? AND version = ?"
        for row in self._db.query(query, [run, version]):
            return Adapter(**row)
        if version > (latest := self.latest_version(run)):
            raise BadInputError(f"Run {run} has no adapter {version}. Its latest version is {latest}.")
        raise BadInputError(f"Adapter {version} of run {run} was not kept. Use --keep-adapters all to keep each one.")

    def critic_adapter(self, run: int) -> Adapter | None:
        """The adapter that the run's critic has throughout, if any. A fork has its root's."""
        return self._kept(self._root_id(run), "critic_adapter")

    def _kept(self, run: int, column: str) -> Adapter | None:
        query = f"SELECT config, weights FROM starting_adapters a JOIN runs ON {column} = a.id AND runs.id = ?"
        return next((Adapter(**row) for row in self._db.query(query, [run])), None)

    def add_preparation(self, run: int, preparation: Preparation) -> None:
        with writing(self._db):
            insert(self._db, "preparations", [vars(preparation) | {"run": run}])

    def prepared_weights(self, run: int) -> bytes | None:
        return next(
            (row["weights"] for row in self.query("SELECT weights FROM preparations WHERE run = ?", [run])), None
        )
