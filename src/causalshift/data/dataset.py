"""The arguments of `fit`, checked against each other."""

from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import pandas as pd

from causalshift.base import limits
from causalshift.base.arrays import Floats, Integers, totals
from causalshift.base.errors import InputError
from causalshift.base.labels import ALL_ROWS, Label, Labelled, encode_labels
from causalshift.base.threads import blocks
from causalshift.data.baseline_hazard import BaselineHazard
from causalshift.data.follow_up import to_follow_up
from causalshift.data.inputs import to_matrix
from causalshift.data.matrix import Matrix
from causalshift.data.schema import Columns, Schema
from causalshift.data.time_order import time_order

_SMALLEST = 1e-150


@dataclass(frozen=True)
class Dataset:
    """Rows with positive weight, each input under the name of its role.

    Whoever first reads the numbers checks that they are finite.
    """

    X: Matrix
    y: Matrix
    environments: Labelled
    weights: Floats | None
    columns: Columns
    anchors: Matrix | None = None
    instruments: Matrix | None = None
    covariates: Matrix | None = None
    clusters: Labelled | None = None  # groups of rows whose errors may be correlated
    exposure: Floats | None = None  # (n,) multiplies the mean of a count
    time_order: tuple[Label, ...] | None = None  # the labels from the earliest on, if the environments are in time
    times: Floats | None = None  # (n,) to the event or to censoring, where y is the event

    def __len__(self) -> int:
        return self.X.length

    @property
    def beyond_X(self) -> Matrix:
        """y, the anchors, the instruments and the covariates side by side."""
        present = [matrix for matrix in (self.anchors, self.instruments, self.covariates) if matrix is not None]
        return self.y.beside(*present)

    @property
    def joint(self) -> Matrix:
        """All roles side by side, in the order of `columns`."""
        return self.X.beside(self.beyond_X)

    def masses(self) -> Floats:
        """The total sample weight of each environment."""
        return totals(self.environments.codes, self.weights)

    def subset(self, rows: Integers) -> "Dataset":
        """Some rows, given by position. No values are copied."""
        return replace(
            self,
            X=self.X.subset(rows),
            y=self.y.subset(rows),
            environments=self.environments.subset(rows),
            weights=None if self.weights is None else self.weights[rows],
            anchors=self.anchors and self.anchors.subset(rows),
            instruments=self.instruments and self.instruments.subset(rows),
            covariates=self.covariates and self.covariates.subset(rows),
            clusters=self.clusters and self.clusters.subset(rows),
            exposure=None if self.exposure is None else self.exposure[rows],
            times=None if self.times is None else self.times[rows],
        )

    def on_baseline(self, baseline: BaselineHazard | None) -> "Dataset":
        """The rows of a time to event as counts, with the exposures that a fitted `baseline` gives; else unchanged."""
        if baseline is None or self.times is None:
            return self
        events, exposure = baseline.as_counts(self.X, self.times, self.y.take()[:, 0])
        columns = replace(self.columns, baseline=baseline)
        return replace(self.with_response(events[:, None]), exposure=exposure, columns=columns)

    def with_response(self, values: Floats) -> "Dataset":
        """The same rows with other values (n, k) for y."""
        return replace(self, y=self.y.like(values))

    def check_finite(self, *, gaps: bool = False) -> None:
        """Raise at the first NaN or infinity, naming its column and row. With `gaps`, X may hold NaN."""
        names, p = self.columns.term_names, self.X.width
        self.X.check_finite(names[:p], gaps=gaps)
        self.beyond_X.check_finite(names[p:])

    def expected(self, means: Floats) -> Floats:
        """The mean of y (n, k) in these rows, from a model's `predict_mean`, which is for an exposure of 1."""
        return means if self.exposure is None else means * self.exposure[:, None]

    def refuse_numbers(self) -> InputError:
        """Explain a sum over the rows that came out as NaN or infinity."""
        self.check_finite()
        return InputError("The values are too large to square (past about 1e150). Use larger units.")


class ResponseEncoder(Protocol):
    """The part of an outcome that `prepare` needs."""

    @property
    def censored(self) -> bool:
        """Whether y is the event that ends a time at risk, so that it is counted on a baseline hazard."""

    def encode(self, y: Any, known: Schema | None = None) -> tuple[Matrix, Schema]:
        """The user's y as numbers (n, k), and its columns. With `known`, they are matched to a fitted model's."""


