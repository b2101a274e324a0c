"""DIV's training rows, on the scale that its networks work in."""

from dataclasses import dataclass, replace

import numpy as np

from causalshift.base.arrays import Floats, Integers, has_two_values
from causalshift.data.dataset import Dataset
from causalshift.data.matrix import Matrix
from causalshift.models.iv.control.function import FirstStages
from causalshift.models.iv.control.selection import Selection
from causalshift.models.neural.network import Singles
from causalshift.models.neural.scaling import Scaling

_MOST_TREATMENTS, _MOST_CAUSES, _FEWEST_ROWS = 4, 300, 200


@dataclass(frozen=True)
class InstrumentRows:
    """Standardised columns by role. A binary treatment is ±1, and so is a binary response if it is the only one."""

    instruments: Singles
    covariates: Singles
    treatments: Singles
    responses: Singles
    weights: Floats
    binary: tuple[bool, ...]  # for each treatment
    binary_response: bool
    inputs: Scaling  # of the treatments and then the covariates
    outputs: Scaling  # from what the ensemble draws, which for a binary response is a probability, to y

    @classmethod
    def of(cls, data: Dataset) -> "InstrumentRows":
        """Standardise a data set whose X has one column for each treatment."""
        assert data.instruments is not None
        given = data.instruments if data.covariates is None else data.instruments.beside(data.covariates)
        cause_scaling, count = Scaling.of(given), data.instruments.width
        causes = cause_scaling.apply(given)
        treatment_scaling, binary = _to_signs(data.X, Scaling.of(data.X))
        response_scaling = outputs = Scaling.of(data.y, robust=True)
        signs, two_valued = _to_signs(data.y, outputs)
        if binary_response := two_valued == (True,):
            response_scaling, outputs = signs, Scaling(signs.center - signs.scale, 2 * signs.scale)
        return cls(
            instruments=causes[:, :count],
            covariates=causes[:, count:],
            treatments=treatment_scaling.apply(data.X),
            responses=response_scaling.apply(data.y),
            weights=np.ones(len(data)) if data.weights is None else data.weights,
            binary=binary,
            binary_response=binary_response,
            inputs=Scaling(
                center=np.append(treatment_scaling.center, cause_scaling.center[count:]),
                scale=np.append(treatment_scaling.scale, cause_scaling.scale[count:]),
            ),
            outputs=outputs,
        )

    @property
    def causes(self) -> Singles:
        """The instruments and the covariates, which are what the generators are given."""
        return np.hstack([self.instruments, self.covariates])

    @property
    def observed(self) -> Singles:
        """The treatments and the responses, which are what the generators draw."""
        return np.hstack([self.treatments, self.responses])

    def subset(self, rows: Integers) -> "InstrumentRows":
        """Some rows, given by position."""
        return replace(
            self,
            instruments=self.instruments[rows],
            covariates=self.covariates[rows],
            treatments=self.treatments[rows],
            responses=self.responses[rows],
            weights=self.weights[rows],
        )

    def first_stages(self) -> FirstStages | Selection | None:
        """The first half of a control function, if one applies."""
        count, causes = self.treatments.shape[1], self.causes.shape[1]
        if count > _MOST_TREATMENTS or causes > _MOST_CAUSES or len(self.weights) < _FEWEST_ROWS:
            return None
        if np.linalg.matrix_rank(self.instruments.astype(float), rtol=1e-5) < count:
            return None
        return (Selection if self.binary == (True,) else FirstStages).fit(
            instruments=self.instruments.astype(float),
            covariates=self.covariates.astype(float),
            treatments=self.treatments.astype(float),
            weights=self.weights * self.weights.sum() / (self.weights @ self.weights),  # they sum to the effective rows
        )


def _to_signs(matrix: Matrix, standard: Scaling) -> tuple[Scaling, tuple[bool, ...]]:
    """The `standard` scaling, changed to take each column with two values to ±1, and which columns those are."""
    values = matrix.take()
    low, high, binary = values.min(axis=0), values.max(axis=0), has_two_values(values)
    center = np.where(binary, (low + high) / 2, standard.center)
    scale = np.where(binary, (high - low) / 2, standard.scale)
    return Scaling(center, scale), tuple(binary.tolist())
