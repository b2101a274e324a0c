"""Which predictors a model relies on, beside the verdicts of `StableSelector` on them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from causalshift.base.arrays import Floats, shares_by_code
from causalshift.blend.training import response_units
from causalshift.data.altered import altered
from causalshift.data.dataset import Dataset
from causalshift.data.matrix import Matrix
from causalshift.data.predictor_columns import most_related, predictor_values
from causalshift.data.protocols import Model, Outcome
from causalshift.data.sampling import even_sample
from causalshift.stability import verdicts
from causalshift.stability.sample import Sample, draw_sample
from causalshift.stability.search import SIGNIFICANCE

EFFECT_COLUMNS = ["importance", *verdicts.EVIDENCE_COLUMNS, "median slope", "finding"]
_FINDINGS = {
    verdicts.FOLLOWED: "holds",
    verdicts.NEVER_SHIFTED: "holds",
    verdicts.NOT_FOLLOWED: "vanishes in some",
    verdicts.VANISHES: "vanishes in some",
    verdicts.REVERSES: "reverses in some",
}
_MOST_ROWS, _LEAST_ROWS, _MOST_CELLS = 2_000, 200, 2_000_000


@dataclass(frozen=True)
class Effects:
    """A fitted model and samples of its rows. Nothing is predicted or searched until a result is asked for."""

    model: Model
    outcome: Outcome
    rows: Dataset  # on which importance is measured
    sample: Sample | None  # on which stability is

    @classmethod
    def of(cls, model: Model, outcome: Outcome, data: Dataset) -> "Effects":
        """Draw the rows, and the same sample as `StableSelector` does."""
        wanted = min(_MOST_ROWS, max(_MOST_CELLS // data.X.width, _LEAST_ROWS))
        rng = np.random.default_rng(0)
        rows = np.sort(rng.permutation(even_sample(data.environments, wanted, rng))[:wanted])
        sample = draw_sample(data, outcome, verdicts.MOST_ROWS, verdicts.MOST_PREDICTORS)
        return cls(model, outcome, data.subset(rows), sample)

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row for each predictor, the most important first; see `Comparison.effects`."""
        table = self._importance().to_frame("importance").join(self._verdicts.table)
        table["median slope"] = self._verdicts.slopes.median(axis=1)
        table["finding"] = [_FINDINGS.get(reason, "cannot tell") for reason in table["reason"]]
        return table

    @property
    def slopes(self) -> pd.DataFrame:
        """Predictors × environments; NaN where an environment cannot tell."""
        return self._verdicts.slopes.loc[self.table.index]

    @cached_property
    def _verdicts(self) -> verdicts.Verdicts:
        return verdicts.judge(self.sample, self.rows.columns.features.names, SIGNIFICANCE)

    def _importance(self) -> pd.Series:
        """Each predictor's share of how far the raw scores move when it is set to its typical value."""
        X, features = self.rows.X, self.rows.columns.features
        scores = self._scores(X)
        curvature = np.maximum(self.outcome.derivatives(self.rows.y.take(), scores)[1], 1e-12)
        weights = shares_by_code(self.rows.environments.codes, self.rows.weights)[:, None] * curvature
        related = most_related(X.take(), scores, features, verdicts.MOST_PREDICTORS)
        unstable = np.flatnonzero(self._verdicts.table["verdict"] == verdicts.UNSTABLE)
        sizes = {}
        for j in np.union1d(related, unstable):
            typical = _typical(predictor_values(X, np.array([j]))[:, 0], is_category=bool(features.levels[j]))
            moves = scores - self._scores(altered(X, features, j, np.full(X.length, typical)))
            moves -= np.average(moves, axis=0, weights=weights)
            sizes[features.names[j]] = np.sqrt((weights * moves**2).sum())
        ranked = pd.Series(sizes).sort_values(ascending=False, kind="stable").rename_axis("predictor")
        return ranked / (ranked.sum() or 1)

    def _scores(self, X: Matrix) -> Floats:
        units = response_units(self.rows.y.take(), self.outcome)
        return self.outcome.link(self.model.predict_mean(X) / units)


def _typical(values: Floats, *, is_category: bool) -> float:
    """The commonest of a category's codes, or a number's middle value."""
    present = np.sort(values[~np.isnan(values)])
    if not len(present):
        return np.nan
    return float(np.bincount(present.astype(int)).argmax() if is_category else present[len(present) // 2])
