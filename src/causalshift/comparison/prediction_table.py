"""Predictions as a plain table that lines up with the user's rows."""

from typing import Any

import numpy as np
import pandas as pd

from causalshift.base.arrays import Integers
from causalshift.data.protocols import Model
from causalshift.validation.held_out import HeldOut


def prediction_table(rows: HeldOut, positions: Integers, index: "pd.Index[Any]", model: Model) -> pd.DataFrame:
    """The `rows`, which lie at these `positions` of a table with that `index`, in the table's order."""
    responses, environments = model.columns_.responses, rows.environments
    columns: dict[str, Any] = {"row": positions, "environment": pd.Index(environments.labels)[environments.codes]}
    if model.outcome_.categorical:
        columns["observed"] = pd.Index(responses.classes)[rows.y.argmax(axis=1)]
        columns |= {f"probability_{label}": each for label, each in zip(responses.classes, rows.mean.T, strict=True)}
    else:
        for name, y, mean in zip(responses.term_names, rows.y.T, rows.mean.T, strict=True):
            suffix = f"_{name}" if responses.width > 1 else ""
            columns |= {f"observed{suffix}": y, f"predicted{suffix}": mean}
    if rows.weights is not None:
        columns["weight"] = rows.weights
    return pd.DataFrame(columns, index[positions]).iloc[np.argsort(positions)]
