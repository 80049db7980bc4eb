"""Write docs/schema.md from a new database's tables and the comments in the migrations."""

import inspect
import re
from pathlib import Path

from sqlite_utils import Database

from engine.store import schema

PAGE = Path(__file__).parents[1] / "docs/schema.md"
_OPENING = """\
# Schema

`python -m scripts.document_schema` writes this page from `engine/store/schema.py`. Keys are in bold.
[Records](records.md#the-database) has some queries.

A winning branch's steps, from the changed one on, are in `branch_steps`, `branch_action_scores`, `branch_critiques`,
`branch_calls` and `branch_notes`. Those have the columns of the tables that they are named after.
Their `run`, `episode`, `changed_step` and `changed_to` are the key of a row of `branches`.
"""
_CREATED = re.compile(r"CREATE TABLE (\w+) \((?: +-- (.*))?\n((?: .*\n)+)")
_DEFINED = re.compile(r"^ +(\w+) [A-Z].* -- (.*)", re.MULTILINE)
_ADDED = re.compile(r"(?:--|#) (.*)\n.*ALTER TABLE (\w+) ADD COLUMN (\w+)")


def page() -> str:
    source, db = inspect.getsource(schema), Database(memory=True)
    schema.migrations.apply(db)
    added = {(table, column): comment for comment, table, column in _ADDED.findall(source)}
    lines = [_OPENING]
    for table, purpose, body in _CREATED.findall(source):
        comments = dict(_DEFINED.findall(body))
        references = {key.column: f"a row of `{key.other_table}`" for key in db.table(table).foreign_keys}
        lines += [f"## {table}\n", *([f"{_sentence(purpose)}\n"] if purpose else [])]
        lines += ["| Column | Type | |", "| --- | --- | --- |"]
        for column in db[table].columns:
            name = f"**`{column.name}`**" if column.is_pk else f"`{column.name}`"
            reference = references.get(column.name) if not column.is_pk else None
            comment = comments.get(column.name) or added.get((table, column.name)) or reference
            lines.append(f"| {name} | {column.type.lower()} | {comment or ''} |")
        lines.append("")
    return "\n".join(lines)


def _sentence(comment: str) -> str:
    return f"{comment[0].upper()}{comment[1:]}."


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
