"""Invariant probabilistic prediction with a generator network."""

from typing import Any

from causalshift.data.dataset import Dataset
from causalshift.data.settings import check_choice
from causalshift.neural.ensemble import GeneratorFit
from causalshift.neural.model import NeuralModel
from causalshift.probabilistic.invariance import check_invariance_data
from causalshift.probabilistic.invariant_model import InvariantModel


class NeuralIPP(InvariantModel[GeneratorFit], NeuralModel[GeneratorFit]):
    """IPP (Henzi, Shen, Law and Bühlmann, arXiv:2309.10083) with a network that generates y from x and noise.

    Minimises meanₑ Rₑ + λ·varₑ Rₑ, where Rₑ is the mean score in environment e.

    Parameters
    ----------
    penalty : "auto" or a number
        λ, chosen by "auto" as in `IPP`.
    scoring_rule : "scrps" or "crps"
    random_state, members, width, steps, learning_rate, verbose
        As in `Engression`. `steps` applies to the pooled fit, and again to each λ.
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

    def _prepare(self, data: Dataset) -> Any:
        from causalshift.neural.ipp_fit import Trainer

        check_choice("scoring_rule", self.scoring_rule, ("scrps", "crps"))
        check_invariance_data(data.columns, data.environments.counts)
        return Trainer(data, self.scoring_rule, self._effort(data))

    def _along(self, training: Any, rising: list[float]) -> list[GeneratorFit]:
        return list(training.path(rising))

    def _auto(self, training: Any) -> GeneratorFit:
        return training.auto()
