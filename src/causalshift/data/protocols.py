"""What a model and an outcome must offer. Code that works with any model is written against these.

Further abilities are small protocols beside the types that they need: `ReadsPartitions` here, `HasPath` in
`validation.path`, `FitsMoments` and `Diagnosable` in `models.linear.protocols`, and `Probabilistic` in
`outcomes.distributions.model`. They hold methods only, so that `isinstance` also recognises a model that is not fitted
yet. `data.wrapper.find_ability` looks for one inside wrappers too.
"""

from dataclasses import dataclass, field, replace
from textwrap import fill
from typing import Any, Protocol, Self, runtime_checkable

import pandas as pd

from causalshift.base.arrays import Floats, Ratio
from causalshift.base.labels import Label
from causalshift.data.dataset import Dataset, ResponseEncoder
from causalshift.data.equation import EXACT, Equation
from causalshift.data.partitions import Partitions
from causalshift.data.schema import Columns

_MOST_PRINTED = 200  # rows of coefficients


@dataclass(frozen=True)
class Words:
    """How messages, the verdict and the report speak of an outcome."""

    target: str  # as in "does not predict counts"
    judged: str  # as in "the log loss, which judges the probabilities"
    pooled: str  # the title in `compare` of the linear fit that ignores the environments
    description: str  # of that fit
    ratio: str = ""  # the exponential of its coefficients, such as "odds ratio"; "" if that means nothing


class Outcome(ResponseEncoder, Protocol):
    """A kind of response: how y is encoded, and how a prediction of it is scored.

    `y` and `mean` are (n, k), and `score` is (n, s). A model works on the raw score, and predicts the mean
    `inverse_link(score)`. Other packages ask an outcome what it is like, and never which one it is.
    `outcomes.family.Family` answers for any single number with a deviance.
    """

    @property
    def name(self) -> str:
        """The stable name, as in `outcome="continuous"`."""

    @property
    def loss_name(self) -> str:
        """The mean loss in words, such as "mean squared error"."""

    @property
    def support(self) -> tuple[float, float]:
        """The lowest and the highest value that y, as it is encoded, can have."""

    @property
    def words(self) -> Words:
        """What it is called."""

    @property
    def quadratic(self) -> bool:
        """Whether the loss is the squared error, so that the raw score is the mean and has the units of y."""

    @property
    def categorical(self) -> bool:
        """Whether y is the indicators of classes, so that calibration gives sets in place of intervals."""

    @property
    def counted(self) -> bool:
        """Whether y counts events, so that it has Poisson noise, a log link and perhaps an exposure."""

    def units(self, y: Floats, weights: Floats | None) -> Floats:
        """What trees divide y by (s,). Unless the loss is quadratic, the raw score falls by its log."""

    def tree_objective(self, width: int) -> tuple[str | None, float]:
        """LightGBM's objective for `width` raw scores, if any, and the factor by which it overstates the curvature."""

    def dispersion(self, mean: Floats, scale: Floats) -> Floats:
        """The variance (n, k) of errors of this `scale`, as a multiple of the variance function at the mean."""

    def expected_loss(self, mean: Floats, scale: Floats) -> Floats:
        """Each row's loss (n,), up to a constant factor, if its mean and the `scale` of its errors are right."""

    def score_width(self, width: int) -> int:
        """The number s of raw scores, for y of k = `width` columns."""

    def link(self, mean: Floats) -> Floats:
        """The raw score that gives this mean."""

    def inverse_link(self, score: Floats) -> Floats:
        """The mean that this raw score gives."""

    def loss(self, y: Floats, mean: Floats) -> Floats:
        """Each row's loss (n,)."""

    def loss_slope(self, y: Floats, mean: Floats) -> Floats:
        """The gradient (n, k) of each row's loss by its mean."""

    def negative_log_likelihood(self, y: Floats, score: Floats) -> Floats:
        """Each row's (n,), up to a constant. Unlike `loss` it has no cap, and so agrees with `derivatives`."""

    def derivatives(self, y: Floats, score: Floats) -> tuple[Floats, Floats]:
        """The gradient and the curvature, both (n, s), of the negative log likelihood by each raw score."""

    def row_metrics(self, y: Floats, mean: Floats, classes: tuple[Label, ...]) -> dict[str, Floats | Ratio]:
        """The columns of `evaluate` that are a mean of one value (n,) for each row, or a ratio of two such means."""


@dataclass(frozen=True)
class Fact:
    """One fitted value, with what it means to the reader."""

    value: Any
    meaning: str


