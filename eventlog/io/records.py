"""Parse blocks of delimited text.

`pyarrow.csv` parses a block and checks each row's width, which Polars does not. It accepts a quote
that never closes, so quotes are validated first. A block that it rejects is split by regular
expressions, which tolerate padding and empty cells, and locate an error.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from eventlog.io.headers import MAX_COLUMNS

QUOTED_PATTERN = r'"(?:[^"]|"")*"'
QUOTE, TAB = ord('"'), ord("\t")


class MalformedRecordError(Exception):
    """A record that cannot be parsed, `line_offset` lines after the start of its block."""

    def __init__(self, message: str, line_offset: int) -> None:
        super().__init__(message)
        self.line_offset = line_offset


@dataclass(frozen=True)
class Dialect:
    """The syntax of one file."""

    separator: str
    column_count: int = 0
    keeps_empty_lines: bool = False

    @property
    def column_names(self) -> list[str]:
        return [*map(str, range(self.column_count))]

    @property
    def _separator_pattern(self) -> str:
        return rf"\x{ord(self.separator):02x}"

    @property
    def _padding_pattern(self) -> str:
        return "" if self.separator == " " else " *"

    @property
    def _value_pattern(self) -> str:
        """Quotes are syntax only around a whole value, so `5" disk` is text."""
        padding, separator = self._padding_pattern, self._separator_pattern
        return rf'{padding}(?:{QUOTED_PATTERN}{padding}|(?:[^ "\n{separator}][^\n{separator}]*)?)'

    @property
    def _record_pattern(self) -> str:
        return rf"(?:{self._value_pattern}{self._separator_pattern})*{self._value_pattern}\r?\n"

    def find_standard_end(self, data: bytes) -> int | None:
        """Return the end of the last complete record, or None unless the quotes follow RFC 4180.

        Looking only at the quotes is over twice as fast as a regular expression.
        """
        import pyarrow as pa

        end = data.rfind(b"\n") + 1
        if b'"' not in data or not end:
            return end
        codes = pl.Series(pa.Array.from_buffers(pa.uint8(), end, [None, pa.py_buffer(data)]))
        quotes = (codes == QUOTE).arg_true().cast(pl.Int64)
        # Index -1 is the final line feed, so a quote may open the block.
        neighbors = codes.gather(pl.concat([quotes[::2] - 1, quotes[1::2] + 1]))
        if not neighbors.is_in([*b'"\r\n', ord(self.separator)]).all():
            return None
        if self.separator == "\t" and (quotes.search_sorted((codes == TAB).arg_true()) % 2).sum():
            # A quoted value that contains a tab may be two stray quotes.
            return None
        while (quote_count := quotes.search_sorted(end)) % 2:
            end = data.rfind(b"\n", 0, quotes[quote_count - 1]) + 1
        return end

    def find_end(self, data: bytes) -> int:
        """Return the end of the last complete record, whatever the quoting."""
        value, separator = self._value_pattern, self._separator_pattern
        open_quote = rf'{self._padding_pattern}"(?:[^"]|"")*'
        incomplete = rf"(?:{value}{separator})*(?:{open_quote}|{value}\r?)\z|[^\n]+\z"
        last_record = _extract_all(data, rf"{self._record_pattern}|{incomplete}|[^\n]*\n").tail(1)
        is_incomplete = last_record.str.contains(rf"\A(?:{incomplete})").any()
        return len(data) - (len(last_record[0].encode()) if is_incomplete else 0)

    def parse_block(
        self, block: bytes, is_standard: bool, column_indices: Sequence[int] = ()
    ) -> pl.DataFrame:
        """Return the rows of `block`, with at least `column_indices` or by default all columns."""
        import pyarrow as pa
        from pyarrow import csv

        if not is_standard and not self._has_well_formed_quotes(block):
            return self._parse_irregular_block(block)
        try:
            table = csv.read_csv(
                pa.BufferReader(block),
                csv.ReadOptions(
                    column_names=self.column_names, block_size=len(block) + 1, use_threads=False
                ),
                csv.ParseOptions(
                    delimiter=self.separator,
                    newlines_in_values=True,
                    ignore_empty_lines=not self.keeps_empty_lines,
                ),
                csv.ConvertOptions(
                    column_types=dict.fromkeys(self.column_names, pa.string()),
                    include_columns=[*map(str, column_indices)],
                    null_values=[""],
                    strings_can_be_null=True,
                    quoted_strings_can_be_null=False,
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            return self._parse_irregular_block(block)
        return pl.DataFrame(table)

    def _has_well_formed_quotes(self, block: bytes) -> bool:
        """Return whether each quote either encloses an unpadded value or is inside a value."""
        separator = self._separator_pattern
        quoted = r'"(?:[^"\t]|"")*"' if self.separator == "\t" else QUOTED_PATTERN
        unquoted = rf'{self._padding_pattern}(?:[^ "\r\n{separator}][^\r\n{separator}]*)?'
        pattern = rf"\A(?:(?:{quoted}|{unquoted})(?:{separator}|\r?\n))*\z"
        return bool(pl.Series([block]).cast(pl.String).str.contains(pattern).item())

    def split_records(self, block: bytes, max_records: int | None = None) -> pl.DataFrame:
        """Return each `record` and its `values`, which are null if its quoting is malformed."""
        record, separator = pl.col("record"), self._separator_pattern
        terminated = record.str.replace(r"\r?\n\z", self.separator.replace("$", "$$"))
        # Splitting a line of millions of separators would exhaust the memory.
        separator_count = record.str.replace_all(QUOTED_PATTERN, "").str.count_matches(
            self.separator, literal=True
        )
        is_valid = record.str.contains(rf"\A{self._record_pattern}\z")
        values = (
            pl.when(is_valid, separator_count < MAX_COLUMNS)
            .then(terminated)
            .str.extract_all(self._value_pattern + separator)
            .list.eval(pl.element().str.head(-1))
        )
        records = _extract_all(block, rf"{self._record_pattern}|[^\n]*\n").slice(0, max_records)
        frame = records.to_frame("record").with_columns(values=values)
        if self.separator == "\t":
            frame = self._split_unquoted_lines(frame)
        return frame.with_columns(pl.col("values").list.eval(_unquote(pl.element())))

    def _split_unquoted_lines(self, records: pl.DataFrame) -> pl.DataFrame:
        """Split again at every tab where quotes are text, as in the output of database clients."""
        record, values = pl.col("record"), pl.col("values")
        lines = record.str.extract_all(r"[^\n]*\n")
        is_full_line = pl.element().str.count_matches("\t", literal=True) == self.column_count - 1
        has_full_lines = lines.list.eval(is_full_line).list.all()
        has_wrong_width = (values.list.len() != self.column_count) & (self.column_count > 0)
        # With two columns, a quoted value that contains a tab and a line end looks the same.
        is_unquoted = (
            values.is_null() | has_wrong_width | (has_full_lines & (self.column_count > 2))
        )
        is_ambiguous = has_full_lines & (lines.list.len() > 1)
        return (
            records.with_columns(
                pl.when(is_unquoted).then(lines).otherwise(pl.concat_list(record)),
                pl.when(~is_ambiguous).then(values).alias("values"),
                is_unquoted=is_unquoted,
            )
            .explode("record")
            .select(record, values=pl.when("is_unquoted").then(self.split_line()).otherwise(values))
        )

    def split_line(self) -> pl.Expr:
        """Split `record` at every separator, into no more values than one over the limit."""
        line = pl.col("record").str.replace(r"\r?\n\z", "")
        is_too_wide = line.str.count_matches(self.separator, literal=True) >= MAX_COLUMNS
        bounded = pl.when(is_too_wide).then(pl.lit(f"?{self.separator}" * MAX_COLUMNS))
        return bounded.otherwise(line).str.split(self.separator)

    def _parse_irregular_block(self, block: bytes) -> pl.DataFrame:
        """Return all columns. A row may be short only if empty, and long only by empty cells."""
        records, values = self.split_records(block), pl.col("values")
        is_short = values.list.len() < self.column_count
        surplus = values.list.slice(pl.when(is_short).then(0).otherwise(self.column_count))
        is_malformed = values.is_null() | (surplus.list.join("").str.strip_chars() != "")
        if (index := records.select(is_malformed.arg_true().first()).item()) is not None:
            line_offset = records["record"].head(index).str.count_matches("\n").sum()
            raise MalformedRecordError(self._format_error(*records.row(index)), int(line_offset))
        rows = (records if self.keeps_empty_lines else records.filter(~is_short))["values"]
        return rows.list.head(self.column_count).list.to_struct(self.column_names).struct.unnest()

    def _format_error(self, record: str, values: list[str] | None) -> str:
        excerpt = re.sub(r"\r?\n\Z", "", record[:80])
        if record.count(self.separator) >= MAX_COLUMNS:
            return f"the row is over the limit of {MAX_COLUMNS:,} columns: {excerpt!r}."
        if values is None:
            return (
                f"a quoted value does not end properly in {excerpt!r}. The file may be truncated, "
                "have a stray quote, or have a quote inside a value that is not doubled."
            )
        return (
            f"expected {self.column_count} values separated by {self.separator!r}, got "
            f"{len(values)}: {excerpt!r}. The file may be cut off, have a footer, or have a "
            "value that needs quotes."
        )


def _unquote(value: pl.Expr) -> pl.Expr:
    """Remove the quotes around `value`. An empty value is null unless it is quoted."""
    content = value.str.strip_chars(" ").str.slice(1).str.head(-1)
    return (
        pl.when(value.str.contains(rf"\A *{QUOTED_PATTERN} *\z"))
        .then(content.str.replace_all('""', '"', literal=True))
        .when(value != "")
        .then(value)
    )


def _extract_all(data: bytes, pattern: str) -> pl.Series:
    return pl.Series([data]).cast(pl.String).str.extract_all(pattern).explode(empty_as_null=False)
