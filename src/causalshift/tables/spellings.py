"""Labels that may be one label, typed in two ways."""

from collections.abc import Iterable
from pathlib import Path

from causalshift.base.errors import InputError
from causalshift.tables.header import folded


class Spellings:
    """Remembers the labels of some columns. Lookalikes are refused and not merged, since Aa and aa can differ."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = list(names)
        self._seen: dict[str, set[str]] = {name: set() for name in self.names}
        self._first: dict[tuple[str, str], str] = {}

    def see(self, where: Path | str, name: str, labels: Iterable[str]) -> None:
        for label in sorted(set(labels) - self._seen[name]):
            if (first := self._first.setdefault((name, folded(label).rstrip(".")), label)) != label:
                raise InputError(
                    f"{where}: column {name!r} has the labels {first!r} and {label!r}, which differ only in "
                    "how they are typed. Spell them alike or, if they are different groups, add --exact-labels."
                )
            self._seen[name].add(label)