@dataclass(frozen=True, repr=False)
class Summary:
    """What a fitted model tells of itself.

    Attributes
    ----------
    method : str
        The name of the estimator's class.
    intervals : str
        Whether there are intervals and what they promise, as a sentence.
    facts : dict
        Single fitted values, such as the γ in use, by name.
    coefficients : DataFrame or None
        For a linear model, the table that gives its predictions, with any ratios, errors and 95% intervals.
    details : dict
        Further values for JSON output.
    headline : str
        A finding that comes before all else, if there is one.
    equation : Equation or None
        What that table is made from, if the predictions follow from linear scores.
    """

    method: str
    intervals: str
    facts: dict[str, Fact] = field(default_factory=dict)
    coefficients: pd.DataFrame | None = None
    details: dict[str, Any] = field(default_factory=dict)
    headline: str = ""
    equation: Equation | None = None

    def with_estimates(self, equation: Equation, *, flat: bool) -> "Summary":
        """Return the summary with an estimator's own equation, whose `coef_` and `intercept_` become the details.

        If `flat`, the details hold the only score's values without its name.
        """
        columns, coef = equation.columns, equation.coef
        scores = columns.responses.term_names[-coef.shape[1] :]
        table = pd.DataFrame(coef[1:], columns.features.term_names, scores)
        details = {"coef": table.to_dict(), "intercept": dict(zip(scores, coef[0].tolist(), strict=True))}
        if flat:
            details = {key: values[scores[0]] for key, values in details.items()}
        return replace(self.with_equation(equation), details=details)

    def with_equation(self, equation: Equation) -> "Summary":
        """Return the summary with this equation, and its table."""
        return replace(self, equation=equation, coefficients=equation.table())

    def lines(self) -> list[str]:
        """The facts, and then the sentence on intervals."""
        lines = []
        for name, fact in self.facts.items():
            if fact.value is not None:
                shown = f"{fact.value:g}" if isinstance(fact.value, float) else fact.value
                lines.append(f"{name}: {shown} ({fact.meaning})")
        return [*lines, self.intervals]

    def coefficients_as_text(self) -> str:
        """The table of coefficients, and how to read it; empty if there is none."""
        if self.coefficients is None:
            return ""
        shown = self.coefficients.head(_MOST_PRINTED)
        formats: dict[Any, Any] = {"coefficient": EXACT, "if missing": EXACT, "reference": {True: "yes", False: ""}.get}
        table = shown.to_string(formatters=formats, float_format="{:.4g}".format, na_rep="")
        lines = [line.rstrip() for line in table.splitlines()]
        if hidden := len(self.coefficients) - len(shown):
            lines.append(f"... and {hidden:,} more rows; summary().coefficients and fit --json have them all.")
        notes = [] if self.equation is None else self.equation.notes()
        return "\n\n".join(["\n".join(lines), *notes])

    def __repr__(self) -> str:
        parts = [fill(self.headline, 100), "\n".join([self.method, *self.lines()]), self.coefficients_as_text()]
        return "\n\n".join(filter(None, parts))


class Predictor(Protocol):
    """Anything fitted that predicts, ours or another library's."""

    def predict(self, X: Any) -> Any:
        """Predict y for each row of X. Our models also take the `Matrix` of a data set."""


class Model(Predictor, Protocol):
    """One of our estimators, or another library's in an adapter. `Estimator` gives the shared part."""

    @property
    def outcome_(self) -> Outcome:
        """The kind of response."""

    @property
    def columns_(self) -> Columns:
        """The training columns, by role."""

    @property
    def environments_(self) -> dict[Label, int]:
        """The number of training rows in each environment."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The settings, as in scikit-learn."""

    def set_params(self, **params: Any) -> Self:
        """Change settings, as in scikit-learn."""

    def fit_dataset(self, data: Dataset) -> Self:
        """Fit to rows that are already checked."""

    def predict_mean(self, X: Any) -> Floats:
        """The mean (n, k) of y as the outcome encodes it: a number, a count for an exposure of 1, or probabilities."""

    def allows_missing(self) -> bool:
        """Whether X may have missing values, and categories that training did not have."""

    def tuned_settings(self) -> dict[str, Any]:
        """The settings that make a refit keep whatever this fit chose for itself."""

    def kept_in_training(self) -> list[Label]:
        """The environments that cannot stand for a new one and are never held out, such as the reference."""

    def feature_scales(self) -> Floats | None:
        """The training mean and standard deviation (2, p) of each numeric column of X, if the fit keeps them."""

    def summary(self) -> Summary:
        """The fit in words and numbers."""


@runtime_checkable
class Wraps(Protocol):
    """A fitted model that may have another inside it."""

    def wrapped(self, ability: type = object) -> Model | None:
        """The model inside, if the protocol `ability` may be asked of it."""

    def passed_on(self, X: Any) -> Any:
        """X as that model gets it."""


@runtime_checkable
class ReadsOwnInput(Protocol):
    """A model that reads X for itself. So X need be no table, and may have columns that are of no use."""

    def without_unread_columns(self, data: Dataset) -> Dataset:
        """The rows, with only those columns of X that the fit reads."""


@runtime_checkable
class ReadsPartitions(Protocol):
    """A model that fits to Dask partitions without gathering their rows."""

    def fit_partitions(self, parts: Partitions) -> Model:
        """Fit to partitions that stay on their workers."""
