"""What a DIV fit keeps."""

from dataclasses import dataclass

from causalshift.data.labels import Label
from causalshift.data.schema import Columns, Schema
from causalshift.neural.ensemble import Ensemble
from causalshift.neural.network import Singles


@dataclass(frozen=True)
class InstrumentFit:
    columns: Columns
    rows: dict[Label, int]
    ensemble: Ensemble  # of the response's generators, whose inputs are (treatments, covariates)
    covariates: Schema
    pool: Singles  # a sample of the standardised training covariates
    mismatch: float
    tolerance: float
