from datetime import UTC, date, datetime

import polars as pl
import pytest
import xlsxwriter

import eventlog as el


def read_column(directory, text, timestamp_format, dtype=pl.Datetime, time_zone="Europe/Berlin"):
    (path := directory / "table.csv").write_text(f"id;at\n1;{text}\n2;NULL\n")
    options = {"timestamp_format": timestamp_format, "time_zone": time_zone}
    return el.read_table(path, types={"at": dtype}, **options).collect()["at"].to_list()


@pytest.mark.parametrize(
    ("text", "timestamp_format", "microsecond"),
    [
        ("01022024 17h05", "%d%m%Y %Hh%M", 0),
        ("24/02/01 17:05", "%y/%m/%d %H:%M", 0),
        ("02.01.2024 05.05.00.25 PM", "%m.%d.%Y %I.%M.%S.%f %p", 250_000),
        ("2024-02-01 17:05:00,250", "%Y-%m-%d %H:%M:%S,%3f", 250_000),
        ("01/02/2024:11:05 -0500", "%d/%m/%Y:%H:%M %z", 0),
        ("01/02/2024:16:05 Z", "%d/%m/%Y:%H:%M %z", 0),
        ("1706803500", "%s", 0),
    ],
)
def test_format_determines_the_timestamp(tmp_path, text, timestamp_format, microsecond):
    expected = datetime(2024, 2, 1, 16, 5, 0, microsecond, tzinfo=UTC)
    assert read_column(tmp_path, text, timestamp_format) == [expected, None]


@pytest.mark.parametrize(
    ("text", "timestamp_format"), [("010224", "%d%m%y"), ("2024-02-01", "%d%m%y %H%M")]
)
def test_format_applies_to_dates_unless_it_has_a_time(tmp_path, text, timestamp_format):
    assert read_column(tmp_path, text, timestamp_format, pl.Date) == [date(2024, 2, 1), None]


@pytest.mark.parametrize(
    ("text", "timestamp_format", "message"),
    [
        ("2024-02-01", "%d/%m/%Y", "column 'at'.*'2024-02-01'.*timestamp_format='%d/%m/%Y'"),
        ("01/02/24", "%d/%m/%Y", "'01/02/24'"),
        ("01/02/2024", "dd/MM/yyyy", "strftime format such as"),
        ("01/02/2024 10:00 EST", "%d/%m/%Y %H:%M %Z", "'%z' for an offset"),
        ("01/02/2024 10", "%d/%m/%Y %H", "timestamp_format="),
    ],
)
def test_mismatch_names_the_format(tmp_path, text, timestamp_format, message):
    with pytest.raises(el.EventLogError, match=message):
        read_column(tmp_path, text, timestamp_format)


def test_format_without_offset_requires_time_zone(tmp_path):
    with pytest.raises(el.DataError, match="time_zone="):
        read_column(tmp_path, "01022024", "%d%m%Y", time_zone=None)


def test_workbook_date_cells_need_not_match_the_format(tmp_path):
    with xlsxwriter.Workbook(
        tmp_path / "table.xlsx", {"default_date_format": "d/m/yy"}
    ) as workbook:
        workbook.add_worksheet().write_column(0, 0, ["at", datetime(2024, 2, 1), "02022024"])
    table = el.read_table(tmp_path / "table.xlsx", types={"at": pl.Date}, timestamp_format="%d%m%Y")
    assert table.collect()["at"].to_list() == [date(2024, 2, 1), date(2024, 2, 2)]
