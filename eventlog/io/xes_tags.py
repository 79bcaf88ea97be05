"""Parse an XES document into a dictionary-encoded sequence of tags.

lxml parses any document and reports all syntax errors, but it calls Python for each element.
Documents in the plain form that tools write go through a vectorised scanner instead, which is
several times as fast and accepts only well-formed XML.
"""

from __future__ import annotations

import re
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import NamedTuple, cast

import polars as pl

from eventlog._execution.resources import map_parallel
from eventlog.errors import DataError
from eventlog.io import files

MAX_FILE_BYTES = 16 * 2**30
MAX_TAG_BYTES = 64 * 2**20
MAX_DEPTH = 100
MAX_DISTINCT_KEYS = 50_000
"""This includes nested keys: a log's own statistics have one for each activity and resource."""

# The prolog is never parsed, so no document can declare or fetch an entity.
PROLOG_PATTERN = re.compile(
    rb"(?s)(?:\s|<\?.*?\?>|<!--.*?-->|<!DOCTYPE[^>\[]*>)*+(?=<(?:\w+:)?log[\s/>])"
)
ENCODING_PATTERN = re.compile(rb"""<\?xml[^>]*encoding=["']([\w.-]+)""")
HEADER_PATTERN = re.compile(rb"(?s).*<(?:log\b|/global|/?extension|/?classifier|!--)[^<]*")
PLAIN_TAG_TEMPLATE = r'^(?:/[a-z]+|[a-z]+(?: key="{text}"(?: value="{text}")?)? ?/?)>[ \t\r\n]*$'
PLAIN_TAG_PATTERN = PLAIN_TAG_TEMPLATE.format(text='[^"]*')
# The same, without the characters that an XML parser replaces or rejects in a value.
LITERAL_TAG_PATTERN = PLAIN_TAG_TEMPLATE.format(text=r'[^"&\x00-\x1f\x{fffe}\x{ffff}]*')
TAG_SCHEMA = pl.Schema(
    {"name": pl.Categorical(), "key": pl.Categorical(), "value": pl.String(), "step": pl.Int8()}
)


class Tags(NamedTuple):
    """A sequence of tags.

    Attributes:
        dictionary: Tags in `TAG_SCHEMA`. `step` is 1 for a start tag, -1 for an end tag and 0 for
            an empty element. The `key` of a `<global>` is its scope.
        sequence: A row per tag in document order, with its `index` in `dictionary` and its `step`.
    """

    dictionary: pl.DataFrame
    sequence: pl.DataFrame

    @classmethod
    def from_indices(cls, dictionary: pl.DataFrame, indices: pl.Series) -> Tags:
        steps = dictionary["step"].gather(indices)
        return cls(dictionary, pl.DataFrame({"index": indices, "step": steps}))


class _NotPlainError(Exception):
    """The document needs lxml: it is malformed, or uses syntax that the scanner lacks."""


def read_tags(path: Path) -> Tags:
    """Return the tags of the XES file at `path`, starting with `<log>`."""
    try:
        with closing(_iter_chunks(path)) as chunks:
            tags = _concat_batches(_scan_chunks(chunks, path), path)
        _require_balanced(tags)
        return tags
    except _NotPlainError:
        with closing(_iter_chunks(path)) as chunks:
            return _concat_batches(_parse_chunks(chunks, path), path)


