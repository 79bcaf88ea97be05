"""XML syntax, other formats and limits."""

import gzip
import random
from itertools import pairwise

import pytest
from lxml import etree

import eventlog as el
from eventlog.io import files, xes, xes_tags
from tests.helpers import rows
from tests.sources.xes.documents import format_event, read_traces

EVENT = format_event("a", 1)
TEXTS = ["é€😀", 'a" value="b', " value=", "</trace>", "x/>", "&lt;&amp;", "a\tb\r\nc", "'", "a/", "\x85"]  # fmt: skip


@pytest.mark.parametrize(
    "template",
    [
        '<string key="{}" value="{}"/>',
        '\r\n\t<string key="{}" value="{}" />',
        '<string key="{}" value="{}"></string>',
        '<string value="{1}" key="{0}"/>',
        "<string\n key = '{}'  value='{}'></string >",
        '<string id="7" key="{}" value="{}" note="8"/>',
        '<string key="{}" value="{}">a "b" value="c" <![CDATA[<event>]]></string>',
        '<string key="{0}" value="{1}"><string key="{0}" value="inner"/></string>',
        '<x:string xmlns:x="urn:x" key="{}" value="{}"/><?note <event>?>',
    ],
)
def test_equivalent_xml_gives_the_same_attributes(tmp_path, template):
    def escape(text):
        return "".join(f"&#{ord(c)};" if c in "<&\"'\t\r\n" else c for c in text)

    tags = "".join(template.format(escape(key), escape(text)) for key, text in pairwise(TEXTS))
    log = read_traces(tmp_path, format_event("a", 1, elements=tags) + tags, tags)
    expected = dict(pairwise(TEXTS))
    assert log.events.collect()[TEXTS[:-1]].to_dicts() == [expected]
    assert log.cases.collect()[TEXTS[:-1]].to_dicts() == [expected, expected]


def test_literal_line_ends_in_a_value_become_spaces(tmp_path):
    assert rows(read_traces(tmp_path, format_event("a\n>\tb", 1)), "activity") == [("a > b",)]


def test_commented_traces_are_ignored_at_any_chunk_boundary(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "CHUNK_BYTES", 100)
    comment = f"<!--\n<trace>{EVENT}</trace>\n<trace>{EVENT}</trace>\n-->"
    assert len(rows(read_traces(tmp_path, EVENT, comment, header=f"<log>{comment}"))) == 1


def test_mutated_documents_agree_with_a_tree_parser(tmp_path):
    event = '<event>\n<string key="k" value="a &amp; é"/><list key="l"><values/></list></event>'
    document, generator = (
        f"<log><trace>{event}</trace><trace>{event}</trace></log>",
        random.Random(1),
    )
    path, outcomes = tmp_path / "my.xes", set()
    for _ in range(250):
        index = generator.randrange(len("<log>"), len(document))
        insertion = generator.choice([*'<>/"& \n\x01x=', "", "</event>", "<a>", "<a/>", "\uffff"])
        text = document[:index] + insertion + document[index + generator.randrange(2) :]
        path.write_bytes(text.encode())
        try:
            expected = [(e.tag, e.get("key"), e.get("value")) for e in etree.parse(path).iter()]
        except etree.XMLSyntaxError:
            expected = None
        try:
            dictionary, sequence = xes_tags.read_tags(path)
            tags = dictionary[sequence["index"]].rows()
            actual = [(name, key, value) for name, key, value, step in tags if step >= 0]
        except el.DataError:
            actual = None
        assert actual == expected, text
        outcomes.add(expected is None)
    assert outcomes == {True, False}


