"""Groups of options that several commands share. Only light imports belong here, so that --help is quick."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from causalshift.base.errors import InputError
from causalshift.data.methods import METHODS

Guarantee = Literal["average", "each"]
if TYPE_CHECKING:
    MethodName = str
else:
    MethodName = Literal[tuple(dict.fromkeys(row.command_name for row in METHODS.values() if not row.wrapper))]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Roles:
    """What the columns are.

    Parameters
    ----------
    target
        The column to predict. Separate several with commas.
    environment
        The column that labels each row's environment, or several, such as year,month. date:week, date:month and
        date:quarter group a column of dates.
    outcome
        What the target is, such as continuous, count or classes. auto means classes if it is text, true and false, or
        has two values; otherwise continuous.
    exposure
        For a count: the column, such as years at risk, that its mean is proportional to.
    event
        For a time to event: the column that is 1 where the target's time ended in the event, and 0 where it was
        censored. Competing risks and late entry are not handled.
    features
        The predictors, separated by commas. By default, every other column.
    exclude
        Columns that are not predictors.
    categorical
        Predictors that hold groups although they look like numbers.
    sample_weight
        A column of row weights.
    reference
        The unshifted environment. By default, the one that varies least, for the methods that need one.
    ordered
        Whether the environments follow each other in time, so that later ones are held out from earlier ones.
        By default, dates do.
    bounds
        The lowest and highest value that the target can have, such as 0,100. Leave a side empty for an open end, as
        in 0, (or none for two). By default, an end is taken only where the target piles up against it.
    """

    target: str
    environment: str | None = None
    outcome: str = "auto"
    exposure: str | None = None
    event: str | None = None
    features: str | None = None
    exclude: str | None = None
    categorical: str | None = None
    sample_weight: str | None = None
    reference: str | None = None
    ordered: Annotated[bool | None, Parameter(negative="--no-ordered")] = None
    bounds: Annotated[str, Parameter(allow_leading_hyphen=True)] = "auto"

    @property
    def target_range(self) -> str | tuple[float | None, ...]:
        """`bounds`, as the estimators take them."""
        text = self.bounds.strip().lower()
        if text == "auto":
            return text
        try:
            low, high = ("", "") if text == "none" else text.split(",")
            return tuple(None if end.strip() in ("", "none") else float(end) for end in (low, high))
        except ValueError:
            raise InputError(f"--bounds must be two ends such as 0,100 or 0, and not {self.bounds!r}.") from None

    @property
    def in_time(self) -> bool | str:
        """`ordered`, as the estimators take it."""
        return "auto" if self.ordered is None else self.ordered


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Reading:
    """How to read the files.

    Parameters
    ----------
    drop_missing
        Leave out rows with a missing value, and report how many. predict writes nan for them. Without this, gaps in
        the predictors are kept where the method takes them.
    decimal
        The decimal mark, where a number such as 1,234 leaves it open.
    environment_from_filename
        Make each file an environment.
    sheet
        The sheet of a workbook, where several could hold the table.
    layer
        The matrix of an .h5ad file to read in place of X: a layer, raw, or an obsm entry such as X_pca.
    exact_labels
        Keep apart labels that differ only in case or spacing, such as Aa and aa, and keep NA and ? as labels.
    missing
        Codes that stand for a missing value, separated by commas, such as -999,unknown. stage=99 applies to one
        column only.
    trust_values
        The values are real: do not refuse what looks like a missing-value code, other units, a row number, a
        subtotal or a mistyped target.
    """

    drop_missing: bool = False
    decimal: Literal[".", ","] | None = None
    environment_from_filename: bool = False
    sheet: str | None = None
    layer: str | None = None
    exact_labels: bool = False
    missing: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    trust_values: bool = False


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class MethodOptions:
    """The estimator and its settings.

    Parameters
    ----------
    method
        The method to fit. By default anchor for classes and counts; for a continuous target drig, or boosted if the
        predictors have gaps. blend mixes linear and tree models, and is often the most accurate.
    shift
        blend: how many times stronger, in variance, than the training shifts a new one may be (default: 1).
    gamma
        anchor, drig, boosted: how many times stronger, in variance, than the training shifts a shift may be.
        A number, inf, or auto (the default).
    center
        anchor, drig: the mean that the fit passes through (default: pooled).
    weights
        anchor, drig: how environments are weighted (default: size).
    alpha
        Strength of the ridge or elastic-net penalty. A number or, for anchor and drig, auto (default: auto for
        classes and counts, otherwise 0).
    l1_ratio
        anchor, drig: the lasso's share of that penalty (default: 0).
    anchors
        anchor, boosted: columns to use as anchors.
    n_estimators
        boosted: the number of trees, or auto (the default).
    max_depth
        boosted: the greatest depth of a tree.
    penalty
        ipp, neural-ipp: the weight λ on equal risks. A number, or auto (the default).
    scoring_rule
        ipp, neural-ipp: the score to minimise (default: log and scrps).
    scale_features
        ipp: the predictors that drive the spread (default: all; "" for none).
    instruments
        iv, div: columns that move the treatments (the features) and reach the target only through them.
    covariates
        iv, div: columns to adjust for.
    cluster
        iv: a column that labels groups of rows whose errors may be correlated.
    estimator
        iv: two-stage least squares (the default), LIML, or Fuller's estimator.
    covariance
        iv: robust (the default) allows for unequal variances. classical does not, and streams large files.
    radius
        wasserstein-dro, divergence-dro: a number, or auto (the default).
    divergence
        divergence-dro: the ball of reweightings (default: chi2).
    adapt_to
        adaptive-drig: the environment to predict in. Its rows may lack the target.
    class_order
        engression: the target's classes from the lowest to the highest, separated by commas.
    seed
        blend, boosted, neural methods: the random seed (default: 0).
    steps
        Neural methods: the most training steps.
    members
        Neural methods: networks in the ensemble.
    learning_rate
        boosted, neural methods: the size of the training steps.
    no_intercept
        Fit no intercept.
    """

    method: MethodName | None = None
    shift: float | None = None
    gamma: str | None = None
    center: Literal["pooled", "reference"] | None = None
    weights: Literal["size", "equal"] | None = None
    alpha: str | None = None
    l1_ratio: float | None = None
    anchors: str | None = None
    n_estimators: str | None = None
    max_depth: int | None = None
    penalty: str | None = None
    scoring_rule: Literal["log", "crps", "scrps"] | None = None
    scale_features: str | None = None
    instruments: str | None = None
    covariates: str | None = None
    cluster: str | None = None
    estimator: Literal["tsls", "liml", "fuller"] | None = None
    covariance: Literal["robust", "classical"] | None = None
    radius: str | None = None
    divergence: Literal["chi2", "cvar"] | None = None
    adapt_to: str | None = None
    class_order: str | None = None
    seed: int | None = None
    steps: int | None = None
    members: int | None = None
    learning_rate: float | None = None
    no_intercept: bool = False


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Saving:
    """What to do with the fitted model.

    Parameters
    ----------
    output
        Where to save the model.
    guarantee
        Whether intervals aim at their level on average over new environments, or in each.
    statistics
        Also save each environment's means and covariances, for path and partial_fit in Python.
        Training rows can be solved from them.
    """

    output: Path | None = None
    guarantee: Guarantee = "average"
    statistics: bool = False
