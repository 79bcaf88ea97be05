from datetime import UTC, date, datetime

import polars as pl
import pytest

import eventlog as el


@pytest.fixture
def read_values(read_content):
    def read_values(texts, dtype, **options):
        content = "x;y\n" + "".join(f"{text};a\n" for text in texts)
        return read_content(content, types={"x": dtype}, **options)["x"].to_list()

    return read_values


@pytest.mark.parametrize(
    "text",
    [
        "2024-01-31T16:01:02Z",
        "2024-01-31T11:01:02-05:00",
        "2024-01-31 17:01:02",
        "31.01.2024 17:01:02",
        "1/31/2024 5:01:02 PM",
        "31/1/2024 17:01:02",
        "2024/01/31 08:01:02 -0800",
        "20240131170102",
        "31 Jan 2024 17:01:02",
        "January 31, 2024 5:01:02 pm",
        "January 31, 2024 at 5:01:02 pm",
        "31-Jan-24 17:01:02",
        "2024-01-31 16:01:02.000+00",
        "Wed, 31 Jan 2024 16:01:02 GMT",
        "31/01/2024/17:01:02",
        "31/Jan/2024:16:01:02 +0000",
        "31.01.2024 - 17:01:02",
        "31. 1. 2024. 17:01:02",
        "2024-01-31_17:01:02",
        "2024-01-31-17.01.02.000000",
        "31-JAN-24 05.01.02.000000 PM",
    ],
)
def test_timestamp_format_is_detected(read_values, text):
    expected = datetime(2024, 1, 31, 16, 1, 2, tzinfo=UTC)
    assert read_values([text], pl.Datetime, time_zone="Europe/Berlin") == [expected]


def test_offsets_can_differ_between_rows(read_values):
    texts = ["2024-01-31T16:00:00Z", "2024-01-31T17:00:00+01:00", "2024-01-31 17:00"]
    expected = [datetime(2024, 1, 31, 16, tzinfo=UTC)] * 3
    assert read_values(texts, pl.Datetime, time_zone="Europe/Berlin") == expected


def test_dotted_date_is_day_first_and_mistyped_year_is_kept(read_values):
    expected = [date(2024, 1, 31), date(2024, 3, 2), date(24, 1, 1)]
    assert read_values(["1/31/2024", "02.03.2024", "0024-01-01"], pl.Date) == expected


def test_date_order_comes_from_another_value_or_day_first(read_values):
    assert read_values(["01/02/2024", "01/13/2024"], pl.Date)[0] == date(2024, 1, 2)
    assert read_values(["01/02/2024"], pl.Date, day_first=True) == [date(2024, 2, 1)]


def test_two_digit_year_is_last_given_many_days_or_day_first(read_values):
    assert read_values(["31/01/24"], pl.Date, day_first=True) == [date(2024, 1, 31)]
    assert read_values([f"{day:02}/01/24" for day in range(1, 32)], pl.Date)[1] == date(2024, 1, 2)


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["1.234,56-", "1.234"], [-1234.56, 1234]),
        (["1,234.5", "1.234"], [1234.5, 1.234]),
        (["0,125", "7", "1 000", "2\u2019000"], [0.125, 7, 1000, 2000]),
        (["(17.75)", "\uff11\uff0e\uff15"], [-17.75, 1.5]),
        (["1.225E+01", "n/a"], [12.25, None]),
    ],
)
def test_decimal_mark_is_inferred(read_values, texts, expected):
    assert read_values(texts, pl.Float64) == expected


@pytest.mark.parametrize(
    ("texts", "dtype", "message"),
    [
        (["1.234"], pl.Float64, "decimal="),
        (["1.000"], pl.Int64, "cannot read '1.000'.*decimal=','"),
        (["1 2"], pl.Int64, "cannot read '1 2'"),
        (["01/02/2024"], pl.Date, "'01/02/2024'.*day_first"),
        (["13/01/2024", "01/13/2024"], pl.Date, "cannot read '01/13/2024'"),
        (["24-01-31"], pl.Date, "four digits"),
        (["24/01/31"], pl.Date, "'24/01/31' the year could come first or last"),
        (["45322"], pl.Date, "serial date"),
        (["45322,5"], pl.Datetime, "serial date"),
        (["2024-01-31-05:00"], pl.Datetime, "timestamp_format="),
        (["2024-01-31 05:00"], pl.Datetime, "'2024-01-31 05:00' has no time zone"),
    ],
)
def test_ambiguous_or_invalid_value_names_the_cause(read_values, texts, dtype, message):
    with pytest.raises(el.DataError, match=f"table.csv, column 'x'.*{message}"):
        read_values(texts, dtype)


@pytest.mark.parametrize(
    ("text", "decimal"),
    [("-1\u00a0200", None), ("1'200-", None), ("-1,200.00", "."), ("(1.200)", ",")],
)
def test_integer_can_have_thousands_separators(read_values, text, decimal):
    assert read_values([text], pl.Int64, decimal=decimal) == [-1200]
