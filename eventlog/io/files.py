"""Read a file as decompressed bytes or as UTF-8 text, within size limits."""

from __future__ import annotations

import codecs
import gzip
import io
import logging
import os
import re
import zipfile
import zlib
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import IO

import polars as pl

from eventlog.errors import DataError, DeclarationError, format_list, format_option

CHUNK_BYTES = 2 * 2**20
SMALL_FILE_BYTES = 16 * 2**20
MAX_IN_MEMORY_BYTES = 4 * 2**30
MAX_COMPRESSION_RATIO = 250
"""Real exports compress 5 to 50 times. Deflate reaches 1,000 on a repeated pattern."""
RATIO_EXEMPT_BYTES = 8 * 2**20
GZIP_MAGIC, ZIP_MAGIC, XLS_MAGIC = b"\x1f\x8b", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
WORKBOOK_MEMBERS = {"[Content_Types].xml", "mimetype"}
JSON_SUFFIX_PATTERN = re.compile(r"(?i)\.(json|jsonl|ndjson)(\.gz)?$")
ENCODINGS = [
    *("utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256"),
    *("cp932", "cp949", "gb18030", "big5"),
]
ENCODING_SAMPLE_BYTES = 200_000

logger = logging.getLogger("eventlog")


def require_within_limit(
    value: int, limit: int, unit: str, subject: str, hint: str = "The file may be corrupt."
) -> None:
    """Raise `DataError` if `value` exceeds `limit`. `subject` names the file and what is counted.

    >>> require_within_limit(9, 8, "columns", "a.csv: the header", "Check separator=.")
    Traceback (most recent call last):
    eventlog.errors.DataError: a.csv: the header is over the limit of 8 columns. Check separator=.
    """
    if value > limit:
        is_large_size = unit == "bytes" and limit >= 2**20
        amount = f"{limit >> 20:,} MiB" if is_large_size else f"{limit:,} {unit}"
        raise DataError(f"{subject} is over the limit of {amount}. {hint}")


def require_plausible_ratio(path: Path, compressed_bytes: int, decompressed_bytes: int) -> None:
    """Reject a decompression bomb before it fills the memory."""
    if decompressed_bytes > RATIO_EXEMPT_BYTES:
        require_within_limit(
            decompressed_bytes // max(compressed_bytes, 1),
            MAX_COMPRESSION_RATIO,
            "times the compressed size",
            f"{path}: the decompressed size",
            "If the content is valid, save it as an uncompressed text file.",
        )


def is_parquet(path: Path) -> bool:
    with translate_read_errors(path), path.open("rb") as file:
        return file.read(4) == b"PAR1"


