"""Engression."""

from collections.abc import Mapping
from typing import Any, Self

import pandas as pd

from causalshift.base.errors import InputError
from causalshift.base.settings import check_number
from causalshift.data.dataset import Dataset
from causalshift.data.protocols import Fact, Outcome
from causalshift.models.neural.engression_model import EngressionModel
from causalshift.models.neural.joint import Joint
from causalshift.models.neural.model import NeuralRegressor
from causalshift.models.neural.records import EngressionFit
from causalshift.models.neural.responses import MixedEncoder
from causalshift.outcomes.continuous import CONTINUOUS
from causalshift.outcomes.counts import COUNTS
from causalshift.outcomes.distributions.base import Distribution


class Engression(NeuralRegressor[EngressionFit], EngressionModel):
    """Engression (Shen and Meinshausen, arXiv:2307.00835): a network that generates y from x and noise.

    Minimises the energy score E‖Ŷ − y‖^β − ½E‖Ŷ − Ŷ′‖^β, for y of any dimension. Discrete responses are drawn first, by
    a network that minimises their log loss, and the others given them. For one column of classes, there is
    `EngressionClassifier`.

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
    outcome : "continuous", "count" or "ordered", or a dict from some columns of y to those or "classes"
        What the numeric responses are. An ordered one, such as a rating, takes only the values that training had, and
        so does any column with two values. Text and categorical columns are classes, ordered if their type is.

    Attributes
    ----------
    single_index_ : bool
        Whether y = g(aᵀx + noise) fitted as well as the full network, and was kept.
    response_names_ : list of str
        The name of each column of the predictions.

    Examples
    --------
    >>> from causalshift import Engression
    >>> from causalshift.datasets import make_preadditive_system
    >>> X, y = make_preadditive_system("square").sample(2000, random_state=0)
    >>> model = Engression(random_state=0).fit(X, y)
    >>> model.sample([[3.0]], 5).shape
    (1, 5)
    """

    def __init__(
        self,
        random_state: Any = None,
        beta: float = 1.0,
        members: int = 2,
        width: int = 64,
        steps: int | None = None,
        learning_rate: float = 0.01,
        verbose: bool | None = None,
        outcome: str | Mapping[str, str] = "continuous",
    ) -> None:
        self.random_state = random_state
        self.beta = beta
        self.members = members
        self.width = width
        self.steps = steps
        self.learning_rate = learning_rate
        self.verbose = verbose
        self.outcome = outcome

    @property
    def outcome_(self) -> Outcome:
        """The kind of response. Several responses are scored as numbers, whatever they are."""
        several = self.__sklearn_is_fitted__() and self.columns_.responses.width > 1
        return COUNTS if self.outcome == "count" and not several else CONTINUOUS

    def fit(self, X: Any, y: Any, *, environment: Any = None, sample_weight: Any = None) -> Self:
        """Fit the distribution of y given X.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)
            It may have gaps. A frame's text and categorical columns count as categories.
        y : array or frame of shape (n,) or (n, k)
            A column of labels stands for one 0/1 column each in all predictions; `response_names_` lists them.
        environment : array or series of shape (n,), optional
            It is recorded for `diagnose`, and has no effect on the fit.
        sample_weight : array of shape (n,), optional

        Returns
        -------
        self
        """
        encoder = MixedEncoder(self.outcome)
        return self._fit_inputs(X, y, outcome=encoder, environment=environment, sample_weight=sample_weight)

    def fit_dataset(self, data: Dataset) -> Self:
        """Fit to rows that are already checked, and return the estimator."""
        return self._fit_responses(data, self.outcome, data.columns.responses.orders, self._power())

    def _power(self) -> float:
        power = check_number("beta", self.beta)
        if not 0 < power < 2:
            raise InputError(f"beta must lie strictly between 0 and 2 for the score to be proper, not {self.beta}.")
        return power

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
        fit, columns = self._fitted, self.columns_
        x = fit.inputs.apply(self._checked_design(X))
        if fit.chains is not None:
            return Joint(fit.chains, fit.ensemble, x, width=columns.responses.width, flat=columns.flat)
        from causalshift.models.neural.sampling import Generated

        assert fit.ensemble is not None
        return Generated(fit.ensemble, x, flat=columns.flat)

    def sample_frame(self, X: Any, random_state: Any = None) -> pd.DataFrame:
        """Draw one row of y for each row of X, with the columns that y had.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)
        random_state : int or Generator, optional

        Returns
        -------
        DataFrame of shape (n, k)
            Labels come as categorical columns of text.
        """
        schema = self.columns_.responses
        draws = self.sample(X, 1, random_state).reshape(-1, schema.width)
        blocks = [draws[:, terms] for terms in schema.slices]
        columns = {
            name: pd.Categorical.from_codes(block.argmax(axis=1), list(levels)) if levels else block[:, 0]
            for name, levels, block in zip(schema.names, schema.levels, blocks, strict=True)
        }
        return pd.DataFrame(columns, X.index if isinstance(X, pd.DataFrame) else None)

    @property
    def response_names_(self) -> list[str]:
        """The name of each column of the predictions; a class's is "column=class"."""
        return self.columns_.responses.term_names

    @property
    def single_index_(self) -> bool:
        """Whether y = g(aᵀx + noise) fitted as well as the full network, and was kept."""
        return self._fitted.single_index

    def _facts(self) -> dict[str, Fact]:
        meaning = "whether a curve of one weighted sum of the predictors was enough"
        return {"single_index": Fact(self.single_index_, meaning)}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