def _iter_chunks(path: Path) -> Generator[bytes, None, None]:
    """Yield the document as UTF-8, with the prolog reduced to its line ends."""
    declaration = ENCODING_PATTERN.match(files.read_first_bytes(path, 200))
    encoding = declaration[1].decode().lower() if declaration else None
    with closing(files.iter_text_chunks(path, encoding, MAX_FILE_BYTES)) as chunks:
        first_chunk = next(chunks, b"")
        if not (prolog := PROLOG_PATTERN.match(first_chunk)):
            raise DataError(
                f"{path}: expected an XES file with a <log>, but it {_describe(first_chunk)}."
            )
        pending = [b"\n" * prolog[0].count(b"\n")]
        # Cut before a "<". That character cannot occur in a value, so no tag is split.
        for chunk in chain([first_chunk[prolog.end() :]], chunks):
            if (cut := chunk.rfind(b"<")) < 0:
                pending.append(chunk)
                size = sum(map(len, pending))
                files.require_within_limit(size, MAX_TAG_BYTES, "bytes", f"{path}: a tag")
            else:
                yield b"".join([*pending, memoryview(chunk)[:cut]])
                pending = [chunk[cut:]]
        yield b"".join(pending)


def _describe(start: bytes) -> str:
    if b"<!ENTITY" in start:
        return "declares entities, which are not supported"
    return f"starts with {start[:60].decode(errors='replace')!r}" if start.strip() else "is empty"


def _concat_batches(batches: Iterable[Tags], path: Path) -> Tags:
    """Join the batches, checking the limits after each."""
    dictionaries, sequences, keys = [], [], set[str]()
    offset = depth = 0
    for dictionary, sequence in batches:
        steps = sequence["step"].filter(sequence["step"] != 0)
        max_depth = depth + cast(int, steps.cum_sum().max() or 0)
        files.require_within_limit(max_depth, MAX_DEPTH, "levels", f"{path}: the nesting")
        keys.update(dictionary["key"].unique(), dictionary["name"].unique())
        files.require_within_limit(
            len(keys), MAX_DISTINCT_KEYS, "keys and element names", f"{path}: the file"
        )
        dictionaries.append(dictionary)
        sequences.append(sequence.with_columns(sequence["index"] + offset))
        offset += dictionary.height
        depth += int(steps.sum())
    return Tags(pl.concat(dictionaries, rechunk=True), pl.concat(sequences, rechunk=True))


class _TagCollector:
    """An lxml parser target that encodes the tags it receives."""

    def __init__(self) -> None:
        self.index_by_tag: dict[tuple[str, str | None, str | None, int], int] = {}
        self.indices: list[int] = []

    def start(self, name: str, attributes: Mapping[str, str]) -> None:
        key = attributes.get("key") or attributes.get("scope")
        tag = (name, key, attributes.get("value"), 1)
        self.indices.append(self.index_by_tag.setdefault(tag, len(self.index_by_tag)))

    def end(self, name: str) -> None:
        tag = (name, None, None, -1)
        self.indices.append(self.index_by_tag.setdefault(tag, len(self.index_by_tag)))

    def close(self) -> None:
        pass

    def pop_batch(self) -> Tags:
        rows = [(name.rpartition("}")[2], *rest) for name, *rest in self.index_by_tag]
        dictionary = pl.DataFrame(rows, TAG_SCHEMA, orient="row")
        indices = pl.Series(self.indices, dtype=pl.UInt32)
        self.index_by_tag, self.indices = {}, []
        return Tags.from_indices(dictionary, indices)


def _parse_chunks(chunks: Iterable[bytes], path: Path) -> Iterator[Tags]:
    """Parse any document with lxml, without building a tree."""
    from lxml import etree

    collector = _TagCollector()
    parser = etree.XMLParser(target=collector, huge_tree=True, no_network=True)
    try:
        for chunk in chunks:
            parser.feed(chunk)
            yield collector.pop_batch()
        parser.close()
        # Without a tree, lxml only logs an undeclared namespace prefix.
        for entry in parser.feed_error_log.filter_from_errors():
            raise etree.XMLSyntaxError(entry.message, entry.type, entry.line, entry.column)
    except etree.XMLSyntaxError as error:
        # The tags before the error may exceed a limit, which is then the better message.
        yield collector.pop_batch()
        problem = re.sub(r",? line \d+(, column \d+)?", "", error.msg)
        raise DataError(
            f"{path}, line {error.lineno}: not valid XML ({problem}). The file may be truncated."
        ) from None
    yield collector.pop_batch()


