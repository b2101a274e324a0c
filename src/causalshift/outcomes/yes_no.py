"""Targets and treatments with two labels, whose effects are measured with one label as 1 and the other as 0."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from causalshift.base.errors import InputError, listing
from causalshift.base.labels import Label, declared_order, encode_labels, label_text, match_labels
from causalshift.data.dataset import Dataset, is_flat
from causalshift.data.follow_up import EVENT_WORDS
from causalshift.data.frames import as_frame, column_keys
from causalshift.data.inputs import is_lazy
from causalshift.data.matrix import Indicators, Matrix
from causalshift.data.protocols import Fact
from causalshift.data.schema import Columns, Schema
from causalshift.outcomes.continuous import Continuous

_YES = ("t", "treated", "treatment", "intervention", "exposed", "case", "present", "positive", "pos", "on", "high")
_NO = ("absent", "negative", "neg", "off")
# These count as 0 beside any other label, even "low dose" or "failure".
_COMPARATOR = re.compile(
    r"(no|not|non|none|never|without|control|placebo|sham)(\b|_)|.*[\W_](free|as usual)$|(usual|standard)( of)? care",
    re.IGNORECASE,
)
_WORDS = {
    **EVENT_WORDS,
    **dict.fromkeys((*_YES, "success", "pass", "passed", "oui", "ja", "si", "sí"), 1.0),
    **dict.fromkeys((*_NO, "untreated", "unexposed", "failure", "fail", "failed", "low", "nein"), 0.0),
}


def no_then_yes(labels: Sequence[str], declared: Sequence[Label] = ()) -> tuple[str, str]:
    """Two labels, with the one that counts as 1 last: by their meaning, their `declared` order, or else their own."""
    order = [label_text(label) for label in declared]

    def rank(label: str) -> tuple[float, int, float, str]:
        negates = any(re.fullmatch(rf"(un|non|in|dis)\W?{re.escape(other)}", label, re.IGNORECASE) for other in labels)
        number = float(label) if re.fullmatch(r"-?\d+(\.\d+)?", label) else np.inf
        meaning = -1 if negates or _COMPARATOR.match(label) else _meaning(label)
        return meaning, order.index(label) if label in order else 0, number, label.lower()

    no, yes = sorted(labels, key=rank)
    return no, yes


def _meaning(label: str) -> float:
    """1 for a yes, 0 for a no such as "absent", and a half for any other label."""
    first_word = re.split(r"[\W_]+", label.strip().lower())[0]
    return _WORDS.get(first_word, 0.5)


@dataclass(frozen=True)
class NumberOrYesNo(Continuous):
    """The `Outcome` whose mean a treatment moves: numbers, or two labels that stand for 0 and 1."""

    def encode(self, y: Any, known: Schema | None = None) -> tuple[Matrix, Schema]:
        """Wrap y, or turn its labels into 0 and 1."""
        try:
            return super().encode(y, known)
        except InputError as error:
            if is_lazy(y) or not (is_flat(y) or np.shape(y)[1:] == (1,)) or (known and not known.coding):
                raise
            refusal = error
        column, frame = encode_labels(y, "y"), as_frame(y, "y")
        labels = [label_text(label) for label in column.labels]
        if len(labels) > 2:
            raise InputError(
                f"An effect is measured on numbers or on two labels, such as yes and no, but y has {len(labels):,}: "
                f"{listing(labels, 4)}. Turn it into numbers, or merge its labels into two."
            ) from refusal
        if known is None:
            names = ("y0",) if frame is None else tuple(column_keys(frame, "y"))
            known = Schema(names, (None,), named=frame is not None, coding=_coding(labels, declared_order(y)))
        places = match_labels(labels, [label for label, _ in known.coding])
        if None in places:
            fitted = listing([label for label, _ in known.coding])
            raise InputError(f"y has the labels {listing(labels)}, but the model was fitted on {fitted}. Use those.")
        values = np.array([known.coding[place or 0][1] for place in places], float)[column.codes]
        return Matrix((values,), len(values)), known


def _coding(labels: list[str], declared: Sequence[Label]) -> tuple[tuple[str, int], ...]:
    """A partition may hold a single label, which must then speak for itself."""
    if len(labels) == 2:
        return tuple(zip(no_then_yes(labels, declared), (0, 1), strict=True))
    if (meaning := _meaning(labels[0])) == 0.5:
        raise InputError(
            f"y is {labels[0]!r} in every row of the table, or of one partition, so it is unclear whether that counts "
            "as 1. Write it as yes and no, or as 1 and 0."
        )
    return ((labels[0], int(meaning)),)


def yes_last(columns: Columns) -> Columns:
    """The columns, with the levels of each two-valued treatment in the order of 0 and 1."""
    features = columns.features
    levels = tuple(
        no_then_yes(each, features.orders.get(name, ())) if each and len(each) == 2 else each
        for name, each in zip(features.names, features.levels, strict=True)
    )
    return replace(columns, features=replace(features, levels=levels))


def with_yes_last(data: Dataset) -> Dataset:
    """The same rows, with the columns of `yes_last`."""
    columns = yes_last(data.columns)
    pairs = zip(data.columns.features.levels, columns.features.levels, strict=True)
    swapped = iter([old != new for old, new in pairs if old])
    parts = [
        replace(part, codes=1 - part.codes) if isinstance(part, Indicators) and next(swapped) else part
        for part in data.X.parts
    ]
    return replace(data, X=replace(data.X, parts=tuple(parts)), columns=columns)


def coding_facts(columns: Columns) -> dict[str, Fact]:
    """Which label counts as 1, in the target and in each treatment that has two."""
    pairs = list(zip(columns.features.names, columns.features.levels, strict=True))
    pairs.append((columns.responses.names[0], tuple(label for label, _ in columns.responses.coding)))
    return {
        name + "_counts_as_1": Fact(labels[1], f"and {labels[0]!r} as 0")
        for name, labels in pairs
        if labels and len(labels) == 2
    }


NUMBER_OR_YES_NO = NumberOrYesNo()
