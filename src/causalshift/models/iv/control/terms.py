"""The terms of the second stage that hold one treatment."""

from dataclasses import dataclass, replace

import numpy as np

from causalshift.base.arrays import Floats
from causalshift.models.iv.control.bases import TermBlock, Waves
from causalshift.models.iv.control.breaks import Break


@dataclass(frozen=True)
class Product:
    """All products of some functions of the treatment with some functions (n, c) of its control variable."""

    of_treatment: TermBlock
    of_control: Floats

    @property
    def width(self) -> int:
        """The number of products."""
        return self.of_treatment.columns.shape[1] * self.of_control.shape[1]

    def block(self) -> TermBlock:
        """The products in each row, for functions that are taken in the same rows."""
        columns = self.of_treatment.columns[:, :, None] * self.of_control[:, None]
        profiles = np.repeat(self.of_treatment.profiles, self.of_control.shape[1], axis=1)
        return TermBlock(columns.reshape(len(columns), -1), profiles)

    def crossed(self, coef: Floats) -> Floats:
        """The sum of the products (g, n), at each of g values of the treatment with each of n of the control."""
        return self.of_treatment.columns @ coef.reshape(-1, self.of_control.shape[1]) @ self.of_control.T


@dataclass(frozen=True)
class TreatmentTerms:
    """A curve g of the treatment x, and the ways in which the control variable v may change it.

    The main part is g(x)(1 + `gain`·v), in which the confounder scales the effect. The gain is found by Gauss-Newton
    steps, each along the `previous` curve times v. Further products let v change the curve's shape.
    """

    waves: Waves
    coarse_waves: Waves
    control_waves: Waves  # for the curve of v alone
    previous: Floats  # the coefficients of the first functions of `curve`
    breaks: tuple[Break, ...] = ()
    gain: float = 0.0

    @classmethod
    def over(cls, x: Floats, v: Floats) -> "TreatmentTerms":
        """The terms from which a fit to these values starts."""
        return cls(Waves.over(x, 64), Waves.over(x, 16), Waves.over(v, 32), np.zeros(1))

    def curve(self, x: Floats) -> TermBlock:
        """The functions of which g is a sum: a line, a parabola, waves and the breaks."""
        blocks = [TermBlock.free(x[:, None]), TermBlock.shrunk(x[:, None] ** 2), self.waves.at(x)]
        return TermBlock.join(blocks + [TermBlock.shrunk(each.at(x)[:, None]) for each in self.breaks])

    def waves_profile(self) -> Floats:
        """Prior variances for the functions of `curve`, which give waves of all lengths and a variance near 1."""
        waves = 2 * self.waves.at(np.zeros(1)).profiles.mean(axis=0)
        return np.concatenate([np.zeros(2), waves, np.zeros(len(self.breaks))])

    def products(self, x: Floats, v: Floats) -> list[Product]:
        """The terms: g's own, the step in the gain, and then the further products."""
        curve, coarse, v = self.curve(x), self.coarse_waves.at(x), v[:, None]
        along = curve.columns[:, : len(self.previous)] @ self.previous
        bent = np.hstack([np.cos(v), np.sin(v), np.cos(2 * v) / 3, np.sin(2 * v) / 3])
        return [
            Product(curve, 1 + self.gain * v),
            Product(TermBlock.shrunk(along[:, None]), v),
            Product(TermBlock.join([TermBlock.shrunk(x[:, None]), coarse]), v),
            Product(coarse, bent),
        ]

    def stepped(self, coef: Floats) -> "TreatmentTerms":
        """The terms after a Gauss-Newton step, from the fitted coefficients of their products."""
        width = self.curve(np.zeros(1)).columns.shape[1]
        return replace(self, previous=coef[:width], gain=self.gain + float(coef[width]))
