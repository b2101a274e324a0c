"""What each neural fit keeps. Nothing here needs JAX."""

from dataclasses import dataclass

from causalshift.base.labels import Label
from causalshift.core.schema import Columns
from causalshift.linear.statistics import TrainingStatistics
from causalshift.neural.ensemble import Ensemble
from causalshift.neural.network import Singles
from causalshift.probabilistic.invariance import Invariance


@dataclass(frozen=True)
class EngressionFit:
    """Generators of y, and whether they are the single-index part of the network alone."""

    columns: Columns
    rows: dict[Label, int]
    statistics: TrainingStatistics
    ensemble: Ensemble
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
    mismatch: float
    mismatch_tolerance: float
