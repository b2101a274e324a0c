"""Finding the header among a file's first rows, and the user's columns in it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

from causalshift.base import limits
from causalshift.base.errors import InputError, listing, suggest

LOOK_AHEAD = 100  # rows in which the header is sought


def folded(name: str) -> str:
    """A name without the differences that typing introduces: case, spaces and underscores."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def find_header(rows: Sequence[Sequence[str]], wanted: Collection[str]) -> tuple[int, int]:
    """The position of the header, and how many `wanted` names it holds.

    It is the first row with the most of those names, and among such rows the first that fills the table's width.
    """
    keys = {folded(name) for name in wanted}
    filled = [[cell for cell in row if cell.strip()] for row in rows]
    width = Counter(len(row) for row in filled if row).most_common(1)[0][0]

    def merit(i: int) -> tuple[int, bool]:
        row = rows[i]
        above_row_names = len(row) < width or not row[0].strip()
        full = len(filled[i]) >= width - (above_row_names and len(filled[i]) > 1)
        return len(keys.intersection(map(folded, filled[i]))) if keys else 0, full

    best = max((i for i, row in enumerate(filled) if row), key=merit)
    return best, merit(best)[0]


def tidy_names(path: Path, cells: Sequence[str]) -> list[str]:
    if len(cells) > limits.COLUMNS:
        raise InputError(f"{path} has {len(cells):,} columns, past the limit of {limits.COLUMNS:,}. Select fewer.")
    return ["" if re.fullmatch(r"Unnamed: \d+", cell.strip()) else cell.strip() for cell in cells]


class Header:
    """Looks names up exactly, and failing that up to case and spacing."""

    def __init__(self, path: Path, names: Sequence[str]) -> None:
        self._path, self._names = path, names
        self._places: dict[str, list[int]] = {}
        for i, name in enumerate(names):
            if name:
                self._places.setdefault(folded(name), []).append(i)

    def __contains__(self, name: str) -> bool:
        return folded(name) in self._places

    def position(self, name: str) -> int:
        alike = self._places.get(folded(name), [])
        places = [i for i in alike if self._names[i] == name] or alike
        if not places:
            names = [name for name in self._names if name]
            raise InputError(
                f"{self._path} has no column {name!r}. {suggest(name, names)} Its columns are {listing(names)}."
            )
        if len(places) > 1:
            raise InputError(
                f"{self._path} has several columns named {name!r} (numbers {listing(i + 1 for i in places)}). "
                "Rename or remove all but one."
            )
        return places[0]
