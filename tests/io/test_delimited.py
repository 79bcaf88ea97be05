import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

import eventlog as el
from eventlog.io import delimited, files


@given(
    st.lists(st.tuples(*[st.text('ab ,;"\t\n\ré', max_size=5)] * 2), min_size=1, max_size=12),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from([5, 30, 2**20]),
)
def test_output_of_csv_module_round_trips(tmp_path_factory, cells, separator, quoting, chunk_bytes):
    path, text = tmp_path_factory.mktemp("csv") / "table.csv", io.StringIO()
    records = [(str(index), *pair) for index, pair in enumerate(cells)]
    csv.writer(text, delimiter=separator, quoting=quoting).writerows([("n", "x", "y"), *records])
    path.write_bytes(text.getvalue().encode())
    expected = [tuple(cell.strip() or None for cell in record) for record in records]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files, "CHUNK_BYTES", chunk_bytes)
        patch.setattr(delimited, "SAMPLE_ROWS", 1)
        table = el.read_table(path, columns=["n", "x", "y"])
        assert table.collect().rows() == expected
        assert table.select("y").collect().rows() == [row[2:] for row in expected]


def test_quote_inside_a_value_is_text(read_content):
    assert read_content('a,b\n5" pipe,1\n"x\ny",2\n').rows() == [('5" pipe', "1"), ("x\ny", "2")]


def test_stray_quotes_between_tabs_are_text_unless_ambiguous(read_content):
    table = read_content('a\tb\tc\n1\t"x\tp\n2\ty"\tq\n3\t"z" said\tr\n4\t"u\nv"\ts\n')
    assert table["b"].to_list() == ['"x', 'y"', '"z" said', "u\nv"]
    with pytest.raises(el.DataError, match="line 2.*stray"):
        read_content('a\tb\n1\t"x\n2\ty"\n', columns=["a"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x,y\n1,2\n1,2,3\n1,2\n", "line 3: expected 2 values"),
        ('x,y\n1,"2\n', "line 2: a quoted value does not end"),
        ('x,y\n1,"2\n3,"4"\n', "line 2: a quoted value does not end"),
        ('x,y\n1,"a\nb"\n2,"5" disk\n', "line 4: a quoted value does not end"),
    ],
)
def test_malformed_row_names_its_line(read_content, content, message):
    with pytest.raises(el.DataError, match=f"table.csv, {message}"):
        read_content(content, columns=["x"])


@pytest.mark.parametrize(
    ("last_rows", "message"),
    [
        (b"7,Op", "expected 4 values"),
        (b"7,a,b,c,d\n8,a,b\n", "expected 4 values"),
        (b'7,"Open,x,y\n8,a,b,c\n', "a quoted value does not end"),
        (b"7,caf\xe9,x,y\n", "the byte E9 is not utf-8"),
    ],
)
def test_error_in_an_unselected_column_names_its_line(tmp_path, filler_rows, last_rows, message):
    path = tmp_path / "table.csv"
    path.write_bytes(f"id,step,at,user\n1,Prüfen,x,Jürgen\n{filler_rows}".encode() + last_rows)
    line_number = 3 + filler_rows.count("\n")
    with pytest.raises(el.DataError, match=f"table.csv, line {line_number}: {message}"):
        el.read_table(path).select("id").collect()


def test_head_does_not_parse_the_rest(tmp_path):
    (path := tmp_path / "table.csv").write_text(
        "id,step\n" + "1,Open the case\n" * 200_000 + "malformed\n"
    )
    assert el.read_table(path).head(2).collect().rows() == [("1", "Open the case")] * 2


def test_file_that_changes_before_collection_is_an_error(tmp_path, filler_rows):
    path = tmp_path / "table.csv"
    path.write_text(f"id,step,at,user\n1,a,2024-01-31 09:00:00,b\n{filler_rows}")
    log = el.from_frame(
        el.read_table(path), case="id", activity="step", timestamp="at", time_zone="UTC"
    )
    path.write_text(path.read_text().replace("id,step", "step,id"))
    with pytest.raises(el.DataError, match=r"table\.csv: the file has changed"):
        log.collect()
