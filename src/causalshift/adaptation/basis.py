"""The terms in which one environment's y may depart from the general model's prediction."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated

import numpy as np
from scipy.special import ndtr

from causalshift.adaptation.design import OWN_TERMS, LocalDesign
from causalshift.base.arrays import Floats, Integers
from causalshift.base.disclosure import FEWEST_ROWS, group_medians
from causalshift.base.saved import Inherited, Mark
from causalshift.calibration.forecast import Forecast
from causalshift.calibration.predictors import Predictors
from causalshift.data.dataset import to_environments
from causalshift.data.protocols import Outcome
from causalshift.models.trees.boosting import boost
from causalshift.models.trees.forest import Forest
from causalshift.models.trees.problem import TreeProblem, TreeSettings
from causalshift.outcomes.continuous import CONTINUOUS

_TREES = TreeSettings(0.15, leaves=12, least_rows=10, feature_fraction=0.6, random_thresholds=True, rounds=24)
_POWER = 2 / 3  # of the errors' scale, that departures follow; an environment's level does not follow it at all
_TREE_ROWS = 4_000
_MOST_NUMBERS, _MOST_LEVELS, _MOST_SCORES = 30, 60, 6
_KNOTS = np.linspace(0, 1, 6)  # ranks at which a curve may bend
STRAIGHT, CURVED, LEAVES = OWN_TERMS, OWN_TERMS + 1, OWN_TERMS + 2  # each own term is a group too


@dataclass(frozen=True)
class LocalBasis:
    """Lines and curves in the prediction and the main predictors, and the leaves of trees that mimic the model.

    Two rows that often share a leaf are alike in what matters to the model, so they are expected to err alike.
    """

    outcome: Outcome
    predictors: Annotated[Predictors, Inherited("predictors")]
    numbers: Annotated[Integers, "n < predictors.positions"]  # the predictors that have a line and a curve
    level_columns: Annotated[Integers, "c < predictors.positions"]  # the predictor of each category that has a term
    level_codes: Annotated[Integers, "c"]  # and its code
    forest: Annotated[Forest | None, "q=predictors.positions, s=1"]
    origin: Annotated[Floats, "s", Mark.FINITE]  # the raw scores' mean
    reach: Annotated[Floats, "s", Mark.FINITE]  # and their standard deviation
    # their slope turns about it: 0 where y is never negative, and otherwise the origin
    pivot: Annotated[Floats, "s", Mark.FINITE]
    typical_scale: Annotated[Floats, "k", Mark.FINITE]  # of the forecasts
    unit: Annotated[Floats, "s", Mark.FINITE]  # of the raw scores, in which errors have a size of about 1
    center: Annotated[Floats, "shared_terms", Mark.FINITE]  # of the shared terms
    factors: Annotated[Floats, "shared_terms", Mark.FINITE]  # by which they are multiplied
    power: float  # of the errors' scale, that departures follow
    knots: Annotated[Floats, "j", Mark.FINITE]  # evenly spaced ranks at which a curve may bend
    most_scores: int  # that have a line and a curve

    def is_sound(self) -> bool:
        """Whether its units are sizes."""
        return bool((self.reach > 0).all() and (self.unit > 0).all() and 0 <= self.power <= 1)

    @cached_property
    def groups(self) -> Integers:
        """For each own and each shared term, the number of the group with which it shares a prior variance."""
        ranked = min(len(self.origin), self.most_scores) + len(self.numbers)
        leaves = 0 if self.forest is None else len(self.forest.values)
        sizes = [ranked + len(self.level_codes), ranked * len(self.knots), leaves]
        return np.append(np.arange(OWN_TERMS), np.repeat([STRAIGHT, CURVED, LEAVES], sizes))

    @property
    def smooth_terms(self) -> int:
        """How many of the shared terms are lines and curves. They come first."""
        return int(np.isin(self.groups, (STRAIGHT, CURVED)).sum())

    def design(self, forecast: Forecast) -> LocalDesign:
        """Some rows in this basis."""
        amplitude, precision = np.ones((len(forecast), len(self.unit))), self.inverse_dispersion(forecast)
        if self.outcome.quadratic:
            amplitude = self.unit * (forecast.scale / self.typical_scale) ** self.power
            precision = amplitude**-2
        shared = self._raw_terms(forecast)
        shared -= self.center
        shared *= self.factors
        return LocalDesign(
            outcome=self.outcome,
            scores=self.outcome.link(forecast.mean),
            relative_scores=(self.outcome.link(forecast.rate) - self.pivot)
            / np.hypot(self.reach, self.origin - self.pivot),
            amplitude=amplitude,
            flatness=self.unit / amplitude,
            precision=precision,
            inverse_dispersion=self.inverse_dispersion(forecast),
            shared=shared,
        )

    def inverse_dispersion(self, forecast: Forecast) -> Floats:
        """The factors (n, s) that turn each row's deviance into a squared number of its standard deviations."""
        if self.outcome.quadratic:
            return (self.typical_scale / forecast.scale / self.unit) ** 2
        if self.outcome.categorical:
            return np.ones((len(forecast), len(self.unit)))
        return self.typical_scale**2 / self.outcome.dispersion(forecast.mean, forecast.scale)

    def _raw_terms(self, forecast: Forecast) -> Floats:
        values = self.predictors.values(forecast.X)
        own = (self.outcome.link(forecast.rate) - self.origin) / self.reach
        scores = np.hstack([own[:, : self.most_scores], self.predictors.normal_scores(values)[:, self.numbers]])
        ranks = ndtr(np.nan_to_num(scores))
        terms = np.zeros((len(forecast), len(self.groups) - OWN_TERMS))
        bumps = np.maximum(1 - np.abs(ranks[:, :, None] - self.knots) / self.knots[1], 0).reshape(len(ranks), -1)
        smooth = np.hstack([ranks * np.sqrt(12), 1.5 * (values[:, self.level_columns] == self.level_codes), bumps])
        terms[:, : smooth.shape[1]] = smooth
        if self.forest is not None:
            np.put_along_axis(terms, smooth.shape[1] + self.forest.leaves(values), 1, axis=1)
        return terms

    @property
    def shared_terms(self) -> int:
        """The number D of shared terms."""
        return len(self.groups) - OWN_TERMS


