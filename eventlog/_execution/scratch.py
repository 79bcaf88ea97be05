"""Scratch directories. One that a killed process left is removed by the next run."""

from __future__ import annotations

import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PREFIX, LOCK_SUFFIX = "eventlog-scratch-", ".lock"


@contextmanager
def create_scratch_directory(parent: Path | None) -> Iterator[Path]:
    """Yield a private directory in `parent`, by default in the temporary directory."""
    parent = parent or Path(tempfile.gettempdir())
    parent.mkdir(parents=True, exist_ok=True)
    for lock_path in parent.glob(f"{PREFIX}*{LOCK_SUFFIX}"):
        # The lock is held by a running process, or the directory is another user's.
        with suppress(OSError), _own_directory(lock_path.with_suffix("")):
            pass
    directory = parent / f"{PREFIX}{uuid.uuid4().hex}"
    with _own_directory(directory, timeout=-1):
        directory.mkdir(0o700)
        yield directory


@contextmanager
def _own_directory(directory: Path, timeout: float = 0) -> Iterator[None]:
    """Lock `directory`, and remove it afterwards. The lock ends with the process."""
    import filelock

    lock_path = directory.with_suffix(LOCK_SUFFIX)
    with filelock.FileLock(lock_path, timeout=timeout, thread_local=False):
        try:
            yield
        finally:
            shutil.rmtree(directory, ignore_errors=True)
            with suppress(OSError):
                lock_path.unlink()
