"""The one table of methods. The package's names, the commands, `compare` and model files all read it.

`causalshift --help` loads it, so it imports nothing heavy: a row names its class, which loads on first use.
"""

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from causalshift.data.protocols import Model, Outcome


@dataclass(frozen=True)
class Tuned:
    """A setting that "auto" can choose, and the symbol that stands for it in tables and plots."""

    setting: str
    symbol: str


GAMMA = Tuned("gamma", "γ")
PENALTY = Tuned("penalty", "λ")
RADIUS = Tuned("radius", "radius")


@dataclass(frozen=True)
class Method:
    """One row of the table.

    Attributes
    ----------
    name : str
        The stable name in model files and, unless there is an `option`, for `--method`. It never changes.
    location : str
        The class, as "module.Class" within the package. The class's name is public as `causalshift.Class`.
    title : str or None
        The method's name in `compare`, if it takes part.
    outcomes : tuple of str
        The kinds of response that it is made for.
    any_number : bool
        Whether it also takes any other outcome but classes and a time to event, as its setting `outcome`.
    roles : tuple of str
        The columns that `fit` takes besides X, y, the environment and the sample weights.
    needs : tuple of str
        `fit` needs at least one of these roles, among which "environment" counts.
    tuned : Tuned or None
        The setting that trades accuracy in training for robustness.
    option : str or None
        The name for `--method`, where methods for different outcomes share one.
    gaps : bool
        Whether X may have missing values and new categories.
    neural : bool
        Whether it needs the "neural" extra and takes long to fit.
    causal : bool
        Whether it predicts under interventions, which held-out rows cannot check.
    wrapper : bool
        Whether it wraps another estimator, whose outcome it takes, and so is no choice for `--method`.
    description : str
        One plain sentence for `compare` and the report.
    """

    name: str
    location: str
    title: str | None = None
    outcomes: tuple[str, ...] = ("continuous",)
    any_number: bool = False
    roles: tuple[str, ...] = ()
    needs: tuple[str, ...] = ("environment",)
    tuned: Tuned | None = None
    option: str | None = None
    gaps: bool = False
    neural: bool = False
    causal: bool = False
    wrapper: bool = False
    description: str = ""

    @property
    def class_name(self) -> str:
        """The public name of the estimator."""
        return self.location.rpartition(".")[2]

    @property
    def command_name(self) -> str:
        """The name for `--method`."""
        return self.option or self.name

    def estimator_class(self) -> type["Model"]:
        """Import the estimator's class."""
        return getattr(import_module(f"causalshift.{self.location.rpartition('.')[0]}"), self.class_name)


