"""Engression."""

from typing import Any, Self

from causalshift.data.dataset import Dataset, prepare
from causalshift.data.errors import InputError
from causalshift.data.settings import check_number
from causalshift.neural.ensemble import GeneratorFit
from causalshift.neural.model import NeuralModel


class Engression(NeuralModel[GeneratorFit]):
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
    verbose : bool, optional
        Whether to show a progress bar; by default, in terminals and notebooks.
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

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any, *, environment: Any = None, sample_weight: Any = None) -> Self:
        """Fit to X (n, p) and y (n,) or (n, k). `environment` is recorded, and has no effect on the fit."""
        return self._fit(prepare(X, y, environment, sample_weight))

    def _fit(self, data: Dataset) -> Self:
        from causalshift.neural.engression_fit import fit_engression

        if not 0 < check_number("beta", self.beta) < 2:
            raise InputError(f"beta must lie strictly between 0 and 2 for the score to be proper, not {self.beta}.")
        self._record = fit_engression(data, float(self.beta), self._effort(data))
        return self

    @property
    def single_index_(self) -> bool:
        """Whether y = g(aᵀx + noise) fitted as well as the full network, and was kept."""
        return self._fitted.single_index
