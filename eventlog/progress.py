"""Progress bars for interactive use."""

import sys
from typing import Any


def is_interactive() -> bool:
    """Return whether the program runs in a terminal or a notebook."""
    return sys.stderr.isatty() or "ipykernel" in sys.modules


def create_progress_bar(title: str, unit: str, is_enabled: bool | None, **options: Any) -> Any:
    """Create a tqdm bar. If `is_enabled` is None, it is shown only in interactive use."""
    from tqdm import tqdm

    is_enabled = is_interactive() if is_enabled is None else is_enabled
    return tqdm(desc=title, unit=unit, disable=not is_enabled, **options)
