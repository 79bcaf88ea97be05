import gzip
import io
import zipfile

import pytest

import eventlog as el

TEXT = "id,name\n" + "".join(f"{index},a\n" for index in range(20))


def create_zip(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return buffer.getvalue()


def test_compressed_table_is_read(read_content):
    expected = [(str(index), "a") for index in range(20)]
    assert read_content(gzip.compress(TEXT.encode()), "table.csv.gz").rows() == expected
    assert (
        read_content(create_zip({"a/t.csv": TEXT, "__MACOSX/._t.csv": "x"}), "table.zip").rows()
        == expected
    )


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("<?xml version='1.0'?>\n<!-- made -->\n<log xes.version='1.0'>\n", "t.csv", "XES"),
        (gzip.compress(b"<log>\n<trace/></log>"), "t.csv", "XES"),
        ("<?xml version='1.0'?>\n<issues/>\n", "t.csv", "XML. Save it as CSV"),
        ("<!DOCTYPE html>\n<title>Sign in</title>", "t.csv", "web page"),
        ("-- MySQL dump 10.13\n--\nINSERT INTO a VALUES (1,2);\n", "t.csv", "SQL dump. Load it"),
        ("--\n-- PostgreSQL database dump\n--\n", "t.csv", "SQL dump"),
        ('[{"a": 1, "b": 2}]', "t.csv", "JSON"),
        (b"PAR1 truncated", "t.csv", "Parquet"),
        (b"PK\x03\x04 truncated", "t.csv", "workbook"),
        (gzip.compress(TEXT.encode())[:-20], "t.csv", "gzip.*truncated"),
        (create_zip({"a": TEXT})[:-30], "t.zip", "truncated"),
        (create_zip({"a": TEXT, "b": TEXT}), "t.zip", "one file.*'a', 'b'. Extract"),
        (gzip.compress(gzip.compress(TEXT.encode())), "t.gz", "archive inside an archive"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "binary",
)
def test_unreadable_format_is_named(read_content, content, name, message):
    with pytest.raises(el.DataError, match=f"{name}.*{message}"):
        read_content(content, name)
