"""Metrics and their standard errors in each environment, from rows that come a batch at a time."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from causalshift.base.arrays import EPSILON, Floats, Integers, rows_by_code, totals
from causalshift.base.labels import Label, Labelled
from causalshift.data.protocols import Outcome
from causalshift.data.schema import Schema
from causalshift.outcomes.classes import event_of
from causalshift.outcomes.horizon import Horizon
from causalshift.outcomes.metrics import LEAST_EVENT_ERROR, METRICS, HasJointMetrics, Metric, metric_of

ERROR_SUFFIX = "_se"


class MetricTable:
    """Most metrics are a ratio Σwa / Σwb over rows, and for a mean b is 1. Only their sums are kept.

    The AUC and its like are not, so for an outcome that has such metrics the rows are kept until the end. The standard
    errors take rows as independent and the weights w as sampling weights, whose scale does not matter.
    """

    def __init__(self, outcome: Outcome | Horizon, responses: Schema) -> None:
        self._outcome, self._classes = outcome, responses.classes
        self._event_first = len(responses.classes) == 2 and event_of(responses) == 0
        self._sums: pd.DataFrame | None = None  # environments × (metric, sum)
        self._rows: list[tuple[Floats, Floats, Floats, Labelled]] = []

    def add(
        self, y: Floats, mean: Floats, environments: Labelled, weights: Floats | None, scores: Mapping[str, Floats]
    ) -> None:
        """Take in y and its predicted mean, both (n, k), and any further `scores` (n,) of the rows to average."""
        weights = np.ones(len(y)) if weights is None else weights
        if self._event_first:
            y, mean = y[:, ::-1], mean[:, ::-1]
        if isinstance(self._outcome, HasJointMetrics):
            self._rows.append((y, mean, weights, environments))
        columns = {("n", "rows"): environments.counts.astype(float)}
        for name, values in {**self._outcome.row_metrics(y, mean, self._classes), **scores}.items():
            a, b = values if isinstance(values, tuple) else (values.reshape(len(y)), np.ones(len(y)))
            columns |= {(name, key): each for key, each in _sums(a, b, weights, environments.codes).items()}
        sums = pd.DataFrame(columns, pd.Index(environments.labels, name="environment"))
        if self._sums is not None:
            labels = self._sums.index.union(sums.index)
            sums = self._sums.reindex(labels, fill_value=0) + sums.reindex(labels, fill_value=0)
        self._sums = sums

    def table(self) -> pd.DataFrame:
        """One row for each environment: `n`, each metric, and then each metric's standard error."""
        assert self._sums is not None
        sums = self._sums
        names = [name for name in sums.columns.unique(0).drop("n") if not sums[name]["undefined"].any()]
        found = {name: _ratio(sums[name], metric_of(name)) for name in names} | self._joint(sums.index)
        names = sorted(found, key=lambda name: list(METRICS).index(name.partition("[")[0]))
        values = {name: found[name][0] for name in names}
        errors = {name + ERROR_SUFFIX: found[name][1] for name in names}
        return pd.DataFrame({"n": sums["n", "rows"].astype(int), **values, **errors}, sums.index)

    def _joint(self, labels: "pd.Index[Label]") -> dict[str, tuple[Floats, Floats]]:
        if not isinstance(self._outcome, HasJointMetrics):
            return {}
        *arrays, batches = zip(*self._rows, strict=True)
        y, mean, weights = map(np.concatenate, arrays)
        codes = np.concatenate([labels.get_indexer(list(each.labels))[each.codes] for each in batches])
        found = [self._outcome.joint_metrics(y[rows], mean[rows], weights[rows]) for rows in rows_by_code(codes)]
        return {name: tuple(np.transpose([each[name] for each in found])) for name in found[0]}


def metric_columns(table: pd.DataFrame) -> list[str]:
    """The columns of such a table that hold metrics."""
    return [name for name in table.columns if name.partition("[")[0] in METRICS and not name.endswith(ERROR_SUFFIX)]


def _sums(a: Floats, b: Floats, w: Floats, codes: Integers) -> dict[str, Floats]:
    wa, wb = w * a, w * b
    terms = {"w": w, "ww": w * w, "a": wa, "b": wb, "aa": wa * wa, "ab": wa * wb, "bb": wb * wb}
    terms |= {"undefined": np.isnan(b).astype(float), "fractions": w * (a != np.round(a))}
    return {key: totals(codes, values) for key, values in terms.items()}


def _ratio(sums: pd.DataFrame, metric: Metric) -> tuple[Floats, Floats]:
    """The ratio and its standard error by linearisation (Cochran 1977), which for a plain mean is the usual one."""
    ratio = sums["a"] / sums["b"]
    squares = (sums["aa"] - 2 * ratio * sums["ab"] + ratio**2 * sums["bb"]).clip(lower=EPSILON * sums["aa"])
    rows = sums["w"] ** 2 / sums["ww"]  # effective ones
    error = np.sqrt(squares * rows / (rows - 1).where(rows > 1 + 1e-9))
    if metric.ideal == 1:
        # Whole numbers then count events. Rows that have none, or only events, do not show that the rate is certain.
        event_weight = np.fmin(sums["w"] / rows, sums["aa"] / sums["a"].abs())
        error = np.maximum(error, LEAST_EVENT_ERROR * event_weight * (sums["fractions"] == 0))
    return ratio.to_numpy(), (error / sums["b"].abs()).to_numpy()
