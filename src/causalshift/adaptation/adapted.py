"""The model that `adapt` returns."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, NoReturn

import numpy as np

from causalshift.adaptation.basis import LocalBasis
from causalshift.adaptation.fitting import BLOCK_ROWS, ModelUpdate
from causalshift.adaptation.model import AdaptableModel
from causalshift.adaptation.summary import HeldOutSummary
from causalshift.adaptation.wrapper import CalibratedWrapper
from causalshift.base.arrays import Floats
from causalshift.base.errors import InputError
from causalshift.base.labels import Label
from causalshift.base.threads import blocks
from causalshift.calibration.forecast import Forecast
from causalshift.calibration.model import Calibration
from causalshift.data.dataset import Dataset
from causalshift.data.protocols import Fact, Outcome, Summary
from causalshift.data.schema import Columns
from causalshift.outcomes.distributions.two_piece import TwoPiece

_SUSPICIOUS_WIDENING = 3
_USE_ADAPT = (
    "An adapted model is not fitted anew. Make one with adapt(model, X, y), from a blend or a calibrated model."
)
_NO_EQUATION = (
    "Adapting added curves and interactions, so no table of coefficients gives these predictions. "
    "estimator_.summary() has that of the general model."
)


@dataclass(frozen=True)
class AdaptedFit:
    """A general model, and how it changes for one environment."""

    columns: Columns
    rows: dict[Label, int]
    general: AdaptableModel
    update: Annotated[ModelUpdate, "D=basis.groups, q=basis.predictors.positions"]
    calibration: Calibration
    narrowing: Annotated[Floats, "k"]  # multiplies the scale of the general model's errors

    @property
    def summary(self) -> HeldOutSummary | None:
        """The general model's."""
        return self.general.held_out_summary()

    @property
    def basis(self) -> LocalBasis:
        """The terms of the update."""
        return self.general.held_out_summary().adaptability.basis

    def is_sound(self) -> bool:
        """Whether the model inside has the same columns."""
        return self.general.columns_ == self.columns


class Adapted(CalibratedWrapper[AdaptedFit]):
    """A blend or a calibrated model, adapted to one environment. `adapt` makes it.

    It predicts row by row as the general model does, with intervals or class sets, and can be saved.

    Attributes
    ----------
    estimator_ : estimator
        The general model.
    changed_ : bool
        Whether any prediction differs from the general model's.
    changes_ : str
        What was changed and why, and the gain to expect.
    expected_gain_ : float
        The share by which the loss is expected to fall; NaN if the training environments were too small to tell.
    classes_ : ndarray of shape (K,)
        For classes.
    """

    @classmethod
    def of(cls, general: AdaptableModel, update: ModelUpdate, calibration: Calibration, narrowing: Floats) -> "Adapted":
        """Return the `general` model with an `update` to its scores, and with its errors' scale times `narrowing`."""
        return cls()._holding(
            AdaptedFit(general.columns_, general.environments_, general, update, calibration, narrowing)
        )

    def _holding(self, record: AdaptedFit) -> "Adapted":
        self._record = record
        return self

    def fit(self, X: Any, y: Any = None) -> NoReturn:
        """Refuse X and y: `adapt` makes this model, from a general one."""
        raise InputError(_USE_ADAPT)

    def fit_dataset(self, data: Dataset) -> NoReturn:
        """Refuse the rows: `adapt` makes this model, from a general one."""
        raise InputError(_USE_ADAPT)

    @property
    def estimator_(self) -> AdaptableModel:
        """The general model."""
        return self._fitted.general

    @property
    def outcome_(self) -> Outcome:
        """The kind of response."""
        return self.estimator_.outcome_

    @property
    def changed_(self) -> bool:
        """Whether any prediction differs from the general model's."""
        return self._fitted.update.coef is not None

    @property
    def expected_gain_(self) -> float:
        """The share by which the loss is expected to fall; NaN if the training environments were too small to tell."""
        return float(1 - self._fitted.update.loss_ratio)

    @property
    def changes_(self) -> str:
        """What was changed and why, and the gain to expect."""
        sentences, narrowing = list(self._fitted.update.sentences), float(self._fitted.narrowing.mean())
        if np.isnan(self.expected_gain_):
            sentences.append("The training environments were too small to tell what gain to expect.")
        elif self.changed_ and round(self.expected_gain_, 2) <= 0:
            sentences.append("Expect next to no gain.")
        elif self.changed_:
            sentences.append(f"Expect the {self.outcome_.loss_name} to fall by about {self.expected_gain_:.0%}.")
        if self.outcome_.censored:
            return " ".join(sentences)
        if narrowing >= _SUSPICIOUS_WIDENING:
            sentences.append(
                f"Intervals are about {narrowing:,.0f} times as wide: check that y has the training units."
            )
        elif not self.outcome_.categorical and abs(narrowing - 1) >= 0.02:
            sentences.append(
                f"Intervals are about {abs(narrowing - 1):.0%} {'wider' if narrowing > 1 else 'narrower'}."
            )
        return " ".join(sentences)

    def forecast(self, X: Any, exposure: Any = None) -> Forecast:
        """Return the adapted means for X (n, p) at the `exposure` (n,), with the size of error to expect."""
        fit, general = self._fitted, self.estimator_.forecast(X, exposure)
        scale = general.scale * fit.narrowing
        if fit.update.coef is None:
            return replace(general, scale=scale)
        basis, scores = fit.basis, self.outcome_.link(general.mean).copy()
        for block in blocks(0, len(general), BLOCK_ROWS):
            rows = general.subset(np.arange(block.start, block.stop))
            scores[block] += basis.design(rows).departures(fit.update.coef)
            if fit.update.forest is not None:
                scores[block] += fit.update.forest.predict(basis.predictors.values(rows.X))
        mean = fit.calibration.bounds.clip(self.outcome_.inverse_link(scores))
        return replace(general, mean=mean, scale=scale)

    def predict_mean(self, X: Any) -> Floats:
        """Predict the mean (n, k) for each row of X (n, p). For classes, these are the probabilities."""
        return self.forecast(X).mean if self.changed_ else self.estimator_.predict_mean(X)

    def predict_distribution(self, X: Any, exposure: Any = None) -> TwoPiece:
        """Predict the distribution of y for each row of X (n, p); for a count, at the `exposure` (n,) if given."""
        intervals, found = self._intervals(), self.forecast(X, exposure)
        predicted = None if self.changed_ else self.predict(X, exposure).reshape(found.mean.shape)
        return intervals.distribution(found, flat=self.columns_.flat, predicted=predicted)

    def allows_missing(self) -> bool:
        """Return whether the general model takes gaps and new categories."""
        return self.estimator_.allows_missing()

    def summary(self) -> Summary:
        """Return what was changed, and the gain to expect."""
        gain = Fact(round(self.expected_gain_, 3), f"the share by which the {self.outcome_.loss_name} should fall")
        details = {"changed": self.changed_, "changes": self.changes_}
        general = self.estimator_.summary()
        own = Summary(f"Adapted {general.method}", self.promise_, {"expected_gain": gain}, details=details)
        if general.equation is None:
            return own
        return replace(own, headline=_NO_EQUATION) if self.changed_ else own.with_equation(general.equation)

    def _why_unfitted(self) -> str:
        return _USE_ADAPT
