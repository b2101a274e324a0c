"""What each neural fit keeps. Nothing here needs JAX."""

from dataclasses import dataclass

from causalshift.base.labels import Label
from causalshift.data.schema import Columns
from causalshift.models.ipp.invariance import Invariance
from causalshift.models.iv.control.curves import Curves
from causalshift.models.linear.statistics import TrainingStatistics
from causalshift.models.neural.chain import Chains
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


@dataclass(frozen=True)
class NeuralIPPFit:
    """Generators of y at one λ, and how equal their training risks are."""

    columns: Columns
    rows: dict[Label, int]
    statistics: TrainingStatistics
    ensemble: Ensemble
    invariance: Invariance


@dataclass(frozen=True)
class InstrumentFit:
    """DIV's generators of y, whose inputs are the treatments and then the covariates."""

    columns: Columns
    rows: dict[Label, int]
    ensemble: Ensemble
    covariate_sample: Singles  # standardised rows, over which predictions without covariates are pooled
    sample_is_synthetic: bool  # False only for a model from a version 1 file, which held training rows
    pooled_draws: int | None  # by each member, if not the usual number
    errors: Curves | None  # the independent errors (responses, count) of a control function's part in the mean
    resampled: bool  # whether each member saw the rows under weights of its own, so that they differ by sampling error
    mismatch: float
    mismatch_tolerance: float
