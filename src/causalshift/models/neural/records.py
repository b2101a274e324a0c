"""What each neural fit keeps. Nothing here needs JAX."""

from dataclasses import dataclass, replace
from typing import Annotated

from causalshift.base.labels import Label
from causalshift.base.saved import Mark
from causalshift.data.schema import Columns
from causalshift.models.ipp.invariance import Invariance
from causalshift.models.iv.control.curves import ERRORS, Curves
from causalshift.models.linear.statistics import TrainingStatistics
from causalshift.models.neural.chain import Chains, numeric_columns
from causalshift.models.neural.ensemble import Ensemble
from causalshift.models.neural.inputs import Inputs
from causalshift.models.neural.network import Singles

POOLED_ROWS = 1024  # in DIV's sample of covariates


@dataclass(frozen=True)
class EngressionFit:
    """A chain for the discrete responses, and generators of the others given those. Either may be absent."""

    columns: Columns
    rows: dict[Label, int]
    statistics: TrainingStatistics
    inputs: Inputs
    chains: Chains | None
    ensemble: Ensemble | None
    single_index: bool

    def is_sound(self) -> bool:
        """Whether the networks take the inputs and, between them, give every response."""
        discrete, width = self.chains.responses if self.chains else (), self.columns.responses.width
        if self.chains and (self.chains.chain.inputs != self.inputs.width or discrete[-1].columns.stop > width):
            return False
        outputs = len(numeric_columns(discrete, width))
        if self.ensemble is None:
            return not outputs
        given = self.inputs.width + sum(levels.as_inputs.shape[1] for levels in discrete)
        return (self.ensemble.network.inputs, self.ensemble.network.outputs) == (given, outputs)


@dataclass(frozen=True)
class NeuralIPPFit:
    """Generators of y at one λ, and how equal their training risks are."""

    columns: Columns
    rows: dict[Label, int]
    statistics: TrainingStatistics
    ensemble: Ensemble
    invariance: Invariance

    def is_sound(self) -> bool:
        """Whether the network is for these columns."""
        network, columns = self.ensemble.network, self.columns
        return (network.inputs, network.outputs) == (columns.features.width, columns.responses.width)


@dataclass(frozen=True)
class InstrumentFit:
    """DIV's generators of y, whose inputs are the treatments and then the covariates."""

    columns: Columns
    rows: dict[Label, int]
    ensemble: Ensemble
    # standardised rows, over which predictions without covariates are pooled
    covariate_sample: Annotated[Singles, "n, columns.covariates.width", Mark.FINITE]
    sample_is_synthetic: bool  # False only for a model from a version 1 file, which held training rows
    pooled_draws: int | None  # by each member, if not the usual number
    errors: Curves | None  # the independent errors (responses, count) of a control function's part in the mean
    resampled: bool  # whether each member saw the rows under weights of its own, so that they differ by sampling error
    mismatch: float
    mismatch_tolerance: float
    compliers: float | None = None  # the share of rows whose two-valued treatment the instruments can change

    def for_file(self, rows: dict[Label, int], statistics: bool) -> "InstrumentFit":
        """A sample of real covariates, as the oldest files hold, gives way to a synthetic one."""
        if self.sample_is_synthetic or statistics:
            return self
        from causalshift.models.neural.synthetic import synthetic_from_resample

        sample = synthetic_from_resample(self.covariate_sample, sum(rows.values()), self.columns.covariates)
        return replace(self, covariate_sample=sample, sample_is_synthetic=True)

    def is_sound(self) -> bool:
        """Whether the network, the errors and the sample are for these columns."""
        network, columns = self.ensemble.network, self.columns
        inputs, outputs = len(columns.features.names) + columns.covariates.width, columns.responses.width
        errors = self.errors is None or self.errors.fits(inputs, (outputs, ERRORS))
        sample = len(self.covariate_sample) > 0 and self.pooled_draws in (None, len(self.covariate_sample))
        return errors and sample and (network.inputs, network.outputs) == (inputs, outputs)
