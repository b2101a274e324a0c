"""The search for values that are not measurements, in a data set that came from Python."""

import numpy as np

from causalshift.base.threads import blocks
from causalshift.core.dataset import Dataset
from causalshift.tables.screening.screen import IN_PYTHON, Screen

_BLOCK_CELLS = 2**22


def screen_dataset(data: Dataset, *, training: bool = True) -> None:
    """Refuse missing-value codes and subtotal rows and, in `training` data, row numbers and other units too."""
    features, responses = data.columns.features, data.columns.responses
    numeric = {name: j for j, (name, level) in enumerate(features.terms + responses.terms) if level is None}
    screen = Screen(IN_PYTHON, responses.names, features.names if training else (), compare_units=training)
    matrix = data.X.beside(data.y)
    for rows in blocks(0, len(data), max(_BLOCK_CELLS // matrix.width, 1000)):
        block = matrix.take(rows).T.copy()

        def place(position: int, start: int = rows.start) -> str:
            row = start + position if matrix.index is None else matrix.index[start + position]
            return f"Row {row} (counting from 0)"

        environments = data.environments.subset(np.arange(rows.start, rows.stop))
        screen.see({name: block[j] for name, j in numeric.items()}, environments, place, first=rows.start == 0)
    screen.check()
