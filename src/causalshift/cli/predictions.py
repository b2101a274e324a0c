"""The columns that `predict` writes for each kind of outcome."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from causalshift.base.arrays import Integers
from causalshift.base.errors import InputError
from causalshift.calibration.model import CalibratedModel
from causalshift.data.matrix import Matrix
from causalshift.data.protocols import Model
from causalshift.models.neural.div import DIV
from causalshift.outcomes.distributions.model import Probabilistic
from causalshift.outcomes.horizon import Horizon
from causalshift.outcomes.survival_model import baseline_of, check_horizons

_NOT_CALIBRATED = "it was not calibrated, which takes 3 environments besides the reference. Fit with more"


class RowsForModel(NamedTuple):
    """Rows that one model predicts."""

    model: Model
    X: Matrix
    others: dict[str, Any]  # such as the exposure
    rows: Integers  # their places in the output


@dataclass(frozen=True)
class NumberColumns:
    """The mean of each response, with the ends of its interval and its quantiles if those are asked for."""

    model: Model
    level: float | None
    quantiles: list[float]
    band: float | None  # the level of DIV's band for the mean

    @property
    def names(self) -> list[str]:
        """The columns' names."""
        responses = self.model.columns_.responses.term_names
        kinds = ["prediction"] if self.level is None else ["prediction", "lower", "upper"]
        kinds += [f"q{q}" for q in self.quantiles]
        kinds += [] if self.band is None else ["mean_lower", "mean_upper"]
        return [kind if len(responses) == 1 else f"{name}_{kind}" for name in responses for kind in kinds]

    def of(self, parts: list[RowsForModel], count: int) -> list[Any]:
        """Columns of `count` rows. Those that are in no part hold NaN."""
        results = np.full((len(self.names), count), np.nan)
        for model, X, others, rows in parts:
            if self.level is None and not self.quantiles:
                found = [model.predict(X, **others)]
            else:
                assert isinstance(model, Probabilistic)
                distribution = model.predict_distribution(X, **others)
                found = [distribution.mean]
                found += [] if self.level is None else [distribution.interval(self.level)]
                found += [distribution.quantiles(self.quantiles)] if self.quantiles else []
            if self.band is not None:
                assert isinstance(model, DIV)
                found.append(model.mean_band(X, self.band, **others))
            shape = (X.length, model.columns_.responses.width, -1)
            results[:, rows] = np.concatenate([each.reshape(shape) for each in found], axis=2).reshape(X.length, -1).T
        return list(results)


@dataclass(frozen=True)
class ClassColumns:
    """The most probable class, the probability of each, and the set of classes at a level if that is asked for."""

    model: Model
    level: float | None

    @property
    def names(self) -> list[str]:
        """The columns' names."""
        names = ["prediction", *(f"probability_{each}" for each in self.model.columns_.responses.classes)]
        return names if self.level is None else [*names, "set"]

    def of(self, parts: list[RowsForModel], count: int) -> list[Any]:
        """Columns of `count` rows. Those that are in no part hold NaN, and no class."""
        classes = self.model.columns_.responses.classes
        texts = np.array(list(map(str, classes)), object)
        probabilities, sets = np.full((count, len(classes)), np.nan), np.full(count, None, object)
        for model, X, _, rows in parts:
            probabilities[rows] = model.predict_mean(X)
            if self.level is not None:
                assert isinstance(model, CalibratedModel)
                members = model.sets_of(probabilities[rows], self.level)
                distinct, codes = np.unique(members, axis=0, return_inverse=True)
                sets[rows] = np.array([" | ".join(texts[each]) for each in distinct], object)[codes.ravel()]
        best = pa.array(probabilities.argmax(axis=1), mask=np.isnan(probabilities[:, 0]))
        values = pa.array(classes if len(set(map(type, classes))) == 1 else texts)
        columns = [values.take(best), *probabilities.T.copy()]
        return columns if self.level is None else [*columns, pa.array(sets, pa.string())]


@dataclass(frozen=True)
class RiskColumns:
    """The relative hazard of a time to event, and the risk of the event by each horizon."""

    model: Model
    horizons: list[float]

    @property
    def names(self) -> list[str]:
        """The columns' names."""
        return ["relative_hazard", *(Horizon(each).column for each in self.horizons)]

    def of(self, parts: list[RowsForModel], count: int) -> list[Any]:
        """Columns of `count` rows. Those that are in no part hold NaN."""
        results = np.full((len(self.names), count), np.nan)
        for model, X, _, rows in parts:
            hazards = model.predict_mean(X)
            results[:, rows] = np.hstack([hazards, baseline_of(model.columns_).risks(X, hazards, self.horizons)]).T
        return list(results)


def prediction_columns(
    model: Model, level: float | None, quantiles: list[float], band: float | None, horizons: list[float]
) -> NumberColumns | ClassColumns | RiskColumns:
    """The columns for this model. What it cannot give is refused."""
    if band is not None and not isinstance(model, DIV):
        raise InputError("--band applies to models from --method div. Remove it; --level gives intervals for y.")
    if horizons or model.outcome_.censored:
        baseline = baseline_of(model.columns_)
        if quantiles or level is not None:
            raise InputError("A time to event has no intervals or quantiles. Remove them; --horizon gives risks.")
        return RiskColumns(model, check_horizons(horizons or baseline.median, baseline.end).tolist())
    if model.outcome_.categorical:
        if quantiles:
            raise InputError("Classes have no quantiles. Remove --quantiles; --level gives a set of likely classes.")
        if level is not None and not isinstance(model, CalibratedModel):
            raise InputError(f"This model gives no sets of classes: {_NOT_CALIBRATED}, or remove --level.")
        return ClassColumns(model, level)
    if (quantiles or level is not None) and not isinstance(model, Probabilistic):
        raise InputError(
            f"This model predicts a mean only: {_NOT_CALIBRATED}, or with --method ipp for a model's own intervals."
        )
    return NumberColumns(model, level, quantiles, band)
