"""Gaps in the predictors: what counts as one, which columns a file may lack, and how many there were."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from causalshift.base.errors import InputError, listing
from causalshift.base.labels import factorize_arrow, label_text, match_labels
from causalshift.tables.convert import Kind
from causalshift.tables.header import Header, folded
from causalshift.tables.source import Source

_GAP_WORDS = ("NA", "#N/A", "NaN", "?")  # "none", "missing" and "N/A" are as often answers
_LETTER_CODE = re.compile(r"[A-Z]{2,5}")
_SIMILAR = 0.75


@dataclass
class GapCounts:
    """What the predictors lacked. The counts of a table's parts add up.

    Attributes
    ----------
    missing : Counter
        The empty cells of each column.
    unseen : Counter
        The rows of each (column, category) that a fitted model does not know.
    absent : dict
        The columns that each file lacks.
    """

    missing: Counter[str] = field(default_factory=Counter)
    unseen: Counter[tuple[str, str]] = field(default_factory=Counter)
    absent: dict[str, list[str]] = field(default_factory=dict)

    def __add__(self, other: "GapCounts") -> "GapCounts":
        return GapCounts(self.missing + other.missing, self.unseen + other.unseen, self.absent | other.absent)

    def see_missing(self, frame: pa.Table, names: Sequence[str]) -> None:
        """Count the gaps in some columns of a batch."""
        for name in names:
            column = frame[name]
            count = column.null_count if pa.types.is_dictionary(column.type) else np.isnan(column.to_numpy()).sum()
            if count:
                self.missing[name] += int(count)

    def see_unseen(self, frame: pa.Table, name: str, levels: Sequence[str]) -> None:
        """Count the categories in a batch's column that are not among `levels`."""
        labels, counts = (part.to_pylist() for part in pc.value_counts(frame[name].drop_null()).flatten())
        for label, count, place in zip(labels, counts, match_labels(labels, levels), strict=True):
            if place is None:
                self.unseen[name, label] += count


def gap_words(known: Collection[str], cells: Any) -> list[str]:
    """The words that mean a missing label in a column, given a model's `known` labels or some `cells`, if any."""
    words = [word for word in _GAP_WORDS if word not in known]
    if cells is not None and _holds_letter_codes(cells):
        words.remove("NA")
    return words


def _holds_letter_codes(cells: Any) -> bool:
    """Whether labels are codes such as EU and APAC, among which NA is one more: North America, or Namibia."""
    labels = set(map(label_text, factorize_arrow(cells)[1])) - {"", "NO", "OK", *_GAP_WORDS}
    return all(map(_LETTER_CODE.fullmatch, labels)) and any(len(label) == 2 for label in labels)


def absent_predictors(
    source: Source, predictors: Sequence[str], used: Collection[str], companions: Mapping[str, Collection[str]]
) -> list[str]:
    """The predictors that a file lacks. They are refused if they are most of all, or seem to be there by another name.

    No name among a predictor's `companions` or, if it has none, among the `used` ones, can be its other name.
    """
    header = Header(source.path, source.names)
    absent = [name for name in predictors if name not in header]
    if absent and 2 * len(absent) >= len(predictors):
        raise InputError(
            f"{source.path} has no column {listing(absent)}, and so lacks {len(absent):,} of the {len(predictors):,} "
            f"predictors. Its columns are {listing(filter(None, source.names))}. Check that it is the right file; if "
            "those were not measured, add them as empty columns."
        )
    for name in absent:
        others = Header(source.path, list(companions.get(name, used)))
        for own in source.names:
            if own and own not in others and _similar(name, own):
                raise InputError(
                    f"{source.path} has no column {name!r}, but has {own!r}. If they are the same, spell them alike; "
                    f"if {name!r} was not measured, add it as an empty column."
                )
    return absent


def empty_column(kind: Kind, rows: int) -> Any:
    """A converted column in which every value is missing."""
    if kind == "number or missing":
        return np.full(rows, np.nan)
    return pa.nulls(rows, pa.string()).dictionary_encode()


def _similar(one: str, other: str) -> bool:
    short, long = sorted((folded(one), folded(other)), key=len)
    is_part = short in long.split() or (len(short) > 2 and short in long)
    return is_part or SequenceMatcher(None, short, long).ratio() >= _SIMILAR
