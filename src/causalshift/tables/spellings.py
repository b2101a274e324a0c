"""Labels that may be one label, typed in two ways."""

import re
from collections import Counter
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path

from causalshift.base.errors import InputError
from causalshift.tables.header import folded

_DIGITS = re.compile(r"-?\d+(\.\d+)?")


class Spellings:
    """Remembers the labels of some columns. Lookalikes are refused and not merged, since Aa and aa can differ."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = list(names)
        self._seen: dict[str, set[str]] = {name: set() for name in self.names}
        self._first: dict[tuple[str, str], str] = {}
        self._numbers: dict[tuple[str, Decimal], tuple[str, Path | str]] = {}  # each one's first label and file
        self._respelt: Counter[str] = Counter()

    def see(self, where: Path | str, name: str, labels: Iterable[str]) -> None:
        """Take in labels of the column `name` from the file `where`, and refuse one that resembles an earlier one."""
        for label in sorted(set(labels) - self._seen[name]):
            if (first := self._first.setdefault((name, folded(label).rstrip(".")), label)) != label:
                raise InputError(
                    f"{where}: column {name!r} has the labels {first!r} and {label!r}, which differ only in "
                    "how they are typed. Spell them alike or, if they are different groups, add --exact-labels."
                )
            if _DIGITS.fullmatch(label):
                self._see_number(where, name, label)
            self._seen[name].add(label)

    def _see_number(self, where: Path | str, name: str, label: str) -> None:
        """1 and 01 can be two codes. But where two files differ like that twice, one of them has lost its zeros."""
        first, first_file = self._numbers.setdefault((name, Decimal(label)), (label, where))
        if first_file != where:
            self._respelt[name] += 1
        if self._respelt[name] > 1:
            raise InputError(
                f"{where}: column {name!r} has the label {label!r} where {first_file} has {first!r}, and others "
                "differ in the same way. Spell them alike or, if they are different groups, add --exact-labels."
            )