@pytest.mark.parametrize(
    ("trace", "header", "message"),
    [
        (EVENT[:-3], "<log>", "line 1: not valid XML"),
        ('\n<a b="1" b="2"/>', "<log>", "line 2: not valid XML"),
        ("\n<a></b>", "<log>", "line 2: not valid XML"),
        ('\n<a key="&nbsp;"/>', "<log>", "line 2: not valid XML"),
        ("<y:a/>", "<?xml version='1.0'?>\n<log>", "line 2: not valid XML"),
        (EVENT.replace("+00:00", ""), "<log>", "no time zone"),
        (format_event("a", 1, elements='<int key="n" value="x"/>'), "<log>", "'n'.*'x'"),
        (format_event(None, 1), "<log>", "no event has the attribute 'concept:name'"),
        (format_event("&e;", 1), '<!DOCTYPE log [<!ENTITY e SYSTEM "own.txt">]><log>', "entities"),
        (format_event("&e;", 1), '<!DOCTYPE log SYSTEM "own.dtd"><log>', "not valid XML"),
        ("", "<html>", "expected an XES file"),
    ],
)
def test_errors_name_the_file_and_the_cause(tmp_path, monkeypatch, trace, header, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.dtd").write_text('<!ENTITY e "text">')
    with pytest.raises(el.DataError, match=f"my.xes.*{message}"):
        read_traces(tmp_path, trace, header=header)


def test_a_file_truncated_between_traces_is_an_error(tmp_path):
    with pytest.raises(el.DataError, match="my.xes, line 3.*truncated"):
        read_traces(tmp_path, EVENT, header="<log>\n", footer="\n")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('<global scope="log"/><events><event/></events><objects/>', "OCEL"),
        ('<object-types/><events><event id="1"/></events>', "OCEL"),
        ('<logentry revision="1"/>', "expected <trace> elements.*'logentry'"),
        (EVENT, "expected <trace> elements.*'event'"),
    ],
)
def test_other_formats_with_a_log_element_are_named(tmp_path, content, message):
    with pytest.raises(el.DataError, match=message):
        read_traces(tmp_path, header=f"<log>{content}")


@pytest.mark.parametrize("text", ["<log/>", "<log></log>"])
def test_a_file_without_traces_is_an_empty_log(tmp_path, text):
    log = read_traces(tmp_path, header=text, footer="")
    assert (rows(log), rows(log.cases), log.metadata.has_timestamps) == ([], [], True)


def format_integers(count):
    return "".join(f'<int key="k{index}" value="1"/>' for index in range(count))


@pytest.mark.parametrize(
    ("trace", "message"),
    [
        ("<list>" * 3_000 + "</list>" * 3_000, "nesting is over the limit of 100 levels"),
        ("<list a='1'>" * 3_000, "nesting is over the limit of 100 levels"),
        (format_integers(xes.MAX_COLUMNS + 1), "traces is over the limit of 2,000 keys"),
        (f"<list>{format_integers(50_001)}</list>", "over the limit of 50,000 keys"),
        ("".join(f"<a{index}/>" for index in range(50_001)), "50,000 keys and element names"),
        (f"<event>{format_integers(1_999)}</event>" + "<event/>" * 6_000, "events.*cells"),
    ],
    ids=["nesting", "nesting in lxml", "columns", "nested keys", "names", "cells"],
)
def test_limits_on_structure(tmp_path, trace, message):
    with pytest.raises(el.DataError, match=message):
        read_traces(tmp_path, trace)


def test_limits_on_size(tmp_path, monkeypatch):
    (tmp_path / "a.xes.gz").write_bytes(gzip.compress(b"<log><trace>" + b"<event/>" * 2**21))
    with pytest.raises(el.DataError, match="times the compressed size"):
        el.read_xes(tmp_path / "a.xes.gz")
    monkeypatch.setattr(files, "CHUNK_BYTES", 100)
    monkeypatch.setattr(xes_tags, "MAX_TAG_BYTES", 1_000)
    with pytest.raises(el.DataError, match="a tag is over the limit"):
        read_traces(tmp_path, format_event("a" * 2_000, 1))
    monkeypatch.setattr(xes_tags, "MAX_FILE_BYTES", 1_000)
    with pytest.raises(el.DataError, match="decompressed size is over the limit"):
        read_traces(tmp_path, EVENT * 20)
