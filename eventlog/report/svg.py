"""A picture that a notebook shows and the report embeds."""

from __future__ import annotations

import re
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from eventlog.errors import DeclarationError
from eventlog.io.atomic import open_atomic

INK, BLUE, GREY, RED, AMBER = "#1c2733", "#2563a8", "#55616d", "#b3261e", "#8a5200"


@dataclass(frozen=True, repr=False)
class Picture:
    """An SVG image. A notebook shows it."""

    svg: str

    @classmethod
    def of(cls, document: str) -> Picture:
        return cls(
            re.sub(r"(?s)<!--.*?-->|<title>.*?</title>", "", document[document.index("<svg") :])
        )

    def save(self, path: str | PathLike[str]) -> None:
        require_suffix(path, "A picture is SVG", ".svg")
        with open_atomic(path) as draft:
            draft.write_text(self.svg, encoding="utf-8")

    def _repr_svg_(self) -> str:
        return self.svg


def require_suffix(path: str | PathLike[str], what: str, *suffixes: str) -> None:
    if Path(path).suffix.lower() not in suffixes:
        raise DeclarationError(
            f"{what}, so its name must end in {suffixes[0]}, not {Path(path).name!r}. "
            "For another format, open it in a browser and print it."
        )
