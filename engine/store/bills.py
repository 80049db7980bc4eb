"""What a run's hosted calls cost, including those that no stored step holds."""

from dataclasses import asdict, fields
from typing import Literal

from engine.core.cost import Bill
from engine.core.records import Run
from engine.store.connection import writing
from engine.store.file import StoreFile

_COUNTS = [field.name for field in fields(Bill)]
_SUMS = ", ".join(f"coalesce(sum({count}), 0)" for count in _COUNTS)
_FAULTS = """
SELECT coalesce(sum(estimated), 0), (SELECT count(error) FROM critiques WHERE run = :run)
FROM calls WHERE run = :run AND role = :role
"""
_Account = Literal["billed", "branch"]
"""How a bill's columns in `runs` begin."""


class BillRows(StoreFile):
    def add_to_bill(self, run: int, bill: Bill) -> None:
        """Count a hosted request as soon as it may be charged for, since its step may never be finished."""
        with writing(self._db):
            self._bill(run, bill)

    def add_to_branch_bill(self, run: int, bill: Bill) -> None:
        with writing(self._db):
            self._bill(run, bill, "branch")

    def hosted_bill(self, run: Run) -> Bill:
        query = f"SELECT {_SUMS} FROM calls WHERE run = ? AND role = ?"
        in_steps = Bill(*self._db.execute(query, [run.id, run.settings.hosted_role]).fetchone())
        return in_steps + self._balance(run.id, "billed")

    def branch_bill(self, run: int) -> Bill:
        """That of all the run's branches, finished or not."""
        return self._balance(run, "branch")

    def hosted_faults(self, run: Run) -> tuple[int, int]:
        """How many hosted calls came with no token counts, and how many critiques failed."""
        if (role := run.settings.hosted_role) is None:
            return 0, 0
        estimated, failed = self._db.execute(_FAULTS, {"run": run.id, "role": role}).fetchone()
        return estimated, failed

    def _bill(self, run: int, bill: Bill, account: _Account = "billed") -> None:
        changes = ", ".join(f"{account}_{count} = {account}_{count} + :{count}" for count in _COUNTS)
        self._db.execute(f"UPDATE runs SET {changes} WHERE id = :run", asdict(bill) | {"run": run})

    def _balance(self, run: int, account: _Account) -> Bill:
        columns = ", ".join(f"{account}_{count}" for count in _COUNTS)
        return Bill(*self._db.execute(f"SELECT {columns} FROM runs WHERE id = ?", [run]).fetchone())

    def _keep_bill(self, run: Run, episode: int) -> None:
        """Move an episode's hosted calls to the run's bill, before their rows are deleted."""
        query = f"SELECT {_SUMS} FROM calls WHERE run = ? AND episode = ? AND role = ?"
        self._bill(run.id, Bill(*self._db.execute(query, [run.id, episode, run.settings.hosted_role]).fetchone()))
