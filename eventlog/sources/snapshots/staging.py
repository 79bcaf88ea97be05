"""The tracker's tables as views over snapshots, so that they are computed per partition."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from eventlog.log.process import Process
from eventlog.model.declarations import Check, Tables
from eventlog.sources.snapshots.ordering import (
    SnapshotOrder,
    case_id,
    is_first_in_case,
    sequence,
    timestamp,
)
from eventlog.sources.tracker.processes import ISSUES
from eventlog.sources.tracker.tables import LOOKUPS, TABLE_SCHEMAS, TEXT
from eventlog.sources.tracker.views import list_closed_ids, status_details

# Other types get the format "list", which declares no kind: a number may be a person's id.
FIELD_FORMATS = {pl.Date: "date", pl.Datetime: "date", pl.Boolean: "bool"}


@dataclass(frozen=True)
class SnapshotStaging:
    """Derives issues, journals and journal details from the table `snapshots`.

    Attributes:
        fields: The type of each followed column, by its name in `issues`.
        order: The order of a case's snapshots.
    """

    fields: Mapping[str, pl.DataType]
    order: SnapshotOrder

    def build_process(self) -> Process:
        """Return the tracker's process without its notes, reading these views."""
        issues, _, changes = ISSUES.sources
        sources = (
            issues.model_copy(update={"origin_table": "cases"}),
            changes.model_copy(update={"origin": ("row", "position"), "origin_table": "snapshots"}),
        )
        views = {
            **ISSUES.views,
            "updates": self.build_updates,
            "issues": self.build_issues,
            "journals": build_journals,
            "journal_details": self.build_details,
            "status_details": build_status_details,
        }
        by_case = {"snapshots": ("case_id",)}
        return ISSUES.model_copy(
            update={"sources": sources, "views": views, "by_case": by_case, "checks": CHECKS}
        )

    def build_lookups(self, statuses: pl.DataFrame) -> dict[str, pl.DataFrame]:
        """Return the look-up tables. Each value is its own id and name."""
        custom_fields = [
            (name, name, FIELD_FORMATS.get(dtype.base_type(), "list"), False)
            for field, dtype in self.fields.items()
            if (name := field.removeprefix("cf_")) != field
        ]
        schema = TABLE_SCHEMAS["custom_fields"] | {"id": TEXT}
        return {
            **dict.fromkeys(LOOKUPS.values(), statuses.clear()),
            "issue_statuses": statuses,
            "custom_fields": pl.DataFrame(custom_fields, schema, orient="row"),
        }

    def build_updates(self, tables: Tables) -> pl.LazyFrame:
        """Return the sorted snapshots, numbered by `journal_id`."""
        return self.order.sort(tables["snapshots"]).with_columns(journal_id=pl.int_range(pl.len()))

    def build_issues(self, tables: Tables) -> pl.LazyFrame:
        """Return one row per case, with the values of its last snapshot."""
        created_on = pl.coalesce(pl.col("opened").first(ignore_nulls=True), timestamp.first())
        return (
            tables["updates"]
            .with_columns(case_number=is_first_in_case.cum_sum())
            .set_sorted("case_number")
            .group_by("case_number", maintain_order=True)
            .agg(
                pl.col(*self.fields).last(),
                id=case_id.first(),
                author_id=pl.col("user").first(),
                created_on=created_on,
                closed_on=created_on,
            )
            .drop("case_number")
        )

    def build_details(self, tables: Tables) -> pl.LazyFrame:
        """Return one row per difference between a snapshot and the previous one."""
        details = [
            *(self._build_field_changes(tables, field) for field in self.fields),
            self._build_other_changes(tables["updates"]),
        ]
        numbered = (
            rows.with_columns(id=pl.lit(index, pl.Int64)) for index, rows in enumerate(details)
        )
        return pl.concat(numbered)

    def _build_field_changes(self, tables: Tables, field: str) -> pl.LazyFrame:
        can_change = ~is_first_in_case
        if field == "status_id":
            # A case whose first snapshot is closed, and later than `opened`, was closed then.
            is_closed = pl.col(field).is_in(list_closed_ids(tables))
            can_change |= is_closed & (pl.col("opened") < timestamp)
        values = pl.col("old_value", "value")
        return (
            tables["updates"]
            .select(
                "row",
                "journal_id",
                old_value=pl.when(~is_first_in_case).then(pl.col(field).shift()),
                value=field,
                can_change=can_change,
            )
            .filter("can_change", pl.col("value").ne_missing(pl.col("old_value")))
            .select(
                "row",
                "journal_id",
                (values.cast(pl.Int8) if self.fields[field] == pl.Boolean else values).cast(TEXT),
                property=pl.lit("cf" if field.startswith("cf_") else "attr"),
                prop_key=pl.lit(field.removeprefix("cf_")),
            )
        )

    def _build_other_changes(self, updates: pl.LazyFrame) -> pl.LazyFrame:
        """Return the snapshots in which only the user differs from the previous one.

        That user changed a column that is not followed. With an event for it, the users of a case
        do not depend on `fields`.
        """
        user, null_text = pl.col("user"), pl.lit(None, TEXT)
        is_unchanged = (pl.col(field).eq_missing(pl.col(field).shift()) for field in self.fields)
        has_new_user = user.is_not_null() & user.ne_missing(user.shift())
        return updates.filter(~is_first_in_case, has_new_user, *is_unchanged).select(
            "row",
            "journal_id",
            old_value=null_text,
            value=null_text,
            property=pl.lit("other"),
            prop_key=null_text,
        )


def build_journals(tables: Tables) -> pl.LazyFrame:
    return tables["updates"].select(
        id="journal_id", journalized_id=case_id, user_id="user", created_on=timestamp
    )


def build_status_details(tables: Tables) -> pl.LazyFrame:
    # One field's changes are sorted, which makes their join a merge join.
    return status_details(tables).set_sorted("journal_id")


def find_rows_without_case_or_time(tables: Tables) -> pl.LazyFrame:
    is_unusable = case_id.is_null() | timestamp.is_null()
    return tables["snapshots"].filter(is_unusable).select("row", case_id)


def find_rows_in_unclear_order(tables: Tables) -> pl.LazyFrame:
    status, rank = pl.col("status_id"), sequence.rank("dense")
    is_tied = (timestamp == timestamp.shift()) & (rank == rank.shift())
    is_unclear = (is_tied & status.ne_missing(status.shift())) | (rank < rank.shift())
    return tables["updates"].filter(~is_first_in_case, is_unclear).select("row", case_id)


CHECKS = (
    Check(
        "rows_without_case_or_time",
        "A row has no case or no time, so it was left out.",
        find_rows_without_case_or_time,
        by_case=True,
    ),
    Check(
        "unclear_order",
        "Two statuses have one time and sequence, or the sequence runs against the time.",
        find_rows_in_unclear_order,
        by_case=True,
    ),
)
