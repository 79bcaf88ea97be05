"""Snapshot tables: one row per update, holding the case's whole state."""

from eventlog.sources.snapshots.reading import TAKEN, from_snapshots

__all__ = ["TAKEN", "from_snapshots"]
