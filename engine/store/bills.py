"""What a run's hosted calls cost. A request is counted before it is sent, whether or not its step is ever stored."""

from dataclasses import asdict, fields
from typing import Literal

from engine.core.cost import Bill, Bills
from engine.core.records import Role, Run
from engine.store.connection import writing
from engine.store.file import StoreFile

_COUNTS = [field.name for field in fields(Bill)]
_ADD = f"""
INSERT INTO bills (run, account, role, {", ".join(_COUNTS)})
VALUES (:run, :account, :role, {", ".join(f":{count}" for count in _COUNTS)})
ON CONFLICT DO UPDATE SET {", ".join(f"{count} = {count} + :{count}" for count in _COUNTS)}
"""
_FAULTS = """
SELECT coalesce(sum(estimated), 0), (SELECT count(error) FROM critiques WHERE run = :run) FROM calls WHERE run = :run
"""
Account = Literal["episodes", "branches"]


class BillRows(StoreFile):
    def add_to_bill(self, run: int, account: Account, role: Role, bill: Bill) -> None:
        with writing(self._db):
            self._db.execute(_ADD, asdict(bill) | {"run": run, "account": account, "role": role})

    def bills(self, run: int, account: Account = "episodes") -> Bills:
        query = f"SELECT role, {', '.join(_COUNTS)} FROM bills WHERE run = ? AND account = ?"
        return {role: Bill(*counts) for role, *counts in self._db.execute(query, [run, account]).fetchall()}

    def hosted_faults(self, run: Run) -> tuple[int, int]:
        """How many hosted calls came with no token counts, and how many critiques failed."""
        if not run.settings.hosted_roles:
            return 0, 0
        estimated, failed = self._db.execute(_FAULTS, {"run": run.id}).fetchone()
        return estimated, failed
