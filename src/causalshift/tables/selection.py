"""Which of a file's columns are read, and as what."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from causalshift.base.errors import InputError, listing
from causalshift.base.names import split
from causalshift.tables.convert import Kind
from causalshift.tables.header import Header
from causalshift.tables.periods import dates_behind
from causalshift.tables.source import Source

KEPT = "kept "  # starts the name of a verbatim column, which may be read as a predictor too


class Rows(NamedTuple):
    """The rows that have one of some labels in a column."""

    column: str
    labels: Sequence[str | None]


@dataclass(frozen=True)
class Selection:
    """The columns to read, by role."""

    numbers: Sequence[str] = ()
    labels: Sequence[str] = ()
    classes: Mapping[str, Sequence[str]] = field(default_factory=dict)  # text targets, with their classes if known
    fitted: Mapping[str, Sequence[str] | None] = field(default_factory=dict)  # a model's predictors, with their levels
    keep_missing: bool = False  # whether predictors keep their gaps, and a file may lack some of them
    features: Sequence[str] | None = None  # read as their cells suggest; None for every other column
    beside: Sequence[str] = ()  # read like features, for another role
    exclude: Sequence[str] = ()
    environment: str | None = None  # one column, several separated by commas, or the periods of one
    environment_parts: list[str] | None = None  # those several, once the header has shown that they are
    categorical: Sequence[str] = ()  # features that are labels whatever they look like
    verbatim: Sequence[str] = ()  # carried through as they stand, under the name KEPT + name
    gaps: Sequence[str] = ()  # numbers and classes that keep their missing values
    labelled: bool = True  # False lets a row lack its environment, which then only serves to count dropped rows
    weights: Sequence[str] = ()  # of the numbers, weights and exposures, which may take any value in any environment
    screening: Literal["training", "test", None] = None  # how the numbers are searched for non-measurements
    optional: Sequence[str] = ()  # of the above, those that a file may lack
    hints: Sequence[str] = ()  # names that are not read, and only help to find the header
    rows: Rows | None = None  # those to read, if not all. Their column is no predictor.

    @property
    def environment_columns(self) -> list[str]:
        return self.environment_parts or ([self.environment] if self.environment else [])

    @property
    def named(self) -> dict[str, Kind]:
        """The columns whose kind is given, features aside."""
        kinds: dict[str, Kind] = dict.fromkeys(self.numbers, "number")
        kinds.update(dict.fromkeys(self.environment_columns, "label" if self.labelled else "label or missing"))
        labels = [*self.labels, *self.classes, *([self.rows.column] if self.rows else [])]
        return {**kinds, **dict.fromkeys(labels, "label")}

    @property
    def wanted(self) -> list[str]:
        environment = [*split(self.environment), *dates_behind(self.environment)]
        return [*self.named, *environment, *self.beside, *(self.features or ()), *self.hints]


def fit_to_header(selection: Selection, source: Source) -> Selection:
    """Settle whether the environment is one column or several, or is optional and not there."""
    header, name = Header(source.path, source.names), selection.environment
    for given in [*selection.named, *split(name), *selection.beside]:
        own = source.names[header.position(given)] if source.ambiguous and given in header else ""
        if own in source.ambiguous:
            raise InputError(
                f"{source.path} has both a gene and an obs column named {own!r}. Write {source.ambiguous[own]!r} for "
                "the obs column; or rename that column, to use the gene."
            )
    if name is None or name in header:
        return selection
    parts = dates_behind(name) or split(name)
    if name in selection.optional and not all(part in header for part in parts):
        return replace(selection, environment=None)
    return replace(selection, environment_parts=parts)


def find_features(selection: Selection, source: Source) -> list[str]:
    header = Header(source.path, source.names)
    optional = {*selection.optional, *(selection.fitted if selection.keep_missing else ())}
    taken = {header.position(name) for name in selection.named if name in header or name not in optional}
    if twice := [name for name in selection.beside if header.position(name) in taken]:
        raise InputError(f"{listing(twice)} is named for two roles. Choose one.")
    taken |= {header.position(name) for name in selection.beside}
    excluded = {header.position(name) for name in selection.exclude}
    if selection.features is None:
        rest = (name for i, name in enumerate(source.names) if i not in taken and i not in excluded)
        return [name for name in rest if name and name not in source.not_predictors]
    if twice := [name for name in selection.features if header.position(name) in taken]:
        raise InputError(f"{listing(twice)} cannot be a predictor and have another role too. Choose one.")
    return [name for name in dict.fromkeys(selection.features) if header.position(name) not in excluded]
