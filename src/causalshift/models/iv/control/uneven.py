"""Terms for a treatment that responds unevenly to the instruments, so that they change its spread or its shape.

The control variable v then says different things about the confounder at different values of the instruments. What
remains true is that the confounding has the same mean at all of them. So its terms are centred given the causes, and
may change with the instruments (Kim and Petrin 2022).
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import orth

from causalshift.base.arrays import Floats
from causalshift.models.iv.control.bases import TermBlock, Waves, additive

_WAVES = 8


@dataclass(frozen=True)
class Uneven:
    """Functions of the causes, in n rows."""

    basis: Floats  # (n, b) orthonormal: what terms are centred on
    of_instruments: TermBlock  # what terms may change with
    reshapes: bool  # whether the causes change more than the spread

    @classmethod
    def of(cls, causes: Floats, moved: Floats, spread: Floats, *, reshapes: bool) -> "Uneven":
        """`moved` (n,) is the instruments' part in the treatment's mean, and `spread` (n,) its relative spread."""
        # Where noise of the treatment's own widens its spread, v says that much less about the confounder.
        dilution = 1 / spread[:, None]
        basis = orth(np.hstack([additive(causes, _WAVES).columns, dilution]), rcond=1e-6)
        curves = _smooth((moved - moved.mean()) / (moved.std() or 1))
        blocks = [TermBlock.shrunk(each - each.mean(axis=0)) for each in (dilution, curves)]
        return cls(basis, TermBlock.join(blocks), reshapes)

    def centred(self, block: TermBlock) -> TermBlock:
        """The columns less their mean given the causes."""
        return TermBlock(block.columns - self.basis @ (self.basis.T @ block.columns), block.profiles)

    def changes(self, control: Floats) -> TermBlock:
        """The ways in which the instruments may change the slope and the curve of the `control` (n,)."""
        curves = _smooth(control)
        own = self.centred(TermBlock.join([TermBlock.shrunk(curves[:, :1]), TermBlock.shrunk(curves[:, 1:])]))
        products = self.of_instruments.columns[:, :, None] * own.columns[:, None]
        profiles = np.kron(self.of_instruments.profiles, own.profiles).astype(float)
        return TermBlock(products.reshape(len(control), -1), profiles)


def _smooth(values: Floats) -> Floats:
    """Standardised `values` (n,), and waves of them that are smaller the faster they are."""
    waves = Waves.over(np.array([-3.0, 3.0]), _WAVES).at(values)
    return np.column_stack([values / 3, waves.columns * np.sqrt(waves.profiles[-1])])
