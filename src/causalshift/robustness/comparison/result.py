"""What `compare` found, and its verdict."""

from dataclasses import dataclass

import pandas as pd

from causalshift.base.errors import listing
from causalshift.base.labels import Label
from causalshift.core.estimator import Estimator
from causalshift.core.methods import method_of
from causalshift.core.protocols import Model, Predictor
from causalshift.robustness.calibration.base import CalibratedModel
from causalshift.robustness.calibration.calibrated import unwrapped
from causalshift.robustness.calibration.held_out import HeldOut
from causalshift.robustness.diagnosis.result import Diagnosis
from causalshift.robustness.display import Result, Section
from causalshift.selection.folds import FEWEST_HELD_OUT
from causalshift.selection.rule import tail_risks


@dataclass(frozen=True, repr=False)
class Comparison(Result):
    """What `compare` found. Printing it gives the verdict and the table.

    Attributes
    ----------
    recommended : str or None
        The recommended method; None with too few environments to tell.
    model : BlendRegressor, BlendClassifier, Calibrated or None
        That method, fitted to all rows, with intervals or class sets.
    models : dict
        Every method by name, fitted to all rows.
    pooled : str
        The name of the pooled linear fit, such as least squares, from which changes are measured.
    reference : label or None
    held_out : bool
        False where `errors` and `paths` are those of the training environments.
    ordered : bool
        Whether later environments were held out from earlier ones.
    shift : float
    errors : DataFrame
        The mean loss, environments × methods.
    predictions : HeldOut or None
        The held-out rows' `y`, `environments`, and the recommended method's `mean` for them.
    paths : dict of DataFrames
        By method, the mean loss, environments × γ or λ.
    coefficients : dict of DataFrames
        By method, the effect of one standard deviation, γ or λ × columns.
    diagnosed : str
        Anchor regression if it is recommended, and otherwise DRIG.
    diagnosis : Diagnosis or None
        Of the training environments, for that method.
    test_errors, test_intervals : DataFrame or None
        With `test=`, its environments × methods, and `evaluate` of `model` on its rows.
    leaks : list of str
        Columns that together give y exactly.
    notes : list of str
    """

    recommended: str | None
    model: CalibratedModel | None
    models: dict[str, Model]
    pooled: str
    reference: Label | None
    held_out: bool
    ordered: bool
    shift: float
    errors: pd.DataFrame
    predictions: HeldOut | None
    paths: dict[str, pd.DataFrame]
    coefficients: dict[str, pd.DataFrame]
    diagnosed: str
    diagnosis: Diagnosis | None
    test_errors: pd.DataFrame | None
    test_intervals: pd.DataFrame | None
    leaks: list[str]
    notes: list[str]

    @property
    def loss_name(self) -> str:
        """The measure in `errors`, in words."""
        return self.models[self.pooled].outcome_.loss_name

    @property
    def table(self) -> pd.DataFrame:
        """One row for each method. `change` is the mean paired change from least squares, as a share of its error."""
        errors, pooled = self.errors, self.errors[self.pooled]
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
        if self.held_out and len(errors) >= FEWEST_HELD_OUT:
            table.insert(2, "tail", tail_risks(errors.to_numpy(), list(errors).index(self.pooled))[0])
        if self.test_errors is not None:
            table["test mean"], table["test worst"] = self.test_errors.mean(), self.test_errors.max()
        return table.rename_axis("method")

    @property
    def verdict(self) -> str:
        """The recommendation, in a few sentences."""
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
        if self.recommended == self.pooled:
            return f"Use {self.pooled}. On {count:,} held-out environments, nothing here beats {self.pooled} clearly."
        row, pooled = self.table.loc[self.recommended], self.table.loc[self.pooled]
        name = self.recommended + (f" ({row['setting']})" if row["setting"] else "")
        return (
            f"Use {name}. On {count:,} held-out environments its worst {self.loss_name} is {row['worst']:.4g}, "
            f"against {pooled['worst']:.4g} for {self.pooled}. "
            f"On average it is {row['mean']:.4g} against {pooled['mean']:.4g}."
        )

    @property
    def scope(self) -> str:
        """What was fitted, in words."""
        model = self.models[self.pooled]
        rows, names = model.environments_, model.columns_.features.names
        return (
            f"Trained on {sum(rows.values()):,} rows in {len(rows):,} environments, with {self.reference!r} as the "
            f"reference. The predictors are {listing(names, 20)}."
        )

    def sections(self) -> list[Section]:
        """The table, with its title and caption."""
        caption = '"change" is the mean difference from least squares, as a share of its error: -0.1 is 10% better.'
        if self.held_out:
            caption += (
                ' "tail" is a steadier stand-in for "worst". Of the methods that clearly beat least squares, the one'
                " with the lowest tail is recommended. None was fitted or tuned on the environment it is scored on."
            )
        if self.test_errors is not None:
            caption += " The test data played no part in the choice."
        title = f"{self.loss_name.capitalize()} over {'held-out' if self.held_out else 'training'} environments"
        return [Section(title, self.table, f"{caption} {self.scope}")]


def tuned_value(model: Predictor) -> tuple[str, float] | None:
    """The symbol and the value in use of the setting that trades accuracy for robustness, if the method has one."""
    model = unwrapped(model)
    method = method_of(model)
    if method is None or method.tuned is None or not isinstance(model, Estimator):
        return None
    return method.tuned.symbol, model.tuned_settings()[method.tuned.setting]


def _setting(model: Predictor) -> str:
    tuned = tuned_value(model)
    return "" if tuned is None else f"{tuned[0]} = {tuned[1]:.3g}"
