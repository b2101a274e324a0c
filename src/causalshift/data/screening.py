"""The search for values that are not measurements, in a data set that came from Python."""

import warnings
from dataclasses import replace

import numpy as np

from causalshift.base.errors import InputError
from causalshift.base.threads import blocks
from causalshift.data.dataset import Dataset
from causalshift.tables.screening.outliers import MOST_RESPONSES, find_outliers, tails_of
from causalshift.tables.screening.screen import IN_PYTHON, Remedies, Screen

_BLOCK_CELLS = 2**22
_MOST_WATCHED_ROWS = 1_000_000  # past it, the search would slow the quickest fits, and one row seldom decides
_EXPOSURE = " exposure"  # set apart from the names of X's columns


def screen_dataset(data: Dataset, *, training: bool = True, remedies: Remedies = IN_PYTHON) -> None:
    """Refuse missing-value codes, subtotal rows and wild responses; in `training` data, row numbers and other units."""
    features, responses = data.columns.features, data.columns.responses
    numeric = {name: j for j, (name, level) in enumerate(features.terms + responses.terms) if level is None}
    unnamed = features.names if training else ()
    screen = Screen(remedies, responses.names, unnamed, weights=[_EXPOSURE], compare_units=training)
    matrix = data.X.beside(data.y)
    for rows in blocks(0, len(data), max(_BLOCK_CELLS // matrix.width, 1000)):
        block = matrix.take(rows).T.copy()

        def place(position: int, start: int = rows.start) -> str:
            row = start + position if matrix.index is None else matrix.index[start + position]
            return f"Row {row} (counting from 0)"

        environments = data.environments.subset(np.arange(rows.start, rows.stop))
        columns = {name: block[j] for name, j in numeric.items()}
        if data.exposure is not None:
            columns[_EXPOSURE] = data.exposure[rows]
        screen.see(columns, environments, place, first=rows.start == 0)
    screen.check()


def warn_of_wild_response(data: Dataset) -> None:
    """Name the rows whose y would decide a fit alone. An estimator has no `trust_values`, so it only warns."""
    if len(data) > _MOST_WATCHED_ROWS:
        return
    # y alone is quick to search. Only a finding calls for the predictors, which may explain it.
    responses = data.y.take().T[:MOST_RESPONSES]
    if any(find_outliers(tails_of(y, {"y": y}, str), y[:, None], 0) for y in responses):
        try:
            screen_dataset(data, training=False, remedies=replace(IN_PYTHON, trust="ignore this warning"))
        except InputError as error:
            warnings.warn(str(error), stacklevel=4)