_ANCHOR = "A linear model that avoids being too high or too low on average in any environment; γ says how firmly."
_BOOSTING = "Many small decision trees, which find curves and interactions and ignore the environments."
_BLEND = "A weighted average of linear, curved and tree models, with weights that do best in unseen environments."
_ROWS = (
    Method(
        "constant",
        "models.linear.baselines.Constant",
        "constant",
        needs=(),
        description="Ignores the predictors and gives every row the training average; any useful model must beat it.",
    ),
    Method(
        "least-squares",
        "models.linear.baselines.LeastSquares",
        "least squares",
        needs=(),
        description="The usual straight-line fit to all rows, which ignores the environments.",
    ),
    Method(
        "group-dro",
        "models.linear.baselines.GroupDRO",
        "group DRO",
        description="The straight-line fit that does best in its worst training environment.",
    ),
    Method(
        "wasserstein-dro",
        "models.linear.dro.WassersteinDRO",
        "Wasserstein DRO",
        tuned=RADIUS,
        description="A straight-line fit that withstands small moves of the rows in any direction.",
    ),
    Method(
        "divergence-dro",
        "models.linear.dro.DivergenceDRO",
        "divergence DRO",
        tuned=RADIUS,
        description="A straight-line fit that withstands a change in how common each kind of row is.",
    ),
    Method(
        "anchor",
        "models.linear.estimators.AnchorRegression",
        "anchor",
        roles=("anchors",),
        needs=("environment", "anchors"),
        tuned=GAMMA,
        description=_ANCHOR,
    ),
    Method(
        "drig",
        "models.linear.estimators.DRIG",
        "DRIG",
        tuned=GAMMA,
        description="A straight-line fit that guards against shifts in both means and spreads; "
        "γ says how strong they may be.",
    ),
    Method("adaptive-drig", "models.linear.adaptive.AdaptiveDRIG"),
    Method(
        "ipp",
        "models.ipp.estimator.IPP",
        "IPP",
        tuned=PENALTY,
        description="Predicts a mean and a spread that score alike in every environment; λ says how alike.",
    ),
    Method(
        "anchor-classifier",
        "models.glm.estimators.AnchorClassifier",
        "anchor",
        outcomes=("classes",),
        roles=("anchors",),
        needs=("environment", "anchors"),
        tuned=GAMMA,
        option="anchor",
        gaps=True,
        description=_ANCHOR,
    ),
    Method(
        "anchor-poisson",
        "models.glm.estimators.AnchorPoisson",
        "anchor",
        outcomes=("count",),
        roles=("anchors", "exposure"),
        needs=("environment", "anchors"),
        tuned=GAMMA,
        option="anchor",
        gaps=True,
        description=_ANCHOR,
    ),
    Method(
        "anchor-glm",
        "models.glm.estimators.AnchorGlmRegressor",
        "anchor",
        outcomes=(),
        any_number=True,
        roles=("anchors", "exposure"),
        needs=("environment", "anchors"),
        tuned=GAMMA,
        option="anchor",
        gaps=True,
        description=_ANCHOR,
    ),
    Method(
        "anchor-cox",
        "models.cox.estimator.AnchorCox",
        "anchor",
        outcomes=("survival",),
        roles=("anchors", "event"),
        needs=("environment", "anchors"),
        tuned=GAMMA,
        option="anchor",
        gaps=True,
        description=_ANCHOR,
    ),
    Method(
        "boosted-regressor",
        "models.trees.estimators.BoostedRegressor",
        any_number=True,
        roles=("anchors", "exposure"),
        needs=(),
        tuned=GAMMA,
        option="boosted",
        gaps=True,
        description=_BOOSTING,
    ),
    Method(
        "boosted-classifier",
        "models.trees.estimators.BoostedClassifier",
        outcomes=("classes",),
        roles=("anchors",),
        needs=(),
        tuned=GAMMA,
        option="boosted",
        gaps=True,
        description=_BOOSTING,
    ),
    Method(
        "blend-regressor",
        "estimators.blend.BlendRegressor",
        any_number=True,
        roles=("exposure",),
        option="blend",
        gaps=True,
        description=_BLEND,
    ),
    Method(
        "blend-classifier",
        "estimators.blend.BlendClassifier",
        outcomes=("classes",),
        option="blend",
        gaps=True,
        description=_BLEND,
    ),
    Method(
        "blend-survival",
        "estimators.blend_survival.BlendSurvival",
        outcomes=("survival",),
        roles=("event",),
        option="blend",
        gaps=True,
        description=_BLEND,
    ),
    Method(
        "iv",
        "models.iv.estimator.IVRegression",
        roles=("instruments", "covariates", "cluster"),
        needs=("instruments",),
        causal=True,
    ),
    Method(
        "engression",
        "models.neural.engression.Engression",
        "engression",
        outcomes=("continuous", "count"),
        needs=(),
        gaps=True,
        neural=True,
        description="A neural network that learns the whole distribution of the response.",
    ),
    Method(
        "engression-classifier",
        "models.neural.engression_classifier.EngressionClassifier",
        outcomes=("classes",),
        needs=(),
        option="engression",
        gaps=True,
        neural=True,
    ),
    Method(
        "neural-ipp",
        "models.neural.ipp.NeuralIPP",
        "neural IPP",
        tuned=PENALTY,
        neural=True,
        description="A neural network whose predictions score alike in every environment.",
    ),
    Method(
        "div",
        "models.neural.div.DIV",
        roles=("instruments", "covariates"),
        needs=("instruments",),
        neural=True,
        causal=True,
    ),
    Method("imputed", "models.imputed.Imputed", gaps=True, wrapper=True),
    Method("calibrated", "estimators.calibrated.Calibrated", roles=("anchors", "exposure", "event"), wrapper=True),
    Method("adapted", "adaptation.adapted.Adapted", wrapper=True),
)
METHODS = {method.name: method for method in _ROWS}


def methods_for(outcome: "Outcome") -> dict[str, Method]:
    """The methods that predict an outcome, by their name for `--method`. Of two with one name, the first row counts."""
    able: dict[str, Method] = {}
    is_number = not outcome.categorical and not outcome.censored
    for method in METHODS.values():
        if not method.wrapper and (outcome.name in method.outcomes or (method.any_number and is_number)):
            able.setdefault(method.command_name, method)
    return able


def method_of(model: object) -> Method | None:
    """The row of an estimator's class, or of the nearest class that it derives from; None if it is not ours."""
    for ancestor in type(model).__mro__:
        location = f"{ancestor.__module__}.{ancestor.__name__}".removeprefix("causalshift.")
        for method in METHODS.values():
            if method.location == location:
                return method
    return None
