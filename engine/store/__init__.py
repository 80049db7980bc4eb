"""The SQLite file that holds everything a run did."""

from engine.store.store import Store

__all__ = ["Store"]
