"""The arguments of `fit`, checked against each other."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from causalshift.data import limits
from causalshift.data.arrays import Floats, Integers, totals
from causalshift.data.errors import InputError
from causalshift.data.inputs import to_matrix
from causalshift.data.labels import Labelled, encode_labels
from causalshift.data.matrix import Matrix
from causalshift.data.schema import Columns, Schema

ALL_ROWS = "all"  # the one label of data that came without environments


@dataclass(frozen=True)
class Dataset:
    """Rows with positive weight. Whoever first reads the numbers checks that they are finite."""

    X: Matrix
    y: Matrix
    environments: Labelled
    weights: Floats | None
    columns: Columns
    anchors: Matrix | None = None

    def __len__(self) -> int:
        return self.X.length

    @property
    def joint(self) -> Matrix:
        """(X, y, anchors) side by side."""
        return self.X.beside(self.y, *([self.anchors] if self.anchors else []))

    def masses(self) -> Floats:
        """Total sample weight of each environment."""
        return totals(self.environments.codes, self.weights)

    def subset(self, rows: Integers) -> "Dataset":
        return replace(
            self,
            X=self.X.subset(rows),
            y=self.y.subset(rows),
            environments=self.environments.subset(rows),
            weights=None if self.weights is None else self.weights[rows],
            anchors=self.anchors and self.anchors.subset(rows),
        )

    def check_finite(self) -> None:
        self.joint.check_finite([name for schema in self.columns.schemas for name in schema.term_names])

    def refuse_numbers(self) -> InputError:
        """Explain a sum over the rows that came out as NaN or infinity."""
        self.check_finite()
        return InputError("The values are too large to square (past about 1e150). Use larger units.")


def prepare(
    X: Any,
    y: Any,
    environment: Any = None,
    sample_weight: Any = None,
    anchors: Any = None,
    known: Columns | None = None,
) -> Dataset:
    """Check and wrap the user's inputs. With `known`, their columns are matched to a fitted model's."""
    if y is None:
        raise InputError("This method requires y to be passed, but the target y is None.")
    check_indexes(X=X, y=y, environment=environment, sample_weight=sample_weight, anchors=anchors)
    features, feature_schema = to_matrix(X, "X", known.features if known else None)
    responses, response_schema = to_responses(y, known)
    anchor_matrix, anchor_schema = (
        (None, Schema()) if anchors is None else to_matrix(anchors, "anchors", known.anchors if known else None)
    )
    environments = to_environments(environment, features.length)
    weights = to_weights(sample_weight, features.length)
    check_length("y", responses.length, features.length)
    if anchor_matrix:
        check_length("anchors", anchor_matrix.length, features.length)
    name = getattr(environment, "name", None)
    columns = Columns(
        feature_schema,
        response_schema,
        anchor_schema,
        flat=len(y.shape if hasattr(y, "shape") else np.asarray(y).shape) == 1,
        environment=name if isinstance(name, str) and name else None,
    )
    data = Dataset(features, responses, environments, weights, columns, anchor_matrix)
    return data if weights is None or weights.all() else data.subset(np.flatnonzero(weights))


def to_responses(y: Any, known: Columns | None) -> tuple[Matrix, Schema]:
    """A single response may go by any name; several are matched by name."""
    if known is None:
        return to_matrix(y, "y")
    return to_matrix(y, "y", replace(known.responses, named=known.responses.named and known.responses.width > 1))


def to_environments(environment: Any, rows: int) -> Labelled:
    if environment is None:
        return Labelled((ALL_ROWS,), np.zeros(rows, np.uint8), np.array([rows]))
    environments = encode_labels(environment, "environment")
    check_length("environment", len(environments.codes), rows)
    check_environment_limit(len(environments.labels))
    return environments


def check_environment_limit(count: int) -> None:
    if count > limits.ENVIRONMENTS:
        raise InputError(
            f"There are {count:,} environments, past the limit of {limits.ENVIRONMENTS:,}. "
            "Group them, or pass a continuous variable to anchor regression as anchors."
        )


def check_environments(rows: Integers) -> None:
    """Refuse data, given as rows per environment, from which nothing can be learnt about shifts."""
    if len(rows) < 2:
        raise InputError(
            "This method learns from how environments differ, but all "
            f"{int(rows.sum()):,} samples are in one environment. Give an environment with at least two "
            "labels. (In scikit-learn, groups= does not reach the estimator: pass environment= too.)"
        )
    if rows.max() == 1:
        raise InputError(
            "Every row has an environment of its own, so the labels look like an identifier or a "
            "measurement. Pass the column that groups the rows."
        )


def to_weights(sample_weight: Any, rows: int) -> Floats | None:
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight, dtype=float)
    if weights.ndim != 1:
        raise InputError(f"sample_weight must hold one number for each row, but has shape {weights.shape}.")
    check_length("sample_weight", len(weights), rows)
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise InputError("The sample weights must be finite, not negative and not all zero.")
    return weights


def check_length(role: str, length: int, rows: int) -> None:
    if length != rows:
        raise InputError(f"{role} has {length:,} rows but X has {rows:,}. They must describe the same rows.")


def check_indexes(**inputs: Any) -> None:
    """Rows are matched by position, which is a silent mistake if pandas indexes say otherwise."""
    indexed = [(k, v.index) for k, v in inputs.items() if isinstance(v, pd.Series | pd.DataFrame)]
    for role, index in indexed[1:]:
        check_length(role, len(index), len(indexed[0][1]))
        if not index.equals(indexed[0][1]):
            raise InputError(
                f"The pandas indexes of {indexed[0][0]} and {role} disagree, so their rows may not match. "
                f"Align them with {role}.loc[{indexed[0][0]}.index], or pass {role}.to_numpy() to match "
                "by position."
            )
