"""What a model remembers of its columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Annotated, Any

import numpy as np

from causalshift.base.arrays import Integers, Mask
from causalshift.base.categories import check_level_count, sorted_levels
from causalshift.base.errors import InputError, listing
from causalshift.base.labels import Label, check_one_spelling, label_text, sorted_labels
from causalshift.base.saved import Mark
from causalshift.data.baseline_hazard import BaselineHazard

Levels = tuple[str, ...] | None
Term = tuple[str, str | None]  # a column and, if it is categorical, one of its levels
ROLES = ("features", "responses", "anchors", "instruments", "covariates")


@dataclass(frozen=True)
class Schema:
    """Input columns. One with `levels` is categorical and stands for one indicator a level."""

    names: tuple[str, ...] = ()
    levels: Annotated[tuple[Levels, ...], "names"] = ()
    named: bool = False  # False where the names were made up for an array
    classes: tuple[Label, ...] = ()  # of a response: the user's own value for each of its levels
    coding: tuple[tuple[str, int], ...] = ()  # of a numeric response that came as labels: each with its 0 or 1
    empty: Annotated[frozenset[str], Mark.NOT_SAVED] = field(
        default=frozenset(), compare=False
    )  # without a value, so of either type in a union
    orders: Annotated[Mapping[str, Sequence[Label]], Mark.NOT_SAVED] = field(
        default_factory=dict, compare=False
    )  # declared ones; not saved

    @classmethod
    def numbered(cls, prefix: str, count: int) -> "Schema":
        """Made-up names for the `count` columns of an array."""
        return cls(tuple(f"{prefix}{i}" for i in range(count)), (None,) * count)

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        """(column, level) for each column of the numeric matrix."""
        pairs = zip(self.names, self.levels, strict=True)
        return tuple((name, level) for name, levels in pairs for level in levels or (None,))

    @property
    def width(self) -> int:
        """The number of columns of the numeric matrix."""
        return len(self.terms)

    @cached_property
    def widths(self) -> list[int]:
        """For each input column, its number of columns in the numeric matrix."""
        return [len(levels) if levels else 1 for levels in self.levels]

    @cached_property
    def slices(self) -> list[slice]:
        """For each input column, its place in the numeric matrix."""
        return [slice(*ends) for ends in pairwise(accumulate(self.widths, initial=0))]

    @property
    def is_level(self) -> Mask:
        """Marks the columns of the numeric matrix that stand for a level."""
        return np.array([level is not None for _, level in self.terms], bool)

    @property
    def term_names(self) -> list[str]:
        """One name for each column of the numeric matrix; a category's is "column=level"."""
        return [name if level is None else f"{name}={level}" for name, level in self.terms]

    @property
    def baselines(self) -> Mask:
        """Marks the first level of each categorical column."""
        marks: list[bool] = []
        for levels in self.levels:
            marks += [False] if levels is None else [True] + [False] * (len(levels) - 1)
        return np.array(marks, bool)

    def is_sound(self) -> bool:
        """Whether the classes, if any, are the levels of the one categorical column."""
        return not self.classes or [len(each) for each in self.levels if each] == [len(self.classes)]

    def check_count(self, role: str, count: int) -> None:
        """Refuse another number of input columns, in the words that scikit-learn's checks expect."""
        if count != len(self.names):
            raise InputError(
                f"{role} has {count} features, but causalshift is expecting {len(self.names)} features as input. "
                "Pass the same columns as before."
            )

    def union(self, other: "Schema") -> "Schema":
        """These columns, with the levels of both. A column that is empty in one takes its type from the other."""
        if self.classes:
            classes = sorted_labels(self.classes + other.classes)
            check_one_spelling(classes, "A class")
            return replace(self, levels=(tuple(map(label_text, classes)),), classes=classes)
        if self.coding or other.coding:
            coding = tuple(sorted({*self.coding, *other.coding}, key=lambda pair: pair[1]))
            if len({value for _, value in coding}) < len(coding):
                raise InputError(f"y has the labels {listing([label for label, _ in coding])}. Merge them into two.")
            return replace(self, coding=coding)
        theirs = dict(zip(other.names, other.levels, strict=True))
        if differing := sorted(set(self.names) ^ set(theirs)):
            raise InputError(
                f"The parts have different columns: {listing(differing)} are not in both. "
                "Give every part the same columns."
            )
        merged: list[Levels] = []
        for name, mine in zip(self.names, self.levels, strict=True):
            if name in self.empty or name in other.empty:
                merged.append(mine or theirs[name])
                continue
            if (mine is None) != (theirs[name] is None):
                raise InputError(f"Column {name!r} is numeric in one part and text in another. Use one type.")
            merged.append(None if mine is None else sorted_levels([*mine, *(theirs[name] or ())]))
            if merged[-1] != mine:
                check_one_spelling(merged[-1] or (), f"A category of {name!r}")
            check_level_count(name, len(merged[-1] or ()))
        return replace(self, levels=tuple(merged), empty=self.empty & other.empty)


@dataclass(frozen=True)
class Columns:
    """The columns of a table, by role. Side by side, as in `Moments`, they stand in the order of `ROLES`.

    Attributes
    ----------
    features, responses, anchors, instruments, covariates : Schema
        A role that the fit did not have is an empty schema.
    flat : bool
        Whether y was 1-D, so that predictions are too.
    environment : str or None
        The name of the environments' column, if it had one.
    exposure : str or None
        The name of the exposure's column, "" if it had no name, or None if the fit had no exposure.
    time : str or None
        Likewise for the column of a time to event, whose events are the responses.
    baseline : BaselineHazard or None
        What turns such times into exposures, once a model has been fitted.
    """

    features: Schema
    responses: Schema
    anchors: Schema = Schema()
    instruments: Schema = Schema()
    covariates: Schema = Schema()
    flat: bool = True
    environment: str | None = None
    exposure: str | None = None
    time: str | None = None
    baseline: BaselineHazard | None = field(default=None, compare=False)

    @property
    def targets(self) -> tuple[str, ...]:
        """The names of the columns that make up a label: the responses, after any time."""
        return self.responses.names if self.time is None else (self.time, *self.responses.names)

    @property
    def schemas(self) -> tuple[Schema, ...]:
        """The schema of each of `ROLES`."""
        return self.features, self.responses, self.anchors, self.instruments, self.covariates

    @property
    def width(self) -> int:
        """The number of numeric columns in all roles together."""
        return sum(schema.width for schema in self.schemas)

    @property
    def term_names(self) -> list[str]:
        """The name of each numeric column, in all roles."""
        return [name for schema in self.schemas for name in schema.term_names]

    def union(self, other: "Columns") -> "Columns":
        """These columns, with the levels of both."""
        if not self.features.named:
            self.features.check_count("X", len(other.features.names))
        merged: dict[str, Any] = dict(zip(ROLES, map(Schema.union, self.schemas, other.schemas), strict=True))
        return replace(self, **merged)

    def positions_in(self, wider: "Columns") -> Integers:
        """Where each of these columns stands in a union that holds them."""
        place = {term: i for i, term in enumerate(wider._terms_with_roles())}
        return np.array([place[term] for term in self._terms_with_roles()])

    def _terms_with_roles(self) -> list[tuple[str, Term]]:
        return [(role, term) for role, schema in zip(ROLES, self.schemas, strict=True) for term in schema.terms]