def is_workbook(path: Path) -> bool:
    with translate_read_errors(path), path.open("rb") as file:
        magic = file.read(4)
        if magic != ZIP_MAGIC or not zipfile.is_zipfile(file):
            return magic == XLS_MAGIC or (magic == ZIP_MAGIC and path.suffix.lower() != ".zip")
        return bool(WORKBOOK_MEMBERS & {*zipfile.ZipFile(file).namelist()})


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Raise I/O and decompression errors as a `DataError` that names `path`."""
    try:
        yield
    except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile) as error:
        raise DataError(
            f"{path}: the gzip or zip archive is truncated or corrupt ({error}). "
            "Download or export it again."
        ) from None
    except (OSError, NotImplementedError) as error:
        raise DataError(f"{path}: cannot be read: {error}.") from None


@contextmanager
def open_decompressed(path: Path) -> Iterator[tuple[IO[bytes] | gzip.GzipFile, IO[bytes]]]:
    """Yield the decompressed stream of `path`, and the underlying file."""
    with translate_read_errors(path), ExitStack() as stack:
        file = stack.enter_context(path.open("rb"))
        magic = file.peek(4)[:4]
        if magic.startswith(GZIP_MAGIC):
            yield stack.enter_context(gzip.open(file)), file
        elif magic == ZIP_MAGIC:
            archive = stack.enter_context(zipfile.ZipFile(file))
            yield stack.enter_context(archive.open(_get_only_member(archive, path))), file
        else:
            yield file, file


def _get_only_member(archive: zipfile.ZipFile, path: Path) -> str:
    names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)(\.|__MACOSX)", name)]
    if len(names) != 1 or archive.getinfo(names[0]).flag_bits & 1:
        raise DataError(
            f"{path}: expected a zip with one file and no password, but it contains "
            f"{format_list(names, 8)}. Extract it first."
        )
    return names[0]


def read_first_bytes(path: Path, size: int) -> bytes:
    """Return up to `size` decompressed bytes."""
    with open_decompressed(path) as (stream, _):
        return stream.read(size)


def iter_byte_chunks(path: Path, max_bytes: int | None = None) -> Generator[bytes, None, None]:
    """Yield decompressed chunks, which end at a line end unless the line is very long."""
    with open_decompressed(path) as (stream, file):
        while chunk := stream.read(CHUNK_BYTES):
            chunk += stream.readline(CHUNK_BYTES)
            size = stream.tell()
            require_plausible_ratio(path, file.tell(), size)
            if max_bytes is not None:
                # Extrapolating rejects an oversized file before most of it is in memory.
                scale = path.stat().st_size / file.tell() if size > RATIO_EXEMPT_BYTES else 1
                subject, hint = f"{path}: the decompressed size", "Split the file."
                require_within_limit(int(size * scale), max_bytes, "bytes", subject, hint)
            yield chunk


def read_text(name: str | Path, encoding: str | None = None) -> bytes:
    """Return a whole file as UTF-8."""
    if encoding is None and (data := _read_small_json(name)) is not None:
        return data
    buffer = io.BytesIO()
    with closing(iter_text_chunks(Path(name), encoding, MAX_IN_MEMORY_BYTES)) as chunks:
        buffer.write(first_chunk := next(chunks))
        if JSON_SUFFIX_PATTERN.search(str(name)) and re.match(rb"\s*+[^\[{]", first_chunk):
            raise DataError(
                f"{name}: not valid JSON. Expected an object or an array, got "
                f"{first_chunk.lstrip()[:40].decode(errors='ignore')!r}. It may be an error page."
            )
        buffer.writelines(chunks)
    return buffer.getvalue()


def _read_small_json(path: str | Path) -> bytes | None:
    """Read a small UTF-8 JSON file with few system calls, or return None for any other file."""
    with suppress(OSError, UnicodeDecodeError):
        descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
        try:
            size = os.fstat(descriptor).st_size
            data = os.read(descriptor, size + 1) if size < SMALL_FILE_BYTES else b""
        finally:
            os.close(descriptor)
        if len(data) == size and data[:1] in (b"{", b"[") and not _is_wide(data):
            if not data.isascii():
                data.decode()
            return data
    return None


def iter_text_chunks(
    path: Path, encoding: str | None = None, max_bytes: int | None = None
) -> Generator[bytes, None, None]:
    """Yield the file as UTF-8 without a byte-order mark. An undecodable byte is a `DataError`."""
    decoder, offset = _create_decoder(encoding or "utf-8"), 0
    with closing(iter_byte_chunks(path, max_bytes)) as chunks:
        for chunk in chain(chunks, [b""]):
            # ASCII needs no decision: all supported encodings but the wide ones agree on it.
            if encoding is None and (_is_wide(chunk) or not chunk.isascii()):
                is_utf8 = _is_utf8(chunk) and not _is_wide(chunk)
                encoding = "utf-8" if is_utf8 else _detect_encoding(path, read_fingerprint(path))
                decoder = _create_decoder(encoding)
            pending_bytes, _ = decoder.getstate()
            if encoding is None or (encoding == "utf-8" and not pending_bytes and _is_utf8(chunk)):
                text = chunk
            else:
                try:
                    text = decoder.decode(chunk, final=not chunk).encode()
                except UnicodeError as error:
                    error_offset = offset - len(pending_bytes) + getattr(error, "start", 0)
                    raise _create_decode_error(path, encoding, error_offset) from None
            yield text if offset else text.removeprefix(codecs.BOM_UTF8)
            offset += len(chunk)


def read_fingerprint(path: Path) -> tuple[int, int, int]:
    """Return a value that changes when the file is saved again."""
    # The checksum distinguishes two saves within one tick of the file system's clock.
    checksum = zlib.crc32(read_first_bytes(path, 2**16))
    return checksum, path.stat().st_size, path.stat().st_mtime_ns


@lru_cache
def _detect_encoding(path: Path, fingerprint: object) -> str:
    """Return and log chardet's result for the non-ASCII lines, once for each `fingerprint`."""
    import chardet

    sample = bytearray()
    with closing(iter_byte_chunks(path)) as chunks:
        for chunk in chunks:
            # Many ASCII rows would hide a few words in another script.
            lines = (line for line in io.BytesIO(chunk) if not line.isascii())
            sample += chunk if _is_wide(chunk) else b"".join(lines)
            if len(sample) >= ENCODING_SAMPLE_BYTES:
                break
    first_line = bytes(sample.partition(b"\n")[0])
    if not first_line.isascii() and _is_utf8(first_line):
        # A later invalid byte is then reported with its line, and does not garble all the rest.
        return "utf-8"
    result = chardet.detect(sample, max_bytes=len(sample), include_encodings=ENCODINGS)
    encoding = codecs.lookup(result["encoding"] or "utf-8").name
    logger.log(
        logging.INFO if encoding.startswith("utf") else logging.WARNING,
        "%s: read with the detected encoding %s. If its text is wrong, pass %s.",
        path,
        encoding,
        format_option("encoding"),
    )
    return encoding


def _create_decoder(encoding: str) -> codecs.IncrementalDecoder:
    try:
        return codecs.getincrementaldecoder(encoding)()
    except LookupError:
        raise DeclarationError(
            f"Unknown encoding {encoding!r}. Expected a Python codec name, such as 'cp1252'."
        ) from None


def _is_wide(data: bytes) -> bool:
    """Return whether `data` starts like UTF-16 or UTF-32."""
    return b"\0" in data[:4] or data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))


def _is_utf8(data: bytes) -> bool:
    # Unlike bytes.decode, Polars validates without the interpreter lock.
    try:
        pl.Series([data]).cast(pl.String)
    except pl.exceptions.ComputeError:
        return False
    return True


def _create_decode_error(path: Path, encoding: str, offset: int) -> DataError:
    line_number = 1
    with open_decompressed(path) as (stream, _):
        while chunk := stream.read(min(offset, CHUNK_BYTES)):
            line_number += chunk.count(b"\n")
            offset -= len(chunk)
        invalid_byte = stream.read(1).hex().upper()
    return DataError(
        f"{path}, line {line_number}: the byte {invalid_byte} is not {encoding} text. Correct "
        f"the line if the file mixes encodings, or else pass {format_option('encoding')}."
    )
