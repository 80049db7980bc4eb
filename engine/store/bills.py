"""What a run's hosted calls cost, including those that no stored step holds."""

from engine.core.records import Run
from engine.store.connection import writing
from engine.store.file import StoreFile

_HOSTED_USAGE = """
SELECT coalesce(sum(prompt_tokens), 0) + (SELECT billed_prompt_tokens FROM runs WHERE id = :run),
    coalesce(sum(output_tokens), 0) + (SELECT billed_output_tokens FROM runs WHERE id = :run),
    coalesce(sum(estimated), 0), (SELECT count(error) FROM critiques WHERE run = :run)
FROM calls WHERE run = :run AND role = :role
"""
_KEEP_BILL = """
UPDATE runs SET (billed_prompt_tokens, billed_output_tokens) = (
    SELECT billed_prompt_tokens + coalesce(sum(prompt_tokens), 0),
        billed_output_tokens + coalesce(sum(output_tokens), 0)
    FROM calls WHERE run = :run AND episode = :episode AND role = :role
) WHERE id = :run
"""
_ADD_TO_BILL = """
UPDATE runs SET billed_prompt_tokens = billed_prompt_tokens + ?, billed_output_tokens = billed_output_tokens + ?
WHERE id = ?
"""


class BillRows(StoreFile):
    def add_to_bill(self, run: int, prompt_tokens: int, output_tokens: int) -> None:
        """Count a hosted reply as soon as it is paid for, since its step may never be finished."""
        with writing(self._db):
            self._bill(run, prompt_tokens, output_tokens)

    def _bill(self, run: int, prompt_tokens: int, output_tokens: int) -> None:
        self._db.execute(_ADD_TO_BILL, [prompt_tokens, output_tokens, run])

    def _keep_bill(self, run: Run, episode: int) -> None:
        """Move an episode's hosted calls to the run's bill, before their rows are deleted."""
        self._db.execute(_KEEP_BILL, {"run": run.id, "episode": episode, "role": run.settings.hosted_role})

    def hosted_usage(self, run: Run) -> tuple[int, int, int, int]:
        """A run's hosted calls in all: prompt tokens, output tokens, how many were estimated, and failed critiques."""
        if (role := run.settings.hosted_role) is None:
            return 0, 0, 0, 0
        usage: tuple[int, int, int, int] = self._db.execute(_HOSTED_USAGE, {"run": run.id, "role": role}).fetchone()
        return usage
