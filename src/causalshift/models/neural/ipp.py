"""Invariant probabilistic prediction with a generator network."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from causalshift.base.arrays import Floats
from causalshift.base.settings import check_choice
from causalshift.data.dataset import Dataset
from causalshift.models.ipp.invariance import check_invariance_data
from causalshift.models.ipp.invariant_model import InvariantModel, PathPoint
from causalshift.models.neural.model import NeuralRegressor
from causalshift.models.neural.records import NeuralIPPFit
from causalshift.outcomes.distributions.base import Distribution

if TYPE_CHECKING:
    from causalshift.models.neural.ipp_fit import Trainer


class NeuralIPP(InvariantModel[NeuralIPPFit, "Trainer"], NeuralRegressor[NeuralIPPFit]):
    """IPP (Henzi, Shen, Law and Bühlmann, arXiv:2309.10083) with a network that generates y from x and noise.

    Minimises meanₑ Rₑ + λ·varₑ Rₑ, where Rₑ is the mean score in environment e. A network has no slopes, so the
    `.coefs` and `.intercepts` of a `path` are those of the least-squares line through each model's predicted means.

    Parameters
    ----------
    penalty : "auto" or float
        λ, chosen by "auto" as in `IPP`.
    scoring_rule : "scrps" or "crps"
        The score whose mean is the risk.
    random_state : int, optional
        The same seed gives the same fit on the same machine.
    members : int
        Networks in the ensemble.
    width : int
        Units in each of the trunk's two layers.
    steps : int, optional
        Mini-batch steps for the pooled fit, and again for each λ; by default they grow with the root of the rows.
    learning_rate : float
        Adam's largest step size.
    verbose : bool, optional
        Whether to show a progress bar; by default, in terminals and notebooks.

    Attributes
    ----------
    penalty_ : float
        The λ in use.
    risks_ : Series
        Rₑ by environment, on a sample of the training rows.
    objective_ : float
        The objective at those risks.
    p_value_ : float
        Of Welch's test of equal risks.
    held_out_ : HeldOutRisks or None
        The risks that "auto" chose by, if it had to hold environments out.

    Examples
    --------
    >>> from causalshift import NeuralIPP
    >>> from causalshift.datasets import make_location_scale_system
    >>> X, y, environment = make_location_scale_system(0).sample(500, random_state=1)
    >>> model = NeuralIPP(penalty=10, random_state=0).fit(X, y, environment=environment)
    >>> model.predict_interval(X[:3]).shape
    (3, 2)
    """

    def __init__(
        self,
        penalty: float | str = "auto",
        scoring_rule: str = "scrps",
        random_state: Any = None,
        members: int = 2,
        width: int = 32,
        steps: int | None = None,
        learning_rate: float = 0.01,
        verbose: bool | None = None,
    ) -> None:
        self.penalty = penalty
        self.scoring_rule = scoring_rule
        self.random_state = random_state
        self.members = members
        self.width = width
        self.steps = steps
        self.learning_rate = learning_rate
        self.verbose = verbose

    def _prepare(self, data: Dataset) -> "Trainer":
        from causalshift.models.neural.ipp_fit import Trainer

        check_choice("scoring_rule", self.scoring_rule, ("scrps", "crps"))
        check_invariance_data(data.columns, data.environments.counts)
        return Trainer(data, self.scoring_rule, self._training_settings(data))

    def _fit_at(self, training: "Trainer", penalty: float) -> NeuralIPPFit:
        return training.fit_at(penalty)

    def _fit_auto(self, training: "Trainer") -> NeuralIPPFit:
        return training.fit_auto()

    def _fit_path(self, training: "Trainer", rising: Sequence[float]) -> list[PathPoint[NeuralIPPFit]]:
        return training.fit_path(rising)

    def predict_distribution(self, X: Any) -> Distribution:
        """Predict the distribution of y for each row.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)
            A frame's columns are matched by name, and any others are ignored.

        Returns
        -------
        Distribution
            One for each of the n rows. Its summaries come from about 512 fixed draws a row.
        """
        from causalshift.models.neural.sampling import Generated

        ensemble = self._fitted.ensemble
        return Generated(ensemble, ensemble.inputs.apply(self._checked_design(X)), flat=self.columns_.flat)

    def feature_scales(self) -> Floats | None:
        """Return the training mean and standard deviation (2, p) of X's columns."""
        inputs = self._fitted.ensemble.inputs
        return np.array([inputs.center, inputs.scale])
