"""Effects that grow or fade over the follow-up, as in Grambsch and Therneau's (1994) test of proportional hazards."""

from dataclasses import replace

import numpy as np

from causalshift.base.arrays import Floats
from causalshift.base.disclosure import group_quantiles
from causalshift.data.baseline_hazard import TimeCourse
from causalshift.data.column_statistics import column_statistics
from causalshift.data.dataset import Dataset
from causalshift.data.gaps import fill_gaps
from causalshift.data.matrix import Matrix
from causalshift.data.sampling import even_sample
from causalshift.data.schema import Columns, Schema
from causalshift.models.cox.fitting import CoxFit, fit_cox
from causalshift.models.glm.tuning import FoldSolvers
from causalshift.outcomes.counts import COUNTS
from causalshift.validation.cross_fit import tuning_folds

_INTERVALS = 5  # with equally many events
_MOST_ROWS, _MOST_COLUMNS = 20_000, 50
_FEWEST_EVENTS = 50
_SCORE_WEIGHT = 3  # against a single column: most often all effects fade together, as the frailest rows leave first


def as_counts_over_time(data: Dataset) -> Dataset:
    """The rows as counts, on the baseline of a Cox model whose effects may change with time."""
    cox = fit_cox(data)
    return data.on_baseline(replace(cox.baseline, course=_fit_course(cox)))


def _fit_course(cox: CoxFit) -> TimeCourse | None:
    """Ridge Poisson regression on each row's intervals, with the ridge that is best in held-out environments."""
    data = cox.counts.subset(even_sample(cox.counts.environments, _MOST_ROWS, np.random.default_rng(0)))
    assert data.times is not None
    events, baseline = data.y.take()[:, 0], cox.baseline
    if events.sum() < _FEWEST_EVENTS:
        return None
    cuts = np.unique(group_quantiles(data.times[events == 1], np.arange(1, _INTERVALS) / _INTERVALS))
    cuts = cuts[cuts < data.times[events == 1].max()]
    if not len(cuts):
        return None
    X, trend = fill_gaps(data.X, cox.line.fill), np.linspace(-1, 1, len(cuts) + 1)
    directions = _directions(X, cox.line.coef[:, 0])
    terms = X.times(directions)

    expected = baseline.by_interval(data.times, cuts) * np.exp(cox.line.scores(X))
    centers = expected.T @ terms / np.maximum(expected.sum(axis=0), np.finfo(float).tiny)[:, None]  # of each risk set
    rows, intervals = np.nonzero(expected > 0)
    design = trend[intervals, None] * (terms[rows] - centers[intervals])
    ended = events[rows] * (np.searchsorted(cuts, data.times[rows]) == intervals)
    split = replace(
        data.subset(rows),
        X=Matrix((design,), len(rows)),
        y=Matrix((ended[:, None],), len(rows)),
        columns=Columns(Schema.numbered("x", design.shape[1]), data.columns.responses, exposure=""),
        exposure=expected[rows, intervals],
    )
    lines = FoldSolvers(split, COUNTS, tuning_folds(split), rescale=False).best_ridge(1).lines
    coef = np.mean([line.coef[:, 0] for line in lines], axis=0)
    limits = group_quantiles(terms @ coef, [0, 1])
    return TimeCourse(cuts, trend, centers @ coef, directions @ coef, cox.line.fill, limits)


def _directions(X: Matrix, coef: Floats) -> Floats:
    """What turns X into the terms (p, 1 + q) whose effects may change: the score, and the main columns standardised."""
    statistics = column_statistics(X)
    main = np.argsort(-np.abs(coef) * statistics.deviation, kind="stable")[:_MOST_COLUMNS]
    directions = np.zeros((X.width, 1 + len(main)))
    directions[:, 0] = _SCORE_WEIGHT * coef / (X.times(coef[:, None]).std() or 1)
    directions[main, 1 + np.arange(len(main))] = (statistics.factors() * (coef != 0))[main]
    return directions
