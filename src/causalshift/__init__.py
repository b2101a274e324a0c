"""Prediction that holds up in a new environment."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from causalshift import datasets as datasets
    from causalshift import report as report
    from causalshift.data.errors import ConvergenceError as ConvergenceError
    from causalshift.data.errors import InputError as InputError
    from causalshift.data.files.reading import read_table as read_table
    from causalshift.linear.adaptive import AdaptiveDRIG as AdaptiveDRIG
    from causalshift.linear.baselines import Constant as Constant
    from causalshift.linear.baselines import DivergenceDRO as DivergenceDRO
    from causalshift.linear.baselines import GroupDRO as GroupDRO
    from causalshift.linear.baselines import LeastSquares as LeastSquares
    from causalshift.linear.baselines import WassersteinDRO as WassersteinDRO
    from causalshift.linear.estimators import DRIG as DRIG
    from causalshift.linear.estimators import AnchorRegression as AnchorRegression
    from causalshift.linear.moments import Moments as Moments
    from causalshift.neural.div import DIV as DIV
    from causalshift.neural.engression import Engression as Engression
    from causalshift.neural.ipp import NeuralIPP as NeuralIPP
    from causalshift.probabilistic.ipp import IPP as IPP
    from causalshift.robustness.calibrated import Calibrated as Calibrated
    from causalshift.robustness.comparing import compare as compare
    from causalshift.robustness.diagnosing import diagnose as diagnose
    from causalshift.robustness.evaluation import evaluate as evaluate
    from causalshift.storage.files import load as load
    from causalshift.storage.files import save as save

__version__ = "0.1.0"

# Names load on first use: scikit-learn alone takes a second to import.
_HOMES = {
    "AnchorRegression": "linear.estimators",
    "ConvergenceError": "data.errors",
    "DRIG": "linear.estimators",
    "DIV": "neural.div",
    "Engression": "neural.engression",
    "NeuralIPP": "neural.ipp",
    "IPP": "probabilistic.ipp",
    "InputError": "data.errors",
    "Moments": "linear.moments",
    "AdaptiveDRIG": "linear.adaptive",
    "Constant": "linear.baselines",
    "DivergenceDRO": "linear.baselines",
    "GroupDRO": "linear.baselines",
    "LeastSquares": "linear.baselines",
    "WassersteinDRO": "linear.baselines",
    "Calibrated": "robustness.calibrated",
    "compare": "robustness.comparing",
    "diagnose": "robustness.diagnosing",
    "evaluate": "robustness.evaluation",
    "load": "storage.files",
    "read_table": "data.files.reading",
    "save": "storage.files",
}
_PACKAGES = ("datasets", "report")
__all__ = [*_HOMES, *_PACKAGES]


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"causalshift.{name}")
    if name in _HOMES:
        return getattr(import_module(f"causalshift.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'causalshift' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
