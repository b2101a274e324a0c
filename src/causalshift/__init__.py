"""Prediction that holds up in a new environment."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from causalshift.data.methods import METHODS

__version__ = "0.3.0.dev0"

# Names load on first use: scikit-learn alone takes a second to import.
_LOCATIONS = [
    *(method.location for method in METHODS.values()),
    "base.errors.ConvergenceError",
    "base.errors.InputError",
    "base.threads.limit_threads",
    "models.linear.moments.Moments",
    "stability.icp.InvariantCausalPrediction",
    "stability.selector.StableSelector",
    "adaptation.adapt.adapt",
    "comparison.compare.compare",
    "diagnosis.diagnose.diagnose",
    "comparison.evaluation.evaluate",
    "comparison.external_validation.validate",
    "validation.splitter.EnvironmentSplit",
    "validation.summary.Validation",
    "storage.files.load",
    "storage.files.save",
    "tables.reading.read_table",
]
_MODULES = {location.rpartition(".")[2]: location.rpartition(".")[0] for location in _LOCATIONS}
_PACKAGES = ("datasets", "report")
__all__ = [*_MODULES, *_PACKAGES]

if TYPE_CHECKING:  # the same names, for type checkers and editors
    from causalshift import datasets as datasets
    from causalshift import report as report
    from causalshift.adaptation.adapt import adapt as adapt
    from causalshift.adaptation.adapted import Adapted as Adapted
    from causalshift.base.errors import ConvergenceError as ConvergenceError
    from causalshift.base.errors import InputError as InputError
    from causalshift.base.threads import limit_threads as limit_threads
    from causalshift.comparison.compare import compare as compare
    from causalshift.comparison.evaluation import evaluate as evaluate
    from causalshift.comparison.external_validation import validate as validate
    from causalshift.diagnosis.diagnose import diagnose as diagnose
    from causalshift.estimators.blend import BlendClassifier as BlendClassifier
    from causalshift.estimators.blend import BlendRegressor as BlendRegressor
    from causalshift.estimators.blend_survival import BlendSurvival as BlendSurvival
    from causalshift.estimators.calibrated import Calibrated as Calibrated
    from causalshift.models.cox.estimator import AnchorCox as AnchorCox
    from causalshift.models.glm.estimators import AnchorClassifier as AnchorClassifier
    from causalshift.models.glm.estimators import AnchorGlmRegressor as AnchorGlmRegressor
    from causalshift.models.glm.estimators import AnchorPoisson as AnchorPoisson
    from causalshift.models.imputed import Imputed as Imputed
    from causalshift.models.ipp.estimator import IPP as IPP
    from causalshift.models.iv.estimator import IVRegression as IVRegression
    from causalshift.models.linear.adaptive import AdaptiveDRIG as AdaptiveDRIG
    from causalshift.models.linear.baselines import Constant as Constant
    from causalshift.models.linear.baselines import GroupDRO as GroupDRO
    from causalshift.models.linear.baselines import LeastSquares as LeastSquares
    from causalshift.models.linear.dro import DivergenceDRO as DivergenceDRO
    from causalshift.models.linear.dro import WassersteinDRO as WassersteinDRO
    from causalshift.models.linear.estimators import DRIG as DRIG
    from causalshift.models.linear.estimators import AnchorRegression as AnchorRegression
    from causalshift.models.linear.moments import Moments as Moments
    from causalshift.models.neural.div import DIV as DIV
    from causalshift.models.neural.engression import Engression as Engression
    from causalshift.models.neural.engression_classifier import EngressionClassifier as EngressionClassifier
    from causalshift.models.neural.ipp import NeuralIPP as NeuralIPP
    from causalshift.models.trees.estimators import BoostedClassifier as BoostedClassifier
    from causalshift.models.trees.estimators import BoostedRegressor as BoostedRegressor
    from causalshift.stability.icp import InvariantCausalPrediction as InvariantCausalPrediction
    from causalshift.stability.selector import StableSelector as StableSelector
    from causalshift.storage.files import load as load
    from causalshift.storage.files import save as save
    from causalshift.tables.reading import read_table as read_table
    from causalshift.validation.splitter import EnvironmentSplit as EnvironmentSplit
    from causalshift.validation.summary import Validation as Validation
else:

    def __getattr__(name: str) -> Any:
        if name in _PACKAGES:
            return import_module(f"causalshift.{name}")
        if name in _MODULES:
            return getattr(import_module(f"causalshift.{_MODULES[name]}"), name)
        raise AttributeError(f"module 'causalshift' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
