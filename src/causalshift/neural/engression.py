"""Engression."""

from typing import Any, Self

from causalshift.base.errors import InputError
from causalshift.base.labels import Label
from causalshift.base.settings import check_number
from causalshift.core.dataset import Dataset
from causalshift.core.protocols import Fact
from causalshift.core.schema import Columns
from causalshift.core.state import State
from causalshift.linear.statistics import DiagnosableRegressor, TrainingStatistics
from causalshift.neural.ensemble import Ensemble
from causalshift.neural.model import NeuralModel
from causalshift.neural.records import EngressionFit


class Engression(NeuralModel[EngressionFit], DiagnosableRegressor[EngressionFit]):
    """Engression (Shen and Meinshausen, arXiv:2307.00835): a network that generates y from x and noise.

    Minimises the energy score E‖Ŷ − y‖^β − ½E‖Ŷ − Ŷ′‖^β, for y of any dimension.

    Parameters
    ----------
    random_state : int, optional
        The same seed gives the same fit on the same machine.
    beta : float
        The power β, strictly between 0 and 2.
    members : int
        Networks in the ensemble.
    width : int
        Units in each of the trunk's two layers.
    steps : int, optional
        The most mini-batch steps; by default they grow with the root of the number of rows.
    learning_rate : float
        Adam's largest step size.
    verbose : bool, optional
        Whether to show a progress bar; by default, in terminals and notebooks.

    Attributes
    ----------
    single_index_ : bool
        Whether y = g(aᵀx + noise) fitted as well as the full network, and was kept.

    Examples
    --------
    >>> from causalshift import Engression
    >>> from causalshift.datasets import make_preadditive_system
    >>> X, y = make_preadditive_system("square").sample(2000, random_state=0)
    >>> model = Engression(random_state=0).fit(X, y)
    >>> model.sample([[3.0]], 5).shape
    (1, 5)
    """

    __metadata_request__fit = {"environment": False}  # noqa: RUF012

    def __init__(
        self,
        random_state: Any = None,
        beta: float = 1.0,
        members: int = 2,
        width: int = 64,
        steps: int | None = None,
        learning_rate: float = 0.01,
        verbose: bool | None = None,
    ) -> None:
        self.random_state = random_state
        self.beta = beta
        self.members = members
        self.width = width
        self.steps = steps
        self.learning_rate = learning_rate
        self.verbose = verbose

    def fit(self, X: Any, y: Any, *, environment: Any = None, sample_weight: Any = None) -> Self:
        """Fit the distribution of y given X.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)
            A frame's text and categorical columns count as categories.
        y : array or frame of shape (n,) or (n, k)
        environment : array or series of shape (n,), optional
            It is recorded for `diagnose`, and has no effect on the fit.
        sample_weight : array of shape (n,), optional

        Returns
        -------
        self
        """
        return self._fit_inputs(X, y, environment=environment, sample_weight=sample_weight)

    def fit_dataset(self, data: Dataset) -> Self:
        """Fit to rows that are already checked, and return the estimator."""
        from causalshift.neural.engression_fit import fit_engression

        power = check_number("beta", self.beta)
        if not 0 < power < 2:
            raise InputError(f"beta must lie strictly between 0 and 2 for the score to be proper, not {self.beta}.")
        self._record = fit_engression(data, power, self._training_settings(data))
        return self

    @property
    def single_index_(self) -> bool:
        """Whether y = g(aᵀx + noise) fitted as well as the full network, and was kept."""
        return self._fitted.single_index

    def _facts(self) -> dict[str, Fact]:
        meaning = "whether a curve of one weighted sum of the predictors was enough"
        return {"single_index": Fact(self.single_index_, meaning)}

    def _write_record(self, *, statistics: bool) -> State:
        fit = self._fitted
        return {
            "ensemble": fit.ensemble.state(),
            "single_index": fit.single_index,
            "statistics": fit.statistics.state(statistics=statistics),
        }

    def _read_record(self, state: State, columns: Columns, rows: dict[Label, int]) -> EngressionFit:
        inputs, outputs = columns.features.width, columns.responses.width
        return EngressionFit(
            columns=columns,
            rows=rows,
            statistics=TrainingStatistics.from_state(state["statistics"], columns),
            ensemble=Ensemble.from_state(state["ensemble"], inputs=inputs, outputs=outputs),
            single_index=bool(state["single_index"]),
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
