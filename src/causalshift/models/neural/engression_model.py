"""What engression for numbers and for classes share."""

from collections.abc import Mapping
from typing import Self

import numpy as np

from causalshift.base.arrays import Floats
from causalshift.base.errors import InputError
from causalshift.base.labels import Label
from causalshift.data.dataset import Dataset
from causalshift.data.schema import Columns
from causalshift.data.state import State
from causalshift.models.linear.statistics import DiagnosableModel, TrainingStatistics
from causalshift.models.neural.chain import Chains, numeric_columns
from causalshift.models.neural.ensemble import Ensemble
from causalshift.models.neural.inputs import Inputs
from causalshift.models.neural.model import NeuralModel
from causalshift.models.neural.records import EngressionFit
from causalshift.models.neural.responses import Orders, discrete_responses


class EngressionModel(NeuralModel[EngressionFit], DiagnosableModel[EngressionFit]):
    """Fitting, writing and reading an `EngressionFit`."""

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

    def _write_record(self, *, statistics: bool) -> State:
        fit = self._fitted
        return {
            "inputs": fit.inputs.state(),
            "chains": fit.chains and fit.chains.state(),
            "ensemble": fit.ensemble and fit.ensemble.state(),
            "single_index": fit.single_index,
            "statistics": fit.statistics.state(statistics=statistics),
        }

    def _read_record(self, state: State, columns: Columns, rows: dict[Label, int]) -> EngressionFit:
        inputs, width = Inputs.from_state(state["inputs"], columns.features.width), columns.responses.width
        chains, ensemble = None, None
        if state["chains"] is not None or columns.responses.classes:
            chains = Chains.from_state(state["chains"], inputs=inputs.width, outputs=width)
        discrete = chains.responses if chains else ()
        if outputs := len(numeric_columns(discrete, width)):
            given = inputs.width + sum(levels.as_inputs.shape[1] for levels in discrete)
            ensemble = Ensemble.from_state(state["ensemble"], inputs=given, outputs=outputs)
        return EngressionFit(
            columns=columns,
            rows=rows,
            statistics=TrainingStatistics.from_state(state["statistics"], columns),
            inputs=inputs,
            chains=chains,
            ensemble=ensemble,
            single_index=bool(state["single_index"]),
        )
