"""Read activity rules from a rule table: a CSV file or a workbook with one rule per row."""

import re
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from eventlog.errors import DataError, DeclarationError, find_duplicates, format_list
from eventlog.io.sheets import ROW_NUMBER, SheetOptions
from eventlog.io.tables import open_table
from eventlog.model.columns import DEFAULT_SORTING
from eventlog.model.declarations import Activity, Condition, Rule
from eventlog.parsing.columns import ColumnParser
from eventlog.parsing.conditions import validate_sql_syntax
from eventlog.parsing.qlik import compile_qlik_filter

ENABLED, ID, NAME, SORTING = "process", "ActivityTypeID", "ActivityType", "Sorting"
QLIK_FILTER, SQL_FILTER = "QlikSourceWhereFilter", "SqlFilter"
# The keys are headers in lower case, without spaces and punctuation.
COLUMNS_BY_HEADER = {
    "process": ENABLED,
    "processyn": ENABLED,
    "active": ENABLED,
    "activitytypeid": ID,
    "activitytype": NAME,
    "qliksourcewherefilter": QLIK_FILTER,
    "wherefilter": QLIK_FILTER,
    "filter": QLIK_FILTER,
    "sqlfilter": SQL_FILTER,
    "sorting": SORTING,
}
LABEL_HEADER = re.compile(r"activitytypedescription(?P<language>[a-z]{2,3})")

Row = Mapping[str, Any]


def read_rules(
    path: str | PathLike[str], *, sheet: str | None = None, encoding: str | None = None
) -> tuple[Activity, ...]:
    """Read the enabled rules of a rule table.

    Args:
        path: A CSV file or a workbook with the columns `ActivityType`, and
            `QlikSourceWhereFilter` or `SqlFilter`.
        sheet: The name of the worksheet, if the workbook has several.
        encoding: The encoding of a CSV file. By default it is detected.

    Returns:
        One activity per enabled row. Each applies independently, so a source row can match
        several. A `SqlFilter` stays text, and is type-checked when the process is built.

    Raises:
        DataError: If the file cannot be read or lacks a required column.
        DeclarationError: If rows are invalid. The message lists each with its row number.

    Examples:
        >>> rules = el.read_rules("fixtures/rules.csv")
        >>> rules[0].name
        'CreatePurchaseOrder'
    """
    expected_columns = (ENABLED, ID, NAME, QLIK_FILTER, SQL_FILTER)
    options = SheetOptions(encoding, sheet=sheet)
    table = open_table(Path(path), expected_columns, options, numbered=True)
    headers = {column: re.sub(r"[\W_]", "", column.casefold()) for column in table.columns}
    languages_by_column = {
        column: match["language"].upper()
        for column, header in headers.items()
        if (match := LABEL_HEADER.fullmatch(header))
    }
    new_names = {
        column: COLUMNS_BY_HEADER[header]
        for column, header in headers.items()
        if header in COLUMNS_BY_HEADER
    }
    if duplicates := find_duplicates(new_names.values()):
        columns = [column for column, name in new_names.items() if name == duplicates[0]]
        raise DataError(
            f"{table.where}: the columns {format_list(columns)} all mean {duplicates[0]}. "
            "Rename or remove all but one."
        )
    table = table.rename(new_names)
    table.require_columns(
        [NAME, SQL_FILTER if SQL_FILTER in table.columns else QLIK_FILTER],
        f"A rule table needs {NAME}, and {QLIK_FILTER} or {SQL_FILTER}.",
    )
    rules, problems = [], []
    # Text that is pasted from a document has non-breaking spaces.
    cells = table.frame.select(pl.all().cast(pl.String).str.replace_all("\xa0", " "))
    for row in cells.collect().iter_rows(named=True):
        location = f"{table.where}, row {row[ROW_NUMBER]}"
        try:
            if _is_enabled(row, location):
                rules.append(_build_rule(row, languages_by_column, location))
        except DataError as error:
            problems.append(str(error))
        except DeclarationError as error:
            problems.append(f"{location}, rule {row[NAME]!r}: {error}")
    if problems:
        raise DeclarationError("\n".join(problems))
    return tuple(rules)


def _is_enabled(row: Row, location: str) -> bool:
    if ENABLED not in row:
        return True
    is_enabled = _parse_cell(row, ENABLED, pl.Boolean(), location)
    # A row without a filter is a heading or a comment.
    if is_enabled is None and row[NAME] and (row.get(QLIK_FILTER) or row.get(SQL_FILTER)):
        raise DataError(f"{location}: expected y or n under {ENABLED!r}, got nothing.")
    return bool(is_enabled)


def _parse_cell(row: Row, column: str, dtype: pl.DataType, location: str) -> int | None:
    if (text := row.get(column)) is None:
        return None
    parse = ColumnParser(f"{location}, column {column!r}").get_parser(dtype)
    value: int | None = parse(pl.Series([text])).item()
    return value


def _build_rule(row: Row, languages_by_column: Mapping[str, str], location: str) -> Activity:
    if not row[NAME]:
        raise DeclarationError(f"expected a name under {NAME!r}.")
    sorting = _parse_cell(row, SORTING, pl.Int32(), location)
    return Rule(
        name=row[NAME],
        when=_parse_filter(row),
        id=_parse_cell(row, ID, pl.Int64(), location),
        sorting=DEFAULT_SORTING if sorting is None else sorting,
        labels={code: row[column] for column, code in languages_by_column.items() if row[column]},
        is_independent=True,
        declared_in=location,
    )


def _parse_filter(row: Row) -> Condition:
    qlik_filter, sql_filter = (
        (row.get(column) or "").strip() for column in (QLIK_FILTER, SQL_FILTER)
    )
    if qlik_filter and sql_filter:
        raise DeclarationError(f"it has both a {QLIK_FILTER} and a {SQL_FILTER}. Remove one.")
    if qlik_filter:
        return compile_qlik_filter(qlik_filter)
    if not sql_filter:
        raise DeclarationError("expected a filter. To match every row, write 1 = 1.")
    validate_sql_syntax(sql_filter)
    return sql_filter
