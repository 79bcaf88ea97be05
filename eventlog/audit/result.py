"""The audit's result."""

from __future__ import annotations

import html
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import polars as pl

from eventlog.compiler.ledger import STATUS_TYPE, STATUSES
from eventlog.errors import require_known


@dataclass(frozen=True, repr=False)
class Audit:
    """The result of `el.audit`. Print it for a summary."""

    ledger: pl.DataFrame
    """One row per source: `rows_in`, `used`, the rows left out for each reason, `events_out`."""
    unnamed_changes: pl.DataFrame
    """`source`, `change`, `rows`: what no rule names, or only the ELSE; most frequent first."""
    rules: pl.DataFrame
    """`source`, `activity`, `rows_met`, `rows_named`, `events`, `state`."""
    renamed: pl.DataFrame
    """`source`, `activity`, `taken_from`, `rows`: what added rules took from the others."""
    findings: pl.DataFrame
    """`check`, `rows`, `cases`, `meaning`, for every check that was made."""
    details: Mapping[str, pl.DataFrame]
    """The offending rows of each check."""
    skipped_sources: tuple[str, ...]
    _scan_left_out: Mapping[str, Callable[[], pl.LazyFrame]]

    def left_out(self, source: str) -> pl.LazyFrame:
        """Return the rows of a source that gave no event.

        Args:
            source: A name from the column `source` of `ledger`.

        Returns:
            The source's columns, and the `reason` for each row. For a pseudonymised log only
            `reason`, since any other column could name a person.

        Raises:
            DeclarationError: If `source` is unknown.

        Examples:
            >>> el.audit(log).left_out("notes").collect().height
            1008
        """
        require_known("source", [source], self.ledger["source"])
        if source in self._scan_left_out:
            return self._scan_left_out[source]()
        counts = self.ledger.filter(source=source).select(STATUSES[1:]).unpivot()
        reasons = pl.col("variable").cast(STATUS_TYPE).repeat_by("value").explode().alias("reason")
        return counts.select(reasons).drop_nulls().lazy()

    def __str__(self) -> str:
        lines = ["Sources"]
        for row in self.ledger.iter_rows(named=True):
            reasons = [
                f"{row[status]:,} {status.replace('_', ' ')}"
                for status in STATUSES[1:]
                if row[status]
            ]
            left_out = f"; left out: {', '.join(reasons)}" if reasons else ""
            lines.append(
                f"  {row['source']}: {row['rows_in']:,} rows, {row['events_out']:,} "
                f"events{left_out}"
            )
        if skipped := self.skipped_sources:
            lines.append(f"  skipped, for want of their tables: {', '.join(skipped)}")
        lines.append("Findings")
        findings = self.findings.filter(pl.col("rows") > 0)
        for check, rows, cases, meaning in findings.iter_rows():
            lines += [
                f"  {check}: {rows:,}" + (f" in {cases:,} cases" if cases else ""),
                f"    {meaning}",
            ]
        lines += ["  none"] if findings.is_empty() else []
        unnamed = self.unnamed_changes.head(10).iter_rows()
        lists = {
            "Changes that no rule names": [f"{change} ({rows:,})" for _, change, rows in unnamed],
            "Rows that added rules took": [
                f"{name} from {other} ({rows:,})" for _, name, other, rows in self.renamed.rows()
            ],
        }
        for state, title in (
            ("shadowed", "Rules that an earlier rule shadows"),
            ("never met", "Rules that no row meets"),
        ):
            lists[title] = (
                self.rules.filter(pl.col("state") == state)
                .select(pl.format("{} ({})", "activity", "source"))
                .to_series()
                .to_list()
            )
        for title, items in lists.items():
            if items:
                lines += [title, textwrap.indent(textwrap.fill(", ".join(items), 98), "  ")]
        return "\n".join(lines)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>"