def prepare(
    X: Any,
    y: Any,
    *,
    outcome: ResponseEncoder,
    environment: Any = None,
    sample_weight: Any = None,
    exposure: Any = None,
    event: Any = None,
    cluster: Any = None,
    known: Columns | None = None,
    gaps: bool = False,
    any_kind: bool = False,
    ordered: bool | str = "auto",
    **roles: Any,
) -> Dataset:
    """Check and wrap the user's inputs, leaving out rows of weight 0.

    `roles` holds any of `anchors`, `instruments` and `covariates`; None stands for a role that is absent.
    With `known`, all columns are matched to a fitted model's. With `gaps`, X may have missing or unknown categories.
    With `any_kind`, X may be something that only the model can read.
    For a censored outcome, y and `event` are as `to_follow_up` takes them.
    `ordered` says whether the environments are in time; see `time_order`.
    """
    if y is None:
        raise InputError("This method requires y to be passed, but the target y is None.")
    single = {"environment": environment, "sample_weight": sample_weight, "exposure": exposure, "event": event}
    check_indexes(X=X, y=y, **single, cluster=cluster, **roles)
    follow_up = to_follow_up(y, event).check_complete() if outcome.censored else None
    if follow_up is not None:
        y = pd.Series(follow_up.events, name=follow_up.names[1]) if follow_up.names and not known else follow_up.events
    features, feature_schema = to_matrix(X, "X", known.features if known else None, gaps=gaps, any_kind=any_kind)
    responses, response_schema = outcome.encode(y, known.responses if known else None)
    check_length("y", responses.length, features.length)

    matrices: dict[str, Matrix] = {}
    schemas: dict[str, Any] = {}
    for role, values in roles.items():
        if values is not None:
            matrices[role], schemas[role] = to_matrix(values, role, getattr(known, role) if known else None)
            check_length(role, matrices[role].length, features.length)

    environments = to_environments(environment, features.length)
    weights = to_weights(sample_weight, features.length)
    columns = Columns(feature_schema, response_schema, **schemas, flat=is_flat(y), environment=_name_of(environment))
    exposures = to_exposure(exposure, features.length)
    if exposures is not None:
        columns = replace(columns, exposure=_name_of(exposure) or "")
    if follow_up is not None:
        columns = replace(columns, time=follow_up.names[0] if follow_up.names else "")
    clusters = None if cluster is None else encode_labels(cluster, "cluster")
    if clusters is not None:
        check_length("cluster", len(clusters.codes), features.length)
    if known is None:
        _check_not_tiny(features, feature_schema)
        _check_not_tiny(responses, response_schema)
    order = time_order(environments.labels, ordered, environments.declared)
    data = Dataset(
        features,
        responses,
        environments,
        weights,
        columns,
        clusters=clusters,
        exposure=exposures,
        time_order=order,
        times=None if follow_up is None else follow_up.times,
        **matrices,
    )
    return data if weights is None or weights.all() else data.subset(np.flatnonzero(weights))


def _check_not_tiny(matrix: Matrix, schema: Schema) -> None:
    """Refuse a column whose squares all vanish, as it would pass for a constant. The first rows clear most columns."""
    first = np.abs(matrix.take(slice(0, 16))).max(axis=0)
    if not ((first > 0) & (first < _SMALLEST)).any():
        return
    largest = np.zeros(matrix.width)
    for rows in blocks(0, matrix.length, matrix.block_rows):
        largest = np.fmax(largest, np.fmax.reduce(np.abs(matrix.take(rows))))
    if (tiny := (largest > 0) & (largest < _SMALLEST)).any():
        raise InputError(
            f"The values of column {schema.term_names[tiny.argmax()]!r} are too small to square (below {_SMALLEST:g}). "
            "Use smaller units, or their logarithm."
        )


def covariate_rows(columns: Columns, X: Any, covariates: Any, rows: int) -> Matrix:
    """The checked covariates that are given with the `rows` of X, to a model with these `columns`."""
    if not columns.covariates.width:
        raise InputError("This model was fitted without covariates. Leave them out, or fit again with them.")
    check_indexes(X=X, covariates=covariates)
    given, schema = to_matrix(covariates, "covariates", columns.covariates)
    check_length("covariates", given.length, rows)
    given.check_finite(schema.term_names)
    return given


def is_flat(y: Any) -> bool:
    """Whether y is one value for each row, and not a table."""
    shape = getattr(y, "shape", None)  # lists and Arrow columns have none
    return len(np.asarray(y).shape if shape is None else shape) == 1


def _name_of(column: Any) -> str | None:
    name = getattr(column, "name", None)  # a series of any frame library
    return name if isinstance(name, str) and name else None


def to_environments(environment: Any, rows: int) -> Labelled:
    """The environment of each row; with None, all rows are in one."""
    if environment is None:
        return Labelled((ALL_ROWS,), np.zeros(rows, np.uint8), np.array([rows]))
    environments = encode_labels(environment, "environment")
    check_length("environment", len(environments.codes), rows)
    check_environment_limit(len(environments.labels))
    return environments


def check_environment_limit(count: int) -> None:
    """Refuse more environments than the stated limit."""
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
    """Checked sample weights (n,), or None where there are none."""
    if sample_weight is None:
        return None
    if np.ma.is_masked(sample_weight):
        raise InputError("Some sample weights are masked. Fill them in; a weight of 0 leaves a row out.")
    weights = np.asarray(sample_weight, dtype=float)
    if weights.ndim != 1:
        raise InputError(f"sample_weight must hold one number for each row, but has shape {weights.shape}.")
    check_length("sample_weight", len(weights), rows)
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise InputError("The sample weights must be finite, not negative and not all zero.")
    return weights


def to_exposure(exposure: Any, rows: int) -> Floats | None:
    """Checked exposures (n,), or None where there are none."""
    if exposure is None:
        return None
    values = np.asarray(exposure, dtype=float)
    values = np.full(rows, values) if values.ndim == 0 else values.ravel()
    check_length("exposure", len(values), rows)
    if not (usable := np.isfinite(values) & (values > 0)).all():
        row = int(usable.argmin())
        raise InputError(
            f"The exposure must be positive and finite, and is {values[row]:g} in row {row} (counting from 0). "
            "Drop such rows."
        )
    return values


def check_exposure_given(columns: Columns, exposure: Any) -> None:
    """Refuse labelled rows that lack the exposure which a model with these columns was fitted with."""
    if exposure is None and columns.exposure is not None:
        raise InputError("The model was fitted with an exposure, so labelled rows need theirs. Pass exposure=.")


def check_length(role: str, length: int, rows: int) -> None:
    """Refuse an input that has another number of rows than X."""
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
