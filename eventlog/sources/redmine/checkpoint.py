"""The responses of an unfinished sync, from which the next one resumes. It knows no tracker."""

from __future__ import annotations

import json
import threading
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

BATCH_RECORDS = 2_000


class Checkpoint:
    """An append-only JSON Lines file: a header, then records. A killed process loses no record.

    Attributes:
        header: The header of an earlier sync that left records, else None.
    """

    def __init__(self, path: Path) -> None:
        self.path, self._lock = path, threading.Lock()
        path.touch(0o600)
        self.header, self._initial_size = _scan_valid_lines(path)
        self._file = path.open("ab")
        self._file.truncate(self._initial_size)

    def restart(self, header: Mapping[str, Any]) -> None:
        """Discard all records, and write a new header."""
        self._initial_size = self._file.truncate(0)
        self.append(json.dumps(header).encode())

    def append(self, record: bytes) -> None:
        """Write one line of JSON. Any thread may call this."""
        with self._lock:
            self._file.write(record + b"\n")
            self._file.flush()

    def roll_back(self) -> None:
        """Discard what this process has appended."""
        self._file.truncate(self._initial_size)

    def iter_batches(self) -> Iterator[list[bytes]]:
        with self.path.open("rb") as file:
            file.readline()
            while records := list(islice(file, BATCH_RECORDS)):
                yield records

    def close(self) -> None:
        # After an interruption, a thread may still be appending.
        with self._lock:
            self._file.close()

    def remove(self) -> None:
        self.close()
        self.path.unlink()


def _scan_valid_lines(path: Path) -> tuple[dict[str, Any] | None, int]:
    """Return the header if a record follows it, and the size in bytes of the complete lines."""
    header, line_count, size = None, 0, 0
    with path.open("rb") as file:
        for line in file:
            try:
                value = json.loads(line if line.endswith(b"\n") else b"")
            except ValueError:
                break
            header, line_count, size = header or value, line_count + 1, size + len(line)
    return header if line_count > 1 else None, size
