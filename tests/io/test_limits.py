import gzip
import zipfile

import pytest
import xlsxwriter

import eventlog as el
from eventlog.io import delimited, files, workbook_limits


def write_xlsx(path, extra_cell, value="x"):
    with xlsxwriter.Workbook(path) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row("A1", ["id", "step"])
        sheet.write_row("A2", ["1", "Open"])
        sheet.write(extra_cell, value, workbook.add_format({"bold": True}))
    return path


def write_ods(path, last_row):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = (
        f"<table:table-row>{cell.format('id')}</table:table-row>"
        f"<table:table-row>{cell.format('a')}</table:table-row>"
        '<table:table-row table:number-rows-repeated="1000000"><table:table-cell/></table:table-row>'
        f'<table:table-row><table:table-cell table:number-columns-repeated="79"/>{last_row}</table:table-row>'
    )
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr(
            "content.xml",
            f'<office:spreadsheet><table:table table:name="S">{rows}</table:table></office:spreadsheet>',
        )
    return path


def test_decompression_bomb_is_rejected(tmp_path):
    path = tmp_path / "issues.json.gz"
    path.write_bytes(gzip.compress(b"[") + gzip.compress(b" " * 2**20) * 100)
    with pytest.raises(el.DataError, match="limit of 250 times the compressed size"):
        el.redmine.read(path)


def test_decompressed_size_is_limited(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_IN_MEMORY_BYTES", 1000)
    (tmp_path / "a.json.gz").write_bytes(gzip.compress(b" " * 2000))
    with pytest.raises(el.DataError, match="over the limit of 1,000 bytes"):
        el.redmine.read(tmp_path)


def test_oversized_file_is_rejected_before_it_is_read(tmp_path):
    with (path := tmp_path / "issues.json").open("wb") as file:
        file.write(b'[{"id": 1}')
        file.truncate(5 * 2**30)
    with pytest.raises(el.DataError, match="over the limit of 4,096 MiB"):
        el.redmine.read(path)


def test_invalid_json_is_rejected_at_its_first_chunk(tmp_path):
    """Reading on would report the truncated archive instead."""
    (path := tmp_path / "issues.json.gz").write_bytes(gzip.compress(b"Sign in\n" * 2**20)[:-20])
    with pytest.raises(el.DataError, match="not valid JSON.*'Sign in"):
        el.redmine.read(path)


@pytest.mark.parametrize("read", [el.redmine.read, el.jira.read])
def test_json_nesting_is_limited(tmp_path, read):
    (path := tmp_path / "issues.json").write_text(
        '{"issues":' + "[" * 100_000 + "]" * 100_000 + "}"
    )
    with pytest.raises(el.DataError, match="nesting is over the limit"):
        read(path)


@pytest.mark.parametrize(
    "content",
    ["," * 20_000, "a\t" * 20_000, "a,b\n" * 200 + "," * 20_000, "-----\n" + "|a" * 20_000 + "|\n"],
    ids=["commas", "tabs", "data row", "framed"],
)
def test_column_count_is_limited(tmp_path, content):
    (path := tmp_path / "table.csv").write_text(content)
    with pytest.raises(el.DataError, match="over the limit of 16,384 columns"):
        el.read_table(path)


def test_separators_in_a_quoted_value_are_not_columns(tmp_path):
    (path := tmp_path / "table.csv").write_text(f'id,note\n1,"{"a," * 20_000}"\n')
    assert el.read_table(path).collect().rows() == [("1", "a," * 20_000)]


def test_row_size_is_limited(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "MAX_RECORD_BYTES", 2**20)
    (path := tmp_path / "table.csv").write_text('id,note\n1,a\n2,"open\n' + "3,b\n" * 2**19)
    with pytest.raises(el.DataError, match="line 3: the row is over the limit of 1 MiB"):
        el.read_table(path)


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("XFD1048576", "1,048,576 rows and 16,384 columns"),
        ("AB500000", "500,000 rows and 28 columns"),
    ],
)
def test_distant_xlsx_value_is_rejected(tmp_path, cell, message):
    with pytest.raises(el.DataError, match=f"{message} is over the limit of 4,000,000 cells"):
        el.read_table(write_xlsx(tmp_path / "table.xlsx", cell))


def test_distant_ods_value_is_rejected(tmp_path):
    path = write_ods(
        tmp_path / "table.ods", '<table:table-cell office:value-type="float" office:value="1"/>'
    )
    with pytest.raises(el.DataError, match="1,000,003 rows and 80 columns is over the limit"):
        el.read_table(path)


def test_distant_empty_cell_is_ignored(tmp_path):
    path = write_xlsx(tmp_path / "table.xlsx", "XFD1048576", None)
    assert el.read_table(path).collect().rows() == [("1", "Open")]
    assert el.read_table(write_ods(tmp_path / "table.ods", "")).collect().rows() == [("a",)]


def test_declared_string_count_is_limited(tmp_path):
    path = tmp_path / "table.xlsx"
    with (
        zipfile.ZipFile(write_xlsx(tmp_path / "valid.xlsx", "A3")) as source,
        zipfile.ZipFile(path, "w") as target,
    ):
        for name in source.namelist():
            target.writestr(
                name, source.read(name).replace(b'uniqueCount="', b'uniqueCount="999999999')
            )
    with pytest.raises(el.DataError, match="string table is over the limit"):
        el.read_table(path)


def test_decompressed_workbook_size_is_limited(tmp_path, monkeypatch):
    monkeypatch.setattr(workbook_limits, "MAX_DECOMPRESSED_BYTES", 1000)
    with pytest.raises(el.DataError, match="decompressed size is over the limit"):
        el.read_table(write_xlsx(tmp_path / "table.xlsx", "A3"))
