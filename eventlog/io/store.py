"""A directory of Parquet tables under a manifest, with atomic commits.

Files are immutable and uniquely named, and a commit replaces the manifest, so a reader never sees a
mix of commits. The previous commit's files are kept for lazy frames that still refer to them.
"""

from __future__ import annotations

import json
import os
import re
import sqlite3
import uuid
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any

import polars as pl
from pydantic import BaseModel, ConfigDict, Field

from eventlog.errors import StoreError, format_cause, format_hint
from eventlog.io.atomic import open_atomic

FORMAT_VERSION = 2
MANIFEST = "manifest.json"
LOCK_FILE = ".eventlog.lock"
DATA_DIRECTORY = "eventlog-data"
DATA_FILE_PATTERN = re.compile(r"[0-9a-f]{32}\.parquet")
FileName = Annotated[str, Field(pattern=f"^{DATA_FILE_PATTERN.pattern}$")]
REQUIRED_TABLES = {"log": ("events", "cases"), "redmine": ("issues", "journals", "index")}


class CorruptFileError(StoreError):
    """A store fails validation. Rewriting it repairs it."""


def is_store(directory: Path) -> bool:
    return (directory / DATA_DIRECTORY).is_dir() or (directory / LOCK_FILE).exists()


def _compute_file_checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while chunk := file.read(2**20):
            checksum = zlib.crc32(chunk, checksum)
    return checksum


def _compute_manifest_checksum(manifest: Mapping[str, Any]) -> int:
    fields = {name: value for name, value in manifest.items() if name != "checksum"}
    return zlib.crc32(json.dumps(fields).encode())


