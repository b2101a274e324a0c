"""Models around other models, and how their abilities are reached."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar

from causalshift.base.arrays import Floats
from causalshift.base.labels import Label
from causalshift.data.estimator import Estimator, R
from causalshift.data.protocols import Model, Summary, Wraps


def find_ability(model: object, ability: type) -> Any:
    """A fitted model or, failing that, the outermost one inside it that meets the protocol `ability`; else None."""
    while not isinstance(model, ability):
        if not isinstance(model, Wraps):
            return None
        model = model.wrapped(ability)
    return model


def rows_for_ability(model: object, ability: type, X: Any) -> Any:
    """The rows X (n, p), as they reach the model that `find_ability` finds."""
    while not isinstance(model, ability) and isinstance(model, Wraps):
        X, model = model.passed_on(X), model.wrapped(ability)
    return X


def unwrapped(model: Model) -> Model:
    """The fitted model inside `Calibrated`, `Adapted` and `Imputed`, or the model itself."""
    while isinstance(model, Wrapper):
        model = model.wrapped()
    return model


class Wrapper(Estimator[R]):
    """A model around another, which it answers for. A subclass gives `estimator_`."""

    _shares_attributes: ClassVar[bool] = False  # whether fitted attributes, such as `coef_`, are read from inside

    @property
    @abstractmethod
    def estimator_(self) -> Any:
        """The fitted estimator inside."""

    def wrapped(self, ability: type = object) -> Model:
        """Return the fitted model inside, which any `ability` may be asked of."""
        return self.estimator_

    def passed_on(self, X: Any) -> Any:
        """Return X (n, p) as the wrapped model gets it."""
        return X

    def kept_in_training(self) -> list[Label]:
        """Return the labels of the environments that the wrapped model never holds out."""
        return self.wrapped().kept_in_training()

    def feature_scales(self) -> Floats | None:
        """Return the wrapped model's training mean and standard deviation (2, p) of X's columns, if it keeps them."""
        return self.wrapped().feature_scales()

    def summary(self) -> Summary:
        """Return the wrapped model's summary."""
        return self.wrapped().summary()

    if not TYPE_CHECKING:  # a type checker must go on rejecting names that the wrapper lacks

        def __getattr__(self, name: str) -> Any:
            # A property that raises NotFittedError, which is an AttributeError, also leads here.
            if self._shares_attributes and name.endswith("_") and not name.startswith("_") and name != "estimator_":
                return getattr(self.estimator_, name)
            return object.__getattribute__(self, name)
