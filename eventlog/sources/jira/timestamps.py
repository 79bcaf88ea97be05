"""Parse the timestamps of Jira's replies."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from eventlog.errors import DataError
from eventlog.io.documents import FILE_COLUMN
from eventlog.model.columns import INSTANT
from eventlog.parsing.columns import ColumnParser

MAX_EPOCH_SECONDS = 10**11


class TimestampParser(NamedTuple):
    """Parses a column of a frame that has `FILE_COLUMN`, so that an error can name the file."""

    file_names: Sequence[str]
    time_zone: str | None

    def parse_column(self, rows: pl.DataFrame, column: str) -> pl.Series:
        try:
            return self._parse_values(rows[column], "Jira's replies")
        except DataError:
            by_file = rows[column, FILE_COLUMN].group_by(FILE_COLUMN, maintain_order=True)
            for (file_index,), file_rows in by_file:
                self._parse_values(file_rows[column], self.file_names[file_index])
            raise

    def _parse_values(self, text: pl.Series, file_name: str) -> pl.Series:
        """Bulk changelogs give epoch milliseconds, and their documentation epoch seconds."""
        parser = ColumnParser(f"{file_name}, field {text.name!r}", self.time_zone)
        epoch = text.cast(pl.Int64, strict=False)
        if not epoch.count():
            return parser.parse_instants(text)
        microseconds = (epoch * 10**6).zip_with(epoch < MAX_EPOCH_SECONDS, epoch * 10**3)
        instants = parser.parse_instants(text.set(epoch.is_not_null(), None))
        return instants.fill_null(microseconds.cast(INSTANT)).alias(text.name)
