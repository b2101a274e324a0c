"""What `compare` found, and its verdict."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from causalshift.data.errors import listing
from causalshift.data.labels import Label
from causalshift.robustness.calibrated import Calibrated
from causalshift.robustness.contest import POOLED
from causalshift.robustness.diagnosis import Diagnosis
from causalshift.robustness.display import Result, Section
from causalshift.selection.folds import FEWEST_HELD_OUT
from causalshift.selection.rule import tail_risks


@dataclass(frozen=True, repr=False)
class Comparison(Result):
    recommended: str | None  # None with too few environments to tell
    model: Calibrated | None  # the recommended method, fitted to all rows
    models: dict[str, Any]  # every method, fitted to all rows
    reference: Label
    held_out: bool  # False where `errors` and `paths` are of the training environments
    errors: pd.DataFrame  # mean squared error: environments × methods
    paths: dict[str, pd.DataFrame]  # by method: environments × γ or λ
    coefficients: dict[str, pd.DataFrame]  # by method: γ or λ × columns, for one standard deviation of each
    diagnosed: str  # anchor regression if it is recommended, and otherwise DRIG
    diagnosis: Diagnosis | None  # of the training environments, for that method
    test_errors: pd.DataFrame | None
    test_intervals: pd.DataFrame | None  # `evaluate` of `model` on the test rows
    leaks: list[str]  # columns that together give y exactly
    notes: list[str]

    @property
    def table(self) -> pd.DataFrame:
        """One row for each method. `change` is the mean paired change from least squares, as a share of its error."""
        errors, pooled = self.errors, self.errors[POOLED]
        change = (errors.sub(pooled, axis=0) / (pooled.mean() or 1)).round(9)  # equal fits differ by rounding
        table = pd.DataFrame(
            {
                "setting": [_setting(self.models[name]) for name in errors],
                "mean": errors.mean(),
                "worst": errors.max(),
                "change": change.mean(),
                "standard error": change.sem(),
            }
        )
        if self.held_out:
            table.insert(2, "tail", tail_risks(errors.to_numpy(), list(errors).index(POOLED))[0])
        if self.test_errors is not None:
            table["test mean"], table["test worst"] = self.test_errors.mean(), self.test_errors.max()
        return table.rename_axis("method")

    @property
    def verdict(self) -> str:
        count = len(self.errors)
        if self.leaks:
            return (
                f"The response is an exact linear function of {listing(self.leaks)}, so there is nothing to compare. "
                "Unless that is known when you predict, leave it out of the predictors."
            )
        if self.recommended is None:
            return (
                f"No recommendation: choosing takes at least {FEWEST_HELD_OUT} environments to hold out, besides the "
                "reference. Look at the paths, and set γ yourself: how many times stronger, in variance, than the "
                "training shifts should the model withstand?"
            )
        if self.recommended == POOLED:
            return f"Use least squares. On {count:,} held-out environments, nothing here beats least squares clearly."
        row, pooled = self.table.loc[self.recommended], self.table.loc[POOLED]
        name = self.recommended + (f" ({row['setting']})" if row["setting"] else "")
        return (
            f"Use {name}. On {count:,} held-out environments its worst mean squared error is {row['worst']:.4g}, "
            f"against {pooled['worst']:.4g} for least squares. "
            f"On average it is {row['mean']:.4g} against {pooled['mean']:.4g}."
        )

    @property
    def scope(self) -> str:
        """What was fitted, in words."""
        model = self.models[POOLED]
        rows, names = model.environments_, model.columns_.features.names
        return (
            f"Trained on {sum(rows.values()):,} rows in {len(rows):,} environments, with {self.reference!r} as the "
            f"reference. The predictors are {listing(names, 20)}."
        )

    def sections(self) -> list[Section]:
        caption = '"change" is the mean difference from least squares, as a share of its error: -0.1 is 10% better.'
        if self.held_out:
            caption += (
                ' "tail" is a steadier stand-in for "worst". Of the methods that clearly beat least squares, the one'
                " with the lowest tail is recommended. None was fitted or tuned on the environment it is scored on."
            )
        if self.test_errors is not None:
            caption += " The test data played no part in the choice."
        title = f"Mean squared error over {'held-out' if self.held_out else 'training'} environments"
        return [Section(title, self.table, f"{caption} {self.scope}")]


def _setting(model: Any) -> str:
    symbols = {"gamma_": "γ", "penalty_": "λ", "radius_": "radius"}
    return ", ".join(
        f"{symbol} = {getattr(model, name):.3g}" for name, symbol in symbols.items() if hasattr(model, name)
    )