class Manifest(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", defer_build=True)

    format_version: int
    kind: str
    meta: dict[str, Any]
    tables: dict[str, Annotated[list[FileName], Field(min_length=1)]]
    retired: list[FileName]
    """The files of the previous commit."""
    checksums: dict[str, int] = {}
    """The CRC-32 of each file. Format version 1 has none."""
    checksum: int | None = None


def _read_manifest(directory: Path) -> Manifest:
    try:
        fields = json.loads((directory / MANIFEST).read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        raise StoreError(f"{directory} has no {MANIFEST}: no write has completed.") from None
    except OSError as error:
        raise StoreError(f"Cannot read {directory}: {error}.") from None
    if (version := fields["format_version"]) > FORMAT_VERSION:
        raise StoreError(
            f"{directory} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade polars-eventlog."
        )
    manifest = Manifest.model_validate(fields)
    if manifest.checksum not in (None, _compute_manifest_checksum(fields)):
        raise ValueError("checksum mismatch")
    return manifest


class Snapshot:
    """The last commit of a store. With `kind`, a store of another kind is an error."""

    def __init__(self, directory: Path, kind: str | None = None) -> None:
        self.directory = directory.absolute()
        try:
            self.manifest = _read_manifest(directory)
        except (ValueError, KeyError, TypeError):
            # Only a synced store has an HTTP cache.
            self.kind = "redmine" if (directory / "cache").is_dir() else "log"
            self._require_kind(kind)
            raise self.build_corruption_error(f"{MANIFEST} is invalid") from None
        self.kind, self.tables = self.manifest.kind, self.manifest.tables
        self.meta = self.manifest.meta
        self._require_kind(kind)

    def _require_kind(self, kind: str | None) -> None:
        if kind and self.kind != kind:
            raise StoreError(f"{self.directory} holds a {self.kind!r} store, not a {kind!r} one.")

    def build_corruption_error(self, cause: str) -> CorruptFileError:
        full_sync = format_hint("redmine.sync(..., mode='full')", "eventlog sync --mode full")
        remedy = "Save the log there again" if self.kind == "log" else f"Run {full_sync}"
        return CorruptFileError(f"{self.directory} is damaged: {cause}. {remedy} to repair it.")

    def verify(self) -> Snapshot:
        """Check that every table exists and every file has its checksum, and return `self`."""
        for table in REQUIRED_TABLES.get(self.kind, ()):
            if table not in self.tables:
                raise self.build_corruption_error(f"{MANIFEST} lists no table {table!r}")
        for name in self.list_files():
            path, expected_checksum = (
                self.directory / DATA_DIRECTORY / name,
                self.manifest.checksums.get(name),
            )
            try:
                if expected_checksum is None:
                    pl.read_parquet_schema(path)
                elif _compute_file_checksum(path) != expected_checksum:
                    raise self.build_corruption_error(
                        f"the file {name} does not match its checksum"
                    )
            except FileNotFoundError:
                raise self.build_corruption_error(f"the file {name} is missing") from None
            except (OSError, pl.exceptions.PolarsError) as error:
                raise self.build_corruption_error(
                    f"the file {name} cannot be read ({format_cause(error)})"
                ) from None
        return self

    def get_paths(self, table: str) -> list[Path]:
        return [self.directory / DATA_DIRECTORY / name for name in self.tables[table]]

    def scan(self, table: str) -> pl.LazyFrame:
        return pl.scan_parquet(self.get_paths(table), glob=False)

    def list_files(self) -> list[str]:
        return [name for names in self.tables.values() for name in names]


def write_file(data_directory: Path, frame: pl.LazyFrame | pl.DataFrame, mode: int = 0o666) -> str:
    """Add a Parquet file to a store's data directory, and return its name."""
    path = data_directory / f"{uuid.uuid4().hex}.parquet"
    try:
        path.touch(mode)
        frame.lazy().sink_parquet(path, compression_level=1, sync_on_close="all")
    except (OSError, pl.exceptions.ComputeError) as error:
        raise _build_write_error(data_directory.parent, error) from error
    return path.name


def _build_write_error(directory: Path, error: Exception) -> StoreError:
    return StoreError(
        f"Cannot write {directory}: {format_cause(error)}. The previous commit is unchanged. "
        "If the disk is full, free some space and run it again."
    )


class Writer:
    """Writes to a store whose lock is held."""

    def __init__(self, directory: Path, kind: str, private: bool) -> None:
        self.directory, self.kind, self.data = directory, kind, directory / DATA_DIRECTORY
        self.mode = 0o600 if private else 0o666
        self.previous: Snapshot | None = None
        """The last commit, unless it is corrupt."""
        self.previous_metadata: dict[str, Any] = {}
        self.corruption: CorruptFileError | None = None
        if (directory / MANIFEST).exists():
            try:
                snapshot = Snapshot(directory, kind)
                self.previous_metadata = snapshot.meta
                self.previous = snapshot.verify()
            except CorruptFileError as error:
                self.corruption = error

    def write(self, frame: pl.LazyFrame | pl.DataFrame) -> Path:
        return self.data / write_file(self.data, frame, self.mode)

    def commit(
        self, tables: Mapping[str, Sequence[str]], meta: Mapping[str, Any], keep_last: bool = True
    ) -> None:
        """Publish the files in `tables`. Without `keep_last`, the previous files are removed."""
        file_names = [name for names in tables.values() for name in names]
        manifest: dict[str, Any] = {
            "format_version": FORMAT_VERSION,
            "kind": self.kind,
            "meta": meta,
            "tables": tables,
            "retired": self.previous.list_files() if self.previous and keep_last else [],
            "checksums": {name: _compute_file_checksum(self.data / name) for name in file_names},
        }
        manifest["checksum"] = _compute_manifest_checksum(manifest)
        _fsync_directory(self.data)
        with open_atomic(self.directory / MANIFEST, self.mode) as temporary_path:
            temporary_path.write_text(json.dumps(manifest, indent=1), encoding="utf-8")
        _fsync_directory(self.directory)

    def remove_unreferenced_files(self) -> None:
        """Remove the data files that the manifest on disk does not list."""
        referenced_names = set[str]()
        if (self.directory / MANIFEST).exists():
            try:
                snapshot = Snapshot(self.directory, self.kind)
            except CorruptFileError:
                # It is unknown which files are in use, so all are kept until the next commit.
                return
            referenced_names = {*snapshot.list_files(), *snapshot.manifest.retired}
        for path in self.data.iterdir():
            if DATA_FILE_PATTERN.fullmatch(path.name) and path.name not in referenced_names:
                # Windows cannot remove a file that a reader has open. A later write removes it.
                with suppress(PermissionError):
                    path.unlink(missing_ok=True)


def _fsync_directory(directory: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def open_writer(directory: Path, kind: str, *, private: bool = False) -> Iterator[Writer]:
    """Lock a store, or create one in a new or empty directory. `private` limits it to its owner."""
    import filelock

    directory, directory_mode = directory.absolute(), 0o700 if private else 0o777
    is_occupied = directory.is_file() or (directory.is_dir() and any(directory.iterdir()))
    if is_occupied and not is_store(directory):
        raise StoreError(
            f"{directory} is not empty and is not a {kind} store, so it was left as it is. "
            "Pass a new or empty directory."
        )
    try:
        (directory / DATA_DIRECTORY).mkdir(directory_mode, parents=True, exist_ok=True)
        if private:
            directory.chmod(directory_mode)
        mode: dict[str, Any] = {"mode": 0o600} if private else {}
        with filelock.FileLock(directory / LOCK_FILE, timeout=0, **mode):
            writer = Writer(directory, kind, private)
            writer.remove_unreferenced_files()
            try:
                yield writer
            finally:
                writer.remove_unreferenced_files()
    except filelock.Timeout:
        raise StoreError(
            f"{directory} is being written by another process. Try again later."
        ) from None
    except (OSError, sqlite3.Error, pl.exceptions.ComputeError) as error:
        raise _build_write_error(directory, error) from error
