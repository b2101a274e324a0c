"""What a model remembers of its columns."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from causalshift.data.arrays import Integers, Mask
from causalshift.data.categories import check_level_count, sorted_levels
from causalshift.data.errors import InputError, listing

Levels = tuple[str, ...] | None


@dataclass(frozen=True)
class Schema:
    """Input columns. One with `levels` is categorical and stands for one indicator a level."""

    names: tuple[str, ...] = ()
    levels: tuple[Levels, ...] = ()
    named: bool = False  # False where the names were made up for an array

    @classmethod
    def numbered(cls, prefix: str, count: int) -> "Schema":
        return cls(tuple(f"{prefix}{i}" for i in range(count)), (None,) * count)

    @cached_property
    def terms(self) -> tuple[tuple[str, str | None], ...]:
        """(column, level) for each column of the numeric matrix."""
        pairs = zip(self.names, self.levels, strict=True)
        return tuple((name, level) for name, levels in pairs for level in levels or (None,))

    @property
    def width(self) -> int:
        return len(self.terms)

    @property
    def term_names(self) -> list[str]:
        return [name if level is None else f"{name}={level}" for name, level in self.terms]

    @property
    def baselines(self) -> Mask:
        """Marks the first level of each categorical column."""
        return np.array([bool(ls) and i == 0 for ls in self.levels for i in range(len(ls or "."))], bool)

    def check_count(self, role: str, count: int) -> None:
        if count != len(self.names):
            raise InputError(
                f"{role} has {count} features, but causalshift is expecting {len(self.names)} features as input. "
                "Pass the same columns as before."
            )

    def union(self, other: "Schema") -> "Schema":
        """These columns, with the levels of both."""
        theirs = dict(zip(other.names, other.levels, strict=True))
        if differing := sorted(set(self.names) ^ set(theirs)):
            raise InputError(
                f"The parts have different columns: {listing(differing)} are not in both. "
                "Give every part the same columns."
            )
        merged: list[Levels] = []
        for name, mine in zip(self.names, self.levels, strict=True):
            if (mine is None) != (theirs[name] is None):
                raise InputError(f"Column {name!r} is numeric in one part and text in another. Use one type.")
            merged.append(None if mine is None else sorted_levels([*mine, *(theirs[name] or ())]))
            check_level_count(name, len(merged[-1] or ()))
        return replace(self, levels=tuple(merged))


@dataclass(frozen=True)
class Columns:
    """The roles of a table's columns. Moments lay them out as (features, responses, anchors)."""

    features: Schema
    responses: Schema
    anchors: Schema = Schema()
    flat: bool = True  # y was 1-D, so predictions are too
    environment: str | None = None

    @property
    def schemas(self) -> tuple[Schema, Schema, Schema]:
        return self.features, self.responses, self.anchors

    @property
    def width(self) -> int:
        return sum(schema.width for schema in self.schemas)

    def union(self, other: "Columns") -> "Columns":
        if not self.features.named:
            self.features.check_count("X", len(other.features.names))
        features, responses, anchors = map(Schema.union, self.schemas, other.schemas)
        return replace(self, features=features, responses=responses, anchors=anchors)

    def positions_in(self, wider: "Columns") -> Integers:
        """Where each of these columns stands in a union that holds them."""
        mine, theirs = (
            [(role, term) for role, schema in enumerate(columns.schemas) for term in schema.terms]
            for columns in (self, wider)
        )
        place = {term: i for i, term in enumerate(theirs)}
        return np.array([place[term] for term in mine])
