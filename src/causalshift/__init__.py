"""Prediction that holds up in a new environment."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from causalshift.core.methods import METHODS

__version__ = "0.3.0.dev0"

# Names load on first use: scikit-learn alone takes a second to import.
_LOCATIONS = [
    *(method.location for method in METHODS.values()),
    "base.errors.ConvergenceError",
    "base.errors.InputError",
    "base.threads.limit_threads",
    "linear.moments.Moments",
    "robustness.adaptation.adapt.adapt",
    "robustness.comparison.compare.compare",
    "robustness.diagnosis.diagnose.diagnose",
    "robustness.evaluation.evaluate",
    "selection.splitter.EnvironmentSplit",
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
    from causalshift.base.errors import ConvergenceError as ConvergenceError
    from causalshift.base.errors import InputError as InputError
    from causalshift.base.threads import limit_threads as limit_threads
    from causalshift.iv.estimator import IVRegression as IVRegression
    from causalshift.linear.adaptive import AdaptiveDRIG as AdaptiveDRIG
    from causalshift.linear.baselines import Constant as Constant
    from causalshift.linear.baselines import GroupDRO as GroupDRO
    from causalshift.linear.baselines import LeastSquares as LeastSquares
    from causalshift.linear.dro import DivergenceDRO as DivergenceDRO
    from causalshift.linear.dro import WassersteinDRO as WassersteinDRO
    from causalshift.linear.estimators import DRIG as DRIG
    from causalshift.linear.estimators import AnchorRegression as AnchorRegression
    from causalshift.linear.glm.estimators import AnchorClassifier as AnchorClassifier
    from causalshift.linear.glm.estimators import AnchorPoisson as AnchorPoisson
    from causalshift.linear.moments import Moments as Moments
    from causalshift.neural.div import DIV as DIV
    from causalshift.neural.engression import Engression as Engression
    from causalshift.neural.engression_classifier import EngressionClassifier as EngressionClassifier
    from causalshift.neural.ipp import NeuralIPP as NeuralIPP
    from causalshift.probabilistic.ipp import IPP as IPP
    from causalshift.robustness.adaptation.adapt import adapt as adapt
    from causalshift.robustness.adaptation.adapted import Adapted as Adapted
    from causalshift.robustness.blend.estimators import BlendClassifier as BlendClassifier
    from causalshift.robustness.blend.estimators import BlendRegressor as BlendRegressor
    from causalshift.robustness.calibration.calibrated import Calibrated as Calibrated
    from causalshift.robustness.comparison.compare import compare as compare
    from causalshift.robustness.diagnosis.diagnose import diagnose as diagnose
    from causalshift.robustness.evaluation import evaluate as evaluate
    from causalshift.robustness.imputed import Imputed as Imputed
    from causalshift.selection.splitter import EnvironmentSplit as EnvironmentSplit
    from causalshift.storage.files import load as load
    from causalshift.storage.files import save as save
    from causalshift.tables.reading import read_table as read_table
    from causalshift.trees.estimators import BoostedClassifier as BoostedClassifier
    from causalshift.trees.estimators import BoostedRegressor as BoostedRegressor
else:

    def __getattr__(name: str) -> Any:
        if name in _PACKAGES:
            return import_module(f"causalshift.{name}")
        if name in _MODULES:
            return getattr(import_module(f"causalshift.{_MODULES[name]}"), name)
        raise AttributeError(f"module 'causalshift' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
