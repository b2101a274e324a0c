"""The search for the predictors whose link to y the environments disturb."""

import numpy as np

from causalshift.base.arrays import Floats, Integers
from causalshift.base.threads import serial_blas
from causalshift.data.dataset import Dataset
from causalshift.data.protocols import Outcome
from causalshift.stability.invariance import K, departures, excess, try_predictor
from causalshift.stability.regression import Subset, SubsetRegression
from causalshift.stability.sample import draw_sample


def unstable_predictors(data: Dataset, outcome: Outcome) -> Integers:
    """The positions, among the predictors, of those that are clearly unstable."""
    sample = draw_sample(data, outcome, 5000, 20)
    if sample is None:
        return np.empty(0, int)
    with serial_blas:
        regression = SubsetRegression(sample)
        kept = frozenset(range(len(sample.positions))) - (out := _prune(regression, _start(regression)))
        trials = {j: try_predictor(regression, kept, j) for j in sorted(out)}
        return sample.positions[[j for j, t in trials.items() if t.p < 0.01 and t.mat > 3]]


def _start(regression):
    everything = frozenset(range(len(regression.sample.positions)))
    return min(_descend(regression, frozenset()), _descend(regression, everything), key=lambda pair: pair[0])[1]


def _prune(regression, kept):
    everything = frozenset(range(len(regression.sample.positions)))
    seen=set()
    T=lambda j: try_predictor(regression, kept-{j}, j)
    while kept not in seen:
        seen.add(kept)
        back = [j for j in sorted(everything - kept) if T(j).p > K["level"]]
        if back:
            kept = kept | ({back[_criterion(regression,[kept|{j} for j in back]).argmin()]} if K.get("one",1) else set(back))
            continue
        p = {j:T(j).p for j in kept}
        if p and min(p.values()) <= K["level"]:
            kept = kept - {min(p,key=p.get)}
    out=everything-kept
    if "fin" in K:
        out={j for j in out if (t:=T(j)).p<K["fin"][0] and t.mat>K["fin"][1]}
    return out


def _criterion(regression: SubsetRegression, subsets: list[Subset]) -> Floats:
    sample = regression.sample
    fitted = regression.indexes(subsets)
    residuals = np.tile(sample.target, len(subsets)) - fitted
    risk = sample.weights @ sample.within(residuals) ** 2
    value = np.log(risk + 1e-12) + K["s"] * excess(sample, departures(sample, residuals, fitted)).sum(axis=0)
    return value.reshape(len(subsets), -1).mean(axis=1)


def _descend(regression: SubsetRegression, subset: Subset) -> tuple[float, Subset]:
    best = _criterion(regression, [subset])[0]
    while True:
        neighbours = [subset ^ {j} for j in range(len(regression.sample.positions))]
        values = _criterion(regression, neighbours)
        if values.min() >= best - 1e-6:
            return best, subset
        best, subset = values.min(), neighbours[values.argmin()]
