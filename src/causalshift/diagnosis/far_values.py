"""Values that a model cannot have learnt from: far outside its training data, or a missing-value code."""

from dataclasses import dataclass

import numpy as np

from causalshift.base.arrays import Floats, Mask
from causalshift.base.threads import blocks
from causalshift.data.matrix import Matrix
from causalshift.data.predictor_columns import predictor_values
from causalshift.data.protocols import Model
from causalshift.tables.screening.codes import extremes_of

FAR = 20  # standard deviations; by Chebyshev's inequality, at most one training row in FAR² lay so far out
_ORDINARY = 3  # standard deviations
_BLOCK_CELLS = 2**22


@dataclass(frozen=True)
class FarColumn:
    """A predictor that has far values."""

    name: str
    position: int
    marked: Mask  # (n,) the rows that have one
    center: float  # an ordinary value

    def values(self, X: Matrix) -> Floats:
        """This column (n,) of some rows."""
        return predictor_values(X, np.array([self.position]))[:, 0]


def far_columns(model: Model, X: Matrix) -> list[FarColumn]:
    """`far_values`, with each column's training mean or, if the model keeps none, the median of its other values."""
    features, scales, found = model.columns_.features, model.feature_scales(), []
    for name, marked in far_values(model, X).items():
        position = features.names.index(name)
        if scales is None:
            center = np.nanmedian(predictor_values(X, np.array([position]))[~marked])
        else:
            center = scales[0, features.slices[position].start]
        found.append(FarColumn(name, position, marked, float(center)))
    return found


def far_values(model: Model, X: Matrix) -> dict[str, Mask]:
    """For each numeric column that has any, the rows (n,) whose value is far out or looks like a missing-value code."""
    terms, scales = model.columns_.features.terms, model.feature_scales()
    numeric = [j for j, (_, level) in enumerate(terms) if level is None]
    training_rows = sum(model.environments_.values())
    found: dict[str, Mask] = {}
    for rows in blocks(0, X.length, max(_BLOCK_CELLS // max(X.width, 1), 1000)):
        block = X.take(rows)
        for j in numeric:
            values = block[:, j]
            if scales is None:
                suspects = extremes_of(values, str).apart()
            else:
                suspects = _suspects(values, scales[0, j], scales[1, j], training_rows)
            if suspects:
                found.setdefault(terms[j][0], np.zeros(X.length, bool))[rows] = np.isin(values, suspects)
    return found


def _suspects(values: Floats, mean: float, spread: float, training_rows: int) -> list[float]:
    """The distinct values to mark, in a column that had this mean and standard deviation in training.

    A model keeps no minimum or maximum, as each is one row's value. But the squared deviations of its n training rows
    sum to n variances (Samuelson's inequality), so far values within that sum may be its own, as a rare flag's 1 is.
    """
    extremes, reach = extremes_of(values, str), FAR * spread + 1e-9 * abs(mean)
    # A batch with a narrow range can leave a 99 standing apart that was ordinary in training.
    codes = [code for code in extremes.apart() if code < 0 or abs(code - mean) > _ORDINARY * spread]
    codes += [code for code in extremes.codes if code != -1 and abs(code - mean) > reach]
    far = np.unique(values[np.abs(values - mean) > reach])
    distances, limit = np.abs(far - mean), 1.001 * np.sqrt(training_rows) * spread
    possible = distances <= limit
    if np.linalg.norm(distances[possible]) <= limit:
        far = far[~possible]
    return codes + far.tolist()
