"""The local copy of a tracker: the last commit, and the issues fetched since."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from eventlog.errors import StoreError
from eventlog.io.store import Writer
from eventlog.parsing.columns import ColumnParser
from eventlog.sources.redmine.checkpoint import Checkpoint
from eventlog.sources.redmine.listing import compute_digest
from eventlog.sources.redmine.responses import OptionalFields, flatten_issues, parse_issues
from eventlog.sources.redmine.tables import Changes
from eventlog.sources.tracker.tables import PEOPLE

CHECKPOINT_FILE = "pending.jsonl"
ENTRY_PREFIX = b'{"entry":'
INDEX_SCHEMA = {"id": pl.Int64, "fingerprint": pl.Int64, "digest": pl.Int64}
"""The `fingerprint` hashes an issue's row in the list, and the `digest` its whole history."""
ISSUE_ID_COLUMNS = {
    "issues": "id",
    "journals": "journalized_id",
    "journal_details": "journalized_id",
    "custom_values": "customized_id",
    "index": "id",
}
NAME_COLUMNS = [f"{field}_name" for fields in PEOPLE.values() for field in fields]


class Mirror:
    """Collects fetched issues in a checkpoint, and merges them into the store.

    Args:
        writer: The locked store.
        checkpoint: The store's checkpoint, which is resumed if it has the same settings.
        identity: The server, user and filters. A store accepts only one identity.
        is_full: Whether every issue is to be fetched.
        with_names: Whether people's names are stored.
    """

    def __init__(
        self,
        writer: Writer,
        checkpoint: Checkpoint,
        identity: Mapping[str, Any],
        is_full: bool,
        with_names: bool,
    ) -> None:
        self.writer, self.checkpoint = writer, checkpoint
        self.identity, self.with_names = identity, with_names
        self.index = pl.DataFrame(schema=INDEX_SCHEMA)
        if writer.previous:
            self.index = writer.previous.scan("index").collect()
        for stored_settings in filter(None, (writer.previous_metadata, checkpoint.header)):
            self._require_same_identity(stored_settings)
        header = {**identity, "full": is_full, "names": with_names}
        # Any sync can resume a full one, but a full one resumes no other.
        if checkpoint.header not in (header, header | {"full": True}):
            checkpoint.restart(header)

    def _require_same_identity(self, stored_settings: Mapping[str, Any]) -> None:
        for name, value in self.identity.items():
            if (stored_value := stored_settings[name]) != value:
                raise StoreError(
                    f"{self.writer.directory} was loaded with {name} {stored_value!r}, and now it "
                    f"is {value!r}. That would look like a mass deletion. Use another directory."
                )

    def get_fingerprints(self, include_committed: bool) -> dict[int, int]:
        """Return the fingerprint of each issue in the checkpoint, and optionally in the store."""
        committed = self.index["id", "fingerprint"].rows() if include_committed else []
        return dict([*committed, *self._read_checkpoint_index()["id", "fingerprint"].rows()])

    def add_issue(self, issue_id: int, fingerprint: int, issue_json: bytes) -> None:
        entry = b"[%d,%d,%d]" % (issue_id, fingerprint, compute_digest(issue_json))
        self.checkpoint.append(b'%b%b,"issue":%b}' % (ENTRY_PREFIX, entry, issue_json))

    def _read_checkpoint_index(self) -> pl.DataFrame:
        """Return the index entry and the `record_index` of each issue's last record."""
        entries = [
            json.loads(record[len(ENTRY_PREFIX) : record.index(b"]") + 1])
            for batch in self.checkpoint.iter_batches()
            for record in batch
        ]
        index = pl.DataFrame(entries, INDEX_SCHEMA, orient="row").with_row_index("record_index")
        return index.unique("id", keep="last").sort("id")

    def commit(
        self,
        listed: pl.DataFrame,
        is_complete_list: bool,
        skipped_ids: Sequence[int],
        lookups: Mapping[str, pl.DataFrame],
        metadata: Mapping[str, Any],
    ) -> Changes:
        """Commit the previous tables, updated with the checkpoint's issues that match `listed`."""
        fetched = self._read_checkpoint_index().join(listed, ["id", "fingerprint"], "semi")
        updates = fetched.join(self.index, [*INDEX_SCHEMA], "anti")
        added, changed = (updates.join(self.index, "id", how)["id"] for how in ("anti", "semi"))
        removed = self.index.join(listed, "id", "anti") if is_complete_list else self.index.clear()
        previous = self.writer.previous
        drops_names = bool(self.writer.previous_metadata.get("names")) and not self.with_names
        if previous and updates.is_empty() and removed.is_empty() and not drops_names:
            files = {name: previous.tables[name] for name in ISSUE_ID_COLUMNS}
        else:
            files = self._write_tables(updates, pl.concat([changed, removed["id"]]))
        files |= {name: [self.writer.write(lookup).name] for name, lookup in lookups.items()}
        metadata = {**self.identity, **metadata, "names": self.with_names}
        self.writer.commit(files, metadata, keep_last=not drops_names)
        self.checkpoint.remove()
        return Changes(
            *(tuple(sorted(ids)) for ids in (added, changed, removed["id"], skipped_ids))
        )

    def _write_tables(self, updates: pl.DataFrame, outdated_ids: pl.Series) -> dict[str, list[str]]:
        """Write each table without `outdated_ids` and with `updates`, and return its file names."""
        parts: dict[str, list[pl.LazyFrame]] = {name: [] for name in ISSUE_ID_COLUMNS}
        if previous := self.writer.previous:
            for name, id_column in ISSUE_ID_COLUMNS.items():
                is_outdated = pl.col(id_column).is_in(outdated_ids.implode())
                parts[name].append(previous.scan(name).filter(~is_outdated))
        parts["index"].append(updates.select(*INDEX_SCHEMA).lazy())
        # Each batch is spilled to a file, so that memory does not grow with the tracker.
        for records in self._iter_records({*updates["record_index"]}):
            for name, frame in self._parse_records(records).items():
                path = self.writer.write(frame.cast({ISSUE_ID_COLUMNS[name]: pl.Int64}))
                parts[name].append(pl.scan_parquet(path, glob=False))
        dropped_columns = [] if self.with_names else NAME_COLUMNS
        tables = {
            name: pl.concat(frames, how="diagonal").drop(dropped_columns, strict=False)
            for name, frames in parts.items()
        }
        return {name: [self.writer.write(table).name] for name, table in tables.items()}

    def _iter_records(self, record_indices: set[int]) -> Iterator[list[bytes]]:
        # The empty batch gives each table its schema if there is no issue.
        yield []
        offset = 0
        for batch in self.checkpoint.iter_batches():
            yield [record for index, record in enumerate(batch, offset) if index in record_indices]
            offset += len(batch)

    def _parse_records(self, records: list[bytes]) -> dict[str, pl.DataFrame]:
        optional_fields = OptionalFields(custom_values=True, names=self.with_names)
        issues = parse_issues([(0, records)], [str(self.checkpoint.path)], optional_fields)
        return flatten_issues(issues, [self.identity["server"]], ColumnParser(""))
