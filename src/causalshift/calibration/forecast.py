"""What a calibrated model expects of some rows."""

from dataclasses import dataclass, replace

from causalshift.base.arrays import Floats, Integers
from causalshift.data.matrix import Matrix, no_columns
from causalshift.validation.held_out import HeldOut


@dataclass(frozen=True)
class Forecast:
    """Rows with their predictions, and the size of error to expect in each."""

    X: Matrix  # has no columns if the model is another library's, and X is of a kind that we cannot read
    mean: Floats  # (n, k) at each row's exposure; for classes, the calibrated probabilities
    scale: Floats  # (n, k) proportional to the error's size; 1 for classes
    exposure: Floats | None = None  # (n,)
    widening: Floats | None = None  # (n, k) the factor in `scale` that is due to a row being unusual

    @classmethod
    def of(cls, held_out: HeldOut, mean: Floats, scale: Floats) -> "Forecast":
        """The held-out rows with their calibrated means and the scale of their errors, both (r, k)."""
        return cls(held_out.X or no_columns(len(mean)), mean, scale, held_out.exposure)

    def __len__(self) -> int:
        return len(self.mean)

    @property
    def rate(self) -> Floats:
        """The mean (n, k) for an exposure of 1."""
        return self.mean if self.exposure is None else self.mean / self.exposure[:, None]

    def subset(self, rows: Integers) -> "Forecast":
        """Some rows, given by position."""
        exposure = None if self.exposure is None else self.exposure[rows]
        widening = None if self.widening is None else self.widening[rows]
        return Forecast(self.X.subset(rows), self.mean[rows], self.scale[rows], exposure, widening)

    def without_widening(self) -> "Forecast":
        """The same rows with the errors that they would have if none were unusual."""
        return self if self.widening is None else replace(self, scale=self.scale / self.widening, widening=None)
