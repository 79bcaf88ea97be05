"""Atomic writes: write a temporary file, then rename it to the target."""

from __future__ import annotations

import glob
import os
import shutil
import sys
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from os import PathLike
from pathlib import Path
from typing import BinaryIO

from eventlog.errors import DeclarationError


def open_atomic(
    target: str | PathLike[str], mode: int | None = None
) -> AbstractContextManager[Path]:
    """Provide a temporary path whose content reaches `target` only if the block succeeds.

    A regular file is replaced, and keeps its permissions unless `mode` is given. A FIFO or a
    device, such as `/dev/stdout`, must not be replaced, and is written directly.
    """
    path = Path(target)
    if path.is_dir():
        raise DeclarationError(f"{path} is a directory. Expected the path of a file to write.")
    if path.exists() and not path.is_file():
        return nullcontext(path)
    return _replace_on_success(Path(os.path.realpath(path)), mode)


def start_flushing(path: Path) -> None:
    """Start writing the cached pages of `path` to disk, to shorten the final fsync."""
    if sys.platform == "linux" and path.is_file():
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


@contextmanager
def _replace_on_success(path: Path, mode: int | None) -> Iterator[Path]:
    path.parent.mkdir(parents=True, exist_ok=True)
    prefix = f".{path.name[:100]}"
    for leftover_path in path.parent.glob(f"{glob.escape(prefix)}.{'[0-9a-f]' * 8}.tmp"):
        _remove_if_unlocked(leftover_path)
    temporary_path = path.with_name(f"{prefix}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        temporary_path.touch(mode or 0o666)
        with temporary_path.open("rb+") as file:
            # Some network file systems have no locks. No leftover file is removed there.
            with suppress(OSError):
                _acquire_lock(file)
            if mode is None and path.exists():
                shutil.copymode(path, temporary_path)
            yield temporary_path
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def _acquire_lock(file: BinaryIO) -> bool:
    """Try to lock `file` until it is closed or its process ends."""
    import filelock

    # On Windows a lock would block the writer, and an open file cannot be removed anyway.
    return sys.platform == "win32" or filelock.lock_descriptor(file.fileno(), blocking=False)


def _remove_if_unlocked(path: Path) -> None:
    """Remove a temporary file whose writer was killed."""
    with suppress(OSError):
        with path.open("rb+") as file:
            is_abandoned = _acquire_lock(file)
        if is_abandoned:
            path.unlink()
