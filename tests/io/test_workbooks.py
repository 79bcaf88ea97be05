from datetime import date, time

import polars as pl
import pytest
import xlsxwriter

import eventlog as el


def test_title_and_typed_cells_are_read(tmp_path):
    path = tmp_path / "table.xlsx"
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd hh:mm"}) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write("B2", "A title")
        sheet.write_row("B4", ["id", "n", "day", "time", "long"])
        sheet.write_row("B5", ["007", 1.234, date(2024, 1, 31), time(9, 5), 3.045e16])
    table = el.read_table(path, types={"n": pl.Float64, "day": pl.Date}).collect()
    assert table.rows() == [("007", 1.234, date(2024, 1, 31), "09:05:00", "3.04500000000000E+16")]


@pytest.mark.parametrize("decimal", [None, ","])
def test_decimal_mark_does_not_apply_to_number_cells(tmp_path, decimal):
    with xlsxwriter.Workbook(path := tmp_path / "table.xlsx") as workbook:
        workbook.add_worksheet().write_column(0, 0, ["a", 1.234, 12.5, "1,50", "1.234"])
    table = el.read_table(path, types={"a": pl.Float64}, decimal=decimal).collect()
    assert table["a"].to_list() == [1.234, 12.5, 1.5, 1234]


def test_formula_error_is_raised_only_for_a_selected_column(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "table.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, ["id", "ratio", "team"])
        sheet.write(1, 0, 7)
        sheet.write_formula(1, 1, "=1/0", None, "#DIV/0!")
        sheet.write_formula(1, 2, "=NA()", None, "#N/A")
    assert el.read_table(path).select("id", "team").collect().rows() == [("7", None)]
    with pytest.raises(el.DataError, match="row 2, column 'ratio': the formula gives #DIV/0!"):
        el.read_table(path).collect()


def test_formula_error_is_not_a_case_id(read_content):
    frame = read_content("c,a,t\n#DIV/0!,x,2024-01-01T00:00Z\n")
    with pytest.raises(el.DataError, match="'c'.*'#DIV/0!'"):
        el.from_frame(frame, case="c", activity="a", timestamp="t").events.collect()
