"""Prompts as chains of rows, so that a shared beginning is stored once."""

import hashlib
import json

from sqlite_utils import Database

from engine.core.prompt import Fragment, Prompt
from engine.store.connection import storable


def write_prompt(db: Database, prompt: Prompt | None) -> str | None:
    parent: str | None = None
    rows = []
    for fragment in prompt.fragments if prompt else ():
        token_ids = json.dumps(fragment.tokens, separators=(",", ":"))
        text = storable(fragment.text)
        digest = hashlib.blake2b(f"{parent}{token_ids}{text}".encode(), digest_size=12).hexdigest()
        rows.append((digest, parent, text, token_ids))
        parent = digest
    db.conn.executemany("INSERT OR IGNORE INTO prompts VALUES (?, ?, ?, ?)", rows)
    return parent


class PromptReader:
    """Reads each fragment once, however many of an episode's prompts hold it."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._known: dict[str, Prompt] = {}

    def read(self, prompt_id: str | None) -> Prompt | None:
        missing, link = [], prompt_id
        while link is not None and link not in self._known:
            query = "SELECT parent, text, token_ids FROM prompts WHERE id = ?"
            parent, text, token_ids = self._db.execute(query, [link]).fetchone()
            missing.append((link, Fragment(text, tuple(json.loads(token_ids)))))
            link = parent
        prompt = self._known[link] if link else Prompt(())
        for link, fragment in reversed(missing):
            prompt = self._known[link] = prompt.then(fragment)
        return prompt if prompt_id else None
