"""The members' weights in each row, which depend on how unusual the row is."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from causalshift.base.arrays import Floats

REGIMES = ("ordinary", "far", "disturbed", "disturbed and far")
UNDISTURBED = 2  # the first regimes, and the only ones unless some predictor is unstable


@dataclass(frozen=True)
class Combiner:
    """One set of weights for each regime. A row takes from each as far as it is of that kind.

    Far from the training rows, one member that runs away can spoil the mean with however small a weight. So there the
    mean becomes Student's t estimate of location, by a few reweighting steps.
    """

    weights: Annotated[Floats, "regimes, members"]
    degrees_of_freedom: float = 6.0  # fewer follow the majority more closely, also where it is wrong
    steps: int = 4

    def mix(self, predictions: Floats, novelty: Floats) -> tuple[Floats, Floats]:
        """The mean (n, k) of the members' predictions (n, k, M) and their spread about it, at this novelty (n, 2).

        The spread is at the weights that a row would have if it were not far: those for far rows rest on a few
        members, which agree however wrong they are.
        """
        far, disturbed = excess(novelty).T
        weights = self._weights_at(far, disturbed)
        mean, rows = np.einsum("nkm,nm->nk", predictions, weights), np.flatnonzero(far)
        for _ in range(self.steps if len(rows) else 0):
            distances = np.abs(predictions[rows] - mean[rows, :, None]).sum(axis=1)
            scales = np.maximum((distances * weights[rows]).sum(axis=1, keepdims=True), np.finfo(float).tiny)
            outlying = distances * np.sqrt(far[rows, None] / self.degrees_of_freedom)
            robust = weights[rows] * (scales / np.hypot(scales, outlying)) ** 2
            mean[rows] = np.einsum("nkm,nm->nk", predictions[rows], robust / robust.sum(axis=1, keepdims=True))
        squares = (predictions - mean[..., None]) ** 2
        return mean, np.sqrt(np.einsum("nkm,nm->nk", squares, self._weights_at(0 * far, disturbed)))

    def is_sound(self) -> bool:
        """Whether the weights are those of the regimes, and the steps few."""
        return len(self.weights) in (1, UNDISTURBED, len(REGIMES)) and 0 <= self.steps <= 100

    def _weights_at(self, far: Floats, disturbed: Floats) -> Floats:
        shares = [(1 - far) * (1 - disturbed), far * (1 - disturbed), (1 - far) * disturbed, far * disturbed]
        return np.column_stack(shares[: len(self.weights)]) @ self.weights


def excess(novelty: Floats) -> Floats:
    """0 for a novelty up to 1, which is usual in training, and from there rising towards 1."""
    return 1 - 1 / np.maximum(novelty, 1)
