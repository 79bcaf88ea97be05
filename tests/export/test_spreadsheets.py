from datetime import UTC, datetime

import polars as pl
import pytest

import eventlog as el

NOON = pl.lit(datetime(2024, 1, 31, 12, tzinfo=UTC))


@pytest.fixture(params=["csv", "xlsx"])
def round_trip(request, tmp_path):
    def round_trip(result, **options):
        path = tmp_path / f"result.{request.param}"
        (el.write_csv if request.param == "csv" else el.write_excel)(result, path, **options)
        return el.read_table(path).collect().row(0, named=True)

    return round_trip


def test_each_column_keeps_its_zone_unless_one_is_given(round_trip):
    frame = pl.select(a=NOON.dt.convert_time_zone("Asia/Tokyo"), b=NOON)
    assert round_trip(frame) == {
        "a (Asia/Tokyo)": "2024-01-31 21:00:00",
        "b (UTC)": "2024-01-31 12:00:00",
    }
    assert round_trip(frame, time_zone="Europe/Berlin") == {
        "a (Europe/Berlin)": "2024-01-31 13:00:00",
        "b (Europe/Berlin)": "2024-01-31 13:00:00",
    }


def test_each_sheet_has_the_zone_of_its_log(tmp_path):
    rows = pl.select(id=1, step=pl.lit("Open"), at=NOON)
    zones = {"east": "Asia/Tokyo", "west": "America/Lima"}
    logs = {
        name: el.from_frame(rows, case="id", activity="step", timestamp="at", time_zone=zone)
        for name, zone in zones.items()
    }
    el.write_excel(logs, path := tmp_path / "logs.xlsx")
    east, west = (el.read_table(path, sheet=name).collect() for name in zones)
    assert east["timestamp (Asia/Tokyo)"].item() == "2024-01-31 21:00:00"
    assert west["timestamp (America/Lima)"].item() == "2024-01-31 07:00:00"


def test_negative_number_is_not_escaped_as_a_formula(tmp_path):
    numbers, formulas = ["-1", "-1.5", "-0,5", "-2e-3"], ["-1+1", "-A1", "-1\n=1", "+49123"]
    el.write_csv(pl.DataFrame({"-7": numbers + formulas}), path := tmp_path / "result.csv")
    expected = numbers + [f"'{formula}" for formula in formulas]
    assert pl.read_csv(path, infer_schema=False)["-7"].to_list() == expected
