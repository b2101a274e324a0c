"""Predictions as a plain table that lines up with the user's rows."""

from typing import Any

import numpy as np
import pandas as pd

from causalshift.base.arrays import Integers
from causalshift.data.protocols import Model
from causalshift.validation.held_out import HeldOut


def prediction_table(
    rows: HeldOut, positions: Integers, model: Model, X: Any, sample_weight: Any = None
) -> pd.DataFrame:
    """The `rows` in the order of X, and with its index. Their `positions` are among the rows that have a weight."""
    if sample_weight is not None:
        positions = np.flatnonzero(np.asarray(sample_weight, float))[positions]
    index = X.index[positions] if isinstance(X, pd.DataFrame | pd.Series) else positions
    responses, environments = model.columns_.responses, rows.environments
    columns: dict[str, Any] = {"row": positions, "environment": pd.Index(environments.labels)[environments.codes]}
    if model.outcome_.categorical:
        columns["observed"] = pd.Index(responses.classes)[rows.y.argmax(axis=1)]
        columns |= {f"probability_{label}": each for label, each in zip(responses.classes, rows.mean.T, strict=True)}
    elif rows.horizon is not None:
        columns |= {"time": rows.y[:, 0], "event": rows.y[:, 1].astype(int), rows.horizon.column: rows.mean[:, 0]}
    else:
        for name, y, mean in zip(responses.term_names, rows.y.T, rows.mean.T, strict=True):
            suffix = f"_{name}" if responses.width > 1 else ""
            columns |= {f"observed{suffix}": y, f"predicted{suffix}": mean}
    if rows.weights is not None:
        columns["weight"] = rows.weights
    return pd.DataFrame(columns, index).iloc[np.argsort(positions)]
