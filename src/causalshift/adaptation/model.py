"""A calibrated model that also knows how to adapt, and what loss to expect."""

from typing import Protocol, TypeVar

import numpy as np
import pandas as pd

from causalshift.adaptation.summary import HeldOutSummary
from causalshift.base.errors import InputError
from causalshift.calibration.model import CalibratedModel, CalibratedRecord


class AdaptableRecord(CalibratedRecord, Protocol):
    """The result of a fit that keeps a summary of its held-out environments."""

    @property
    def summary(self) -> HeldOutSummary | None:
        """What was learnt for `adapt` and `diagnose`; None if the model was saved without it."""


R = TypeVar("R", bound=AdaptableRecord)


class AdaptableModel(CalibratedModel[R]):
    """A model that `adapt` and `diagnose` can work from."""

    @property
    def label_plan_(self) -> pd.DataFrame:
        """The loss to expect in a new environment after `adapt` with 0, 10, 50 and 200 labels.

        `change` is from the loss without adapting, as a share of it. `environments` counts the held-out ones that had
        the rows to try it; without any, the loss is NaN. Each row takes the unlabelled rows to be given too.
        """
        summary = self.held_out_summary()
        learning_curve = summary.adaptability.learning_curve
        ratios = np.minimum(learning_curve.loss_ratios, np.nan_to_num(learning_curve.loss_ratios[0], nan=1))
        ratios[0] = np.nan_to_num(ratios[0], nan=1)
        table = {"expected loss": summary.loss_forecast.mean * ratios, "change": ratios - 1}
        return pd.DataFrame(
            table | {"environments": learning_curve.environments}, pd.Index(learning_curve.labels, name="labels")
        )

    def has_held_out_summary(self) -> bool:
        """Return whether the model can be adapted, and can tell a batch's loss. One saved by 0.1.0 cannot."""
        return self._fitted.summary is not None

    def held_out_summary(self) -> HeldOutSummary:
        """Return what the held-out environments taught for `adapt` and `diagnose`, or say why there is nothing."""
        if (summary := self._fitted.summary) is None:
            raise InputError("This model was saved before models learnt how to adapt. Fit it again.")
        return summary
