"""Terms for a treatment that responds unevenly to the instruments, so that they change its spread or its shape.

The control variable v then says different things about the confounder at different values of the instruments. What
remains true is that the confounding has the same mean at all of them. So its terms are centred given the causes, and may
change with the instruments (Kim and Petrin 2022). If they change freely, that is nonparametric two-stage least squares.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import orth

from causalshift.base.arrays import Floats
from causalshift.models.iv.control.bases import TermBlock, Waves, additive

P = dict(zw=8,vw=8,cen=8,center=True)


@dataclass(frozen=True)
class Uneven:
    """Functions (n, ...) of the causes."""

    basis: Floats  # orthonormal: what terms are centred on
    of_instruments: TermBlock  # what terms may change with

    @classmethod
    def of(cls, causes: Floats, moved: Floats, spread: Floats) -> "Uneven":
        """`moved` (n,) is the instruments' part in the treatment's mean, and `spread` (n,) its relative spread."""
        index = (moved - moved.mean()) / (moved.std() or 1)
        precision = 1 / spread - np.mean(1 / spread)
        curves = additive(index[:, None], P["zw"])
        basis = orth(np.column_stack([additive(causes, P["cen"]).columns, precision]), rcond=1e-6)
        columns = curves.columns[:, 1:] - curves.columns[:, 1:].mean(axis=0)
        sizes = np.append(0.3, np.sqrt(curves.profiles[: 2, 2:].mean(axis=0)) if len(curves.profiles) else [])
        return cls(basis, TermBlock.join([TermBlock.shrunk(precision[:, None]), TermBlock.shrunk(columns * sizes)]))

    def terms(self, block: TermBlock, control: Floats) -> TermBlock:
        """A `block` of functions of the `control` (n,), centred, and the ways in which the instruments change them."""
        waves = Waves.over(np.array([-3.0, 3.0]), P["vw"]).at(control)
        shapes = self._centred(np.column_stack([control, waves.columns * np.sqrt(2*waves.profiles[-1])]))
        z = self.of_instruments
        products = (z.columns[:, :, None] * shapes[:, None]).reshape(len(control), -1)
        by_shape = np.array([np.arange(shapes.shape[1]) == 0, np.arange(shapes.shape[1]) > 0])
        main = TermBlock(self._centred(block.columns) if P["center"] else block.columns, block.profiles)
        return TermBlock.join([main, TermBlock(products, np.kron(z.profiles, by_shape))])

    def _centred(self, columns: Floats) -> Floats:
        return columns - self.basis @ (self.basis.T @ columns)
