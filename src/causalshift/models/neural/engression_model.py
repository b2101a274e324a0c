"""What engression for numbers and for classes share."""

from collections.abc import Mapping
from typing import Self

import numpy as np

from causalshift.base.arrays import Floats
from causalshift.base.errors import InputError
from causalshift.data.dataset import Dataset
from causalshift.models.linear.statistics import DiagnosableModel
from causalshift.models.neural.model import NeuralModel
from causalshift.models.neural.records import EngressionFit
from causalshift.models.neural.responses import Orders, discrete_responses


class EngressionModel(NeuralModel[EngressionFit], DiagnosableModel[EngressionFit]):
    """The fit that both estimators share."""

    __metadata_request__fit = {"environment": False}  # noqa: RUF012

    def _fit_responses(self, data: Dataset, outcome: str | Mapping[str, str], orders: Orders, power: float = 1) -> Self:
        from causalshift.models.neural.engression_fit import fit_engression

        if data.exposure is not None:
            raise InputError("Engression takes no exposure. Make it a predictor, or use the blend or boosted trees.")
        settings = self._training_settings(data)
        self._record = fit_engression(data, discrete_responses(data, outcome, orders), power, settings)
        return self

    def feature_scales(self) -> Floats | None:
        """Return the training mean and standard deviation (2, p) of X's columns."""
        scaling = self._fitted.inputs.scaling
        return np.array([scaling.center, scaling.scale])