def learn_basis(outcome: Outcome, predictors: Predictors, forecast: Forecast, y: Floats) -> LocalBasis:
    """The basis for these held-out forecasts. Of y, only the sign and the errors' size are used."""
    scores = outcome.link(forecast.rate)
    origin, reach = scores.mean(axis=0), _positive(scores.std(axis=0))
    typical_scale, unit = group_medians(forecast.scale), np.ones(scores.shape[1])
    pivot = origin
    if outcome.quadratic:
        pivot = np.where(y.min(axis=0) >= 0, 0, origin)
        unit = _positive(
            np.sqrt(np.mean((y - forecast.mean) ** 2 * (typical_scale / forecast.scale) ** (2 * _POWER), axis=0))
        )
    elif outcome.counted:  # the typical count is taken to be a Poisson one
        typical_scale = np.sqrt(group_medians(outcome.dispersion(forecast.mean, forecast.scale)))
    elif not outcome.categorical:  # scaled deviances average 1
        deviances = outcome.loss(y, forecast.mean)[:, None] / outcome.dispersion(forecast.mean, forecast.scale)
        typical_scale = _positive(deviances.mean(axis=0)) ** -0.5

    rows = np.random.default_rng(0).permutation(len(y))[:_TREE_ROWS]
    few = forecast.subset(rows)
    values = predictors.values(few.X)
    forest = _surrogate_trees(predictors, values, ndtr((scores[rows] - origin) / reach))
    importance = np.zeros(values.shape[1]) if forest is None else forest.importances()
    by_importance = np.argsort(-importance, kind="stable")
    numbers = by_importance[predictors.levels[by_importance] == 0][:_MOST_NUMBERS]
    columns, codes = _common_levels(values, by_importance[predictors.levels[by_importance] > 0], importance)
    basis = LocalBasis(
        outcome=outcome,
        predictors=predictors,
        numbers=numbers,
        level_columns=columns,
        level_codes=codes,
        forest=forest,
        origin=origin,
        reach=reach,
        pivot=pivot,
        typical_scale=typical_scale,
        unit=unit,
        center=np.empty(0),  # these two are measured on the terms themselves
        factors=np.empty(0),
        power=_POWER,
        knots=_KNOTS,
        most_scores=_MOST_SCORES,
    )

    # A predictor that the model leans on is likelier to act differently somewhere, but no predictor is ruled out.
    weights = importance**0.25 + 0.02
    ranked = np.append(np.ones(min(len(origin), _MOST_SCORES)), weights[numbers])
    factors = np.ones(len(basis.groups) - OWN_TERMS)
    factors[: basis.smooth_terms] = np.concatenate([ranked, weights[columns], np.repeat(ranked, len(_KNOTS))])
    terms, groups = basis._raw_terms(few), basis.groups[OWN_TERMS:]
    factors /= _positive(np.sqrt(np.bincount(groups, terms.var(axis=0) * factors**2)))[groups]
    return replace(basis, center=terms.mean(axis=0), factors=factors)


def _surrogate_trees(predictors: Predictors, values: Floats, ranks: Floats) -> Forest | None:
    """Small trees that predict, from the `values` (n, p), the `ranks` (n, s) of the model's first few scores."""
    if not values.shape[1]:
        return None
    design, environments = predictors.design(values), to_environments(None, len(values))
    targets = ranks.T[:_MOST_SCORES]
    settings = replace(_TREES, rounds=_TREES.rounds // len(targets))
    forests = [boost(TreeProblem(design, each[:, None], CONTINUOUS, environments), 1, settings) for each in targets]
    forest = Forest.weighted_sum(forests, np.ones(len(forests)))
    return forest if len(forest.features) else None


def _common_levels(values: Floats, categorical: Integers, importance: Floats) -> tuple[Integers, Integers]:
    """The predictor and the code of each category that gets a term: common ones, of important predictors."""
    found = []
    for column in categorical:
        codes, counts = np.unique(values[~np.isnan(values[:, column]), column], return_counts=True)
        for code, count in zip(codes, counts, strict=True):
            if count >= FEWEST_ROWS:
                found.append((count * (importance[column] + 0.001), column, code))
    chosen = np.array([each[1:] for each in sorted(found, reverse=True)[:_MOST_LEVELS]], np.int64).reshape(-1, 2)
    return chosen[:, 0].copy(), chosen[:, 1].copy()


def _positive(sizes: Floats) -> Floats:
    return np.where(sizes > 0, sizes, 1.0)