def _scan_chunks(chunks: Iterator[bytes], path: Path) -> Iterator[Tags]:
    """Parse the declarations at the start with lxml, and all that follows with the scanner."""
    first_chunk = next(chunks)
    if not (header := HEADER_PATTERN.match(first_chunk, 0, first_chunk.find(b"<trace>"))):
        raise _NotPlainError
    try:
        dictionary, sequence = _concat_batches(_parse_chunks([header[0] + b"</log>"], path), path)
    except DataError:
        raise _NotPlainError from None
    yield Tags(dictionary, sequence.head(-1))
    yield from map_parallel(_scan_chunk, chain([first_chunk[header.end() :]], chunks))


def _scan_chunk(chunk: bytes) -> Tags:
    """Split `chunk` into tags, and parse only the distinct ones."""
    import pyarrow.compute as pc

    # pyarrow builds a dictionary three times as fast as a cast to Categorical does.
    encoded = pc.split_pattern(pl.Series([chunk]).to_arrow(), "<").values[1:].dictionary_encode()
    text, prefix = pl.col("text"), pl.col("field_0")
    is_end_tag = prefix.str.starts_with("/")
    # The fields are the text before the key, the key, between them, the value, and after it.
    is_empty = pl.coalesce("field_4", "field_2", prefix).str.contains("/>", literal=True)
    tags = (
        pl.LazyFrame({"text": pl.Series(encoded.dictionary)})
        .cast(pl.String)
        .with_columns(fields=text.str.splitn('"', 5))
        .unnest("fields")
        .select(
            text,
            is_literal=text.str.contains(LITERAL_TAG_PATTERN),
            name=prefix.str.strip_suffix(" key=").str.strip_chars("/> \t\r\n"),
            key="field_1",
            value="field_3",
            step=pl.when(is_end_tag).then(-1).otherwise(~is_empty),
        )
        .collect(engine="in-memory")
    )
    if not tags["is_literal"].all():
        escaped = tags["is_literal"].not_().arg_true()
        if not tags["text"].gather(escaped).str.contains(PLAIN_TAG_PATTERN).all():
            raise _NotPlainError
        tags = tags.with_columns(_decode_values(tags[name], escaped) for name in ("key", "value"))
    dictionary = tags[TAG_SCHEMA.names()].cast(TAG_SCHEMA)
    return Tags.from_indices(dictionary, pl.Series(encoded.indices.view("uint32")))


def _decode_values(values: pl.Series, indices: pl.Series) -> pl.Series:
    """Resolve the references and normalise the white space of the values at `indices`."""
    from lxml import etree

    indices = indices.filter(values.gather(indices).is_not_null())
    items = ('<item value="' + values.gather(indices) + '"/>').str.join().item()
    try:
        root = etree.fromstring(f"<items>{items}</items>", etree.XMLParser(huge_tree=True))
    except etree.XMLSyntaxError:
        raise _NotPlainError from None
    decoded = pl.Series(root.xpath("item/@value", smart_strings=False), dtype=pl.String)
    return values.clone().scatter(indices, decoded)


def _require_balanced(tags: Tags) -> None:
    """Check that each end tag matches its start tag, and that `</log>` comes last."""
    step = pl.col("step")
    boundaries = tags.sequence.filter(step != 0).with_columns(depth=step.cum_sum())
    root_ends = (boundaries["depth"] == 0).arg_true().to_list()
    if root_ends != [boundaries.height - 1] or tags.sequence["step"][-1] != -1:
        raise _NotPlainError
    # Among the tags of one depth, start tags and their end tags alternate.
    pairs = boundaries.sort(pl.col("depth") + (step < 0), maintain_order=True)
    names = tags.dictionary["name"].gather(pairs["index"])
    if not names.gather_every(2).equals(names.gather_every(2, offset=1)):
        raise _NotPlainError
