"""Which of engression's responses are discrete, and in what way."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np

from causalshift.base import limits
from causalshift.base.arrays import Floats, has_two_values
from causalshift.base.errors import InputError, listing, suggest
from causalshift.base.labels import label_text, match_labels, plain_label
from causalshift.base.settings import check_choice
from causalshift.data.dataset import Dataset
from causalshift.data.frames import as_frame, column_keys, numbers_of
from causalshift.data.inputs import to_matrix
from causalshift.data.matrix import Matrix
from causalshift.data.schema import Schema
from causalshift.models.neural.levels import Levels
from causalshift.outcomes.continuous import CONTINUOUS

KINDS = ("continuous", "count", "ordered", "classes")
Orders = Mapping[str, Sequence[Any]]  # for some columns of labels, those from the lowest to the highest
_MOST_BINARY = 20  # two-valued columns that are taken for discrete without being named


@dataclass(frozen=True)
class MixedEncoder:
    """Encodes a y whose columns of labels become indicators, as do the numeric ones that `outcome` calls classes."""

    outcome: str | Mapping[str, str]
    censored = False

    def encode(self, y: Any, known: Schema | None = None) -> tuple[Matrix, Schema]:
        """Wrap y."""
        frame = as_frame(y, "y")
        if frame is None or len(column_keys(frame, "y")) == 1:
            labelled = (
                frame is not None and numbers_of(frame[next(iter(column_keys(frame, "y").values()))], "y") is None
            )
            if labelled or self.outcome == "classes" or (frame is None and np.asarray(y).dtype.kind == "U"):
                raise InputError("y is one column of classes. Use EngressionClassifier.")
            return CONTINUOUS.encode(y, known)
        keys = column_keys(frame, "y")
        coded = [keys[name] for name, kind in _kinds(self.outcome, list(keys)).items() if kind == "classes"]
        if coded:
            frame = nw.from_native(frame).to_pandas().astype(dict.fromkeys(coded, "category"))
        return to_matrix(frame, "the responses", known)


def discrete_responses(data: Dataset, outcome: str | Mapping[str, str], orders: Orders) -> tuple[Levels, ...]:
    """The levels of each response that holds labels or two values, or that `outcome` makes a count or ordered."""
    schema, y = data.columns.responses, data.y.take()
    kinds, weights = _kinds(outcome, schema.names), np.ones(len(data)) if data.weights is None else data.weights
    two_valued = has_two_values(y) & ~schema.is_level
    found = []
    for name, labels, terms in zip(schema.names, schema.levels, schema.slices, strict=True):
        kind, start = kinds.get(name, "continuous"), terms.start
        if labels:
            if kind == "count" or (kind == "ordered" and name not in orders):
                raise InputError(
                    f"The response {name!r} holds labels, so it cannot be {kind!r}. For an order, make it an ordered "
                    "categorical column."
                )
            lows = _in_order(name, labels, orders[name]) if name in orders else np.arange(len(labels), dtype=float)
            places = y[:, terms].argmax(axis=1)
            _check_level_count(name, len(lows))
            found.append(Levels.of(start, places, weights, lows, labelled=True, ordered=name in orders))
        elif kind == "count":
            _check_counts(name, y[:, start])
            found.append(Levels.of_counts(start, y[:, start], weights))
        elif kind != "continuous" or (two_valued[start] and two_valued.sum() <= _MOST_BINARY):
            lows = np.unique(y[:, start])
            _check_level_count(name, len(lows))
            ordered = kind == "ordered" and len(lows) > 2
            found.append(Levels.of(start, y[:, start], weights, lows, labelled=False, ordered=ordered))
    if len(found) > limits.DISCRETE_RESPONSES:
        raise InputError(
            f"y has {len(found):,} discrete responses, past the limit of {limits.DISCRETE_RESPONSES}. Select fewer, or "
            "treat them as continuous."
        )
    return tuple(found)


def _kinds(outcome: str | Mapping[str, str], names: Sequence[str]) -> dict[str, str]:
    kinds = dict(outcome) if isinstance(outcome, Mapping) else dict.fromkeys(names, outcome)
    for name, kind in kinds.items():
        check_choice("outcome", kind, KINDS)
        if name not in names:
            raise InputError(f"outcome names {name!r}, which is no column of y. {suggest(str(name), names)}")
    return kinds


def _in_order(name: str, labels: Sequence[str], order: Sequence[Any]) -> Floats:
    """The numbers of the labels' indicators, from the lowest label to the highest."""
    places = [place for place in match_labels(tuple(map(plain_label, order)), labels) if place is not None]
    if sorted(places) != list(range(len(labels))):
        raise InputError(
            f"The order of {name!r} must name each of its classes once: {listing(labels)}. It names "
            f"{listing(list(map(label_text, order)))}."
        )
    return np.array(places, float)


def _check_level_count(name: str, count: int) -> None:
    if count > limits.CLASSES:
        raise InputError(
            f"The response {name!r} has {count:,} levels, past the limit of {limits.CLASSES}. Merge some, or treat it "
            "as a count or as continuous."
        )


def _check_counts(name: str, values: Floats) -> None:
    if (bad := (values < 0) | (values % 1 != 0) | (values > 2**52)).any():
        row = int(bad.argmax())
        raise InputError(
            f"Engression's counts are whole numbers from 0 up, and {name!r} is {values[row]:g} in row {row} (counting "
            "from 0). Mend it, or treat it as continuous."
        )
