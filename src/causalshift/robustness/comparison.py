"""Every method on held-out environments, and an honest verdict."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from causalshift.data.dataset import Dataset, check_environments, prepare
from causalshift.data.errors import InputError, check_choice
from causalshift.data.labels import Label
from causalshift.data.progress import progress
from causalshift.linear.grouping import compact_moments
from causalshift.linear.pooled import Pooled, check_single_response
from causalshift.linear.reference import find_reference
from causalshift.robustness.calibrated import Calibrated
from causalshift.robustness.contest import PATHS, POOLED, Contest, along, entrants, errors_by_environment
from causalshift.robustness.diagnosis import Diagnosis, diagnose
from causalshift.robustness.display import Result
from causalshift.robustness.evaluation import evaluate
from causalshift.robustness.refit import environment_folds
from causalshift.selection.folds import FEWEST_HELD_OUT
from causalshift.selection.rule import clear_winner

_FOLDS = 10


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
    diagnosis: Diagnosis | None  # of the training environments, for DRIG
    test_errors: pd.DataFrame | None
    test_intervals: pd.DataFrame | None  # `evaluate` of `model` on the test rows
    notes: list[str]

    @property
    def table(self) -> pd.DataFrame:
        """One row for each method. `change` is the mean paired change from least squares, as a share of its error."""
        errors, pooled = self.errors, self.errors[POOLED]
        change = errors.sub(pooled, axis=0) / (pooled.mean() or 1)
        table = pd.DataFrame(
            {
                "setting": [_setting(self.models[name]) for name in errors],
                "mean": errors.mean(),
                "worst": errors.max(),
                "change": change.mean(),
                "standard error": change.sem(),
            }
        )
        if self.test_errors is not None:
            table["test mean"], table["test worst"] = self.test_errors.mean(), self.test_errors.max()
        return table.rename_axis("method")

    @property
    def verdict(self) -> str:
        count = len(self.errors)
        if self.recommended is None:
            return (
                f"No recommendation: choosing takes at least {FEWEST_HELD_OUT} environments to hold out, besides the "
                "reference. Look at the paths, and set γ yourself: how many times stronger, in variance, than the "
                "training shifts should the model withstand?"
            )
        if self.recommended == POOLED:
            return f"On {count:,} held-out environments, nothing here beats least squares by more than chance. Use it."
        row, pooled = self.table.loc[self.recommended], self.table.loc[POOLED]
        name = self.recommended + (f" ({row['setting']})" if row["setting"] else "")
        return (
            f"Use {name}. On {count:,} held-out environments its worst mean squared error is {row['worst']:.4g}, "
            f"against {pooled['worst']:.4g} for least squares. "
            f"On average it is {row['mean']:.4g} against {pooled['mean']:.4g}."
        )

    def sections(self) -> dict[str, pd.DataFrame]:
        return {f"Mean squared error over {'held-out' if self.held_out else 'training'} environments": self.table}


def compare(
    X: Any,
    y: Any,
    *,
    environment: Any = None,
    reference: Any = None,
    test: Any = None,
    sample_weight: Any = None,
    neural: bool = False,
    guarantee: str = "average",
    verbose: bool | None = None,
) -> Comparison:
    """Score each method on held-out environments, with its tuning nested inside, and recommend one.

    Parameters
    ----------
    reference : label, optional
        The unshifted environment, which is never held out; by default the one in which X varies least.
    test : (X, y) or (X, y, environment), optional
        Scored once the choice is made, and never used for it.
    neural : bool
        Also try engression and neural IPP, which takes minutes.
    guarantee : "average" or "each"
        For the recommended model's intervals; see `Calibrated`.
    verbose : bool, optional
        Whether to show a progress bar; by default, in terminals and notebooks.
    """
    data = prepare(X, y, environment, sample_weight)
    check_single_response(data.columns)
    check_environments(data.environments.counts)
    check_choice("guarantee", guarantee, ("average", "each"))
    testing = None if test is None else _test_data(test, data)
    moments = compact_moments(data, reference)
    base = moments.labels[find_reference(moments, moments.masses / moments.masses.sum(), reference)]
    others = [label for label in moments.labels if label != base]
    enough, tuned = len(others) >= FEWEST_HELD_OUT, len(others) > FEWEST_HELD_OUT
    folds = environment_folds(data.environments, others, _FOLDS) if enough else []
    models = entrants(moments, base, tuned=tuned, neural=neural)
    separate = moments if len(moments.scatter) == len(moments.labels) else None

    with progress("Comparing", len(models) * (len(folds) + 1), verbose) as advance:
        contest = Contest(models, advance)
        fitted = contest.fit(data, separate)
        for rows in folds:
            contest.hold_out(data, separate, rows)
        if not enough:
            contest.score(fitted, data)
    errors = contest.errors
    fitted = {name: fitted[name] for name in errors}
    recommended = model = None
    if enough:
        recommended = errors.columns[clear_winner(errors.to_numpy(), list(errors).index(POOLED))]
        model = Calibrated(clone(fitted[recommended]), guarantee)._calibrate(fitted[recommended], data, others)

    notes = [f"{name} was left out: {reason}" for name, reason in contest.failures.items()]
    if not tuned:
        notes.append(
            "There are too few environments to tune within each fold, so each method has one value set in advance."
        )
    test_errors = test_intervals = None
    if testing is not None:
        index = pd.Index(testing.environments.labels, name="environment")
        test_errors = pd.DataFrame({name: errors_by_environment(each, testing) for name, each in fitted.items()}, index)
        test_intervals = model and evaluate(model, test[0], test[1], environment=test[2] if len(test) > 2 else None)
    spreads = np.sqrt(np.diag(Pooled.of(moments).objective.pooled))[:-1]
    coefficients = {
        name: pd.DataFrame(
            {value: fit.coef_.ravel() * spreads for value, fit in along(fitted[name], PATHS[name]).items()},
            fitted[name].coef_names_,
        ).T
        for name in contest.paths
    }
    shifted = fitted[recommended] if recommended in ("anchor", "DRIG") else fitted.get("DRIG")
    diagnosis = shifted and diagnose(shifted, X, y, environment)
    return Comparison(
        recommended,
        model,
        fitted,
        base,
        enough,
        errors,
        contest.paths,
        coefficients,
        diagnosis,
        test_errors,
        test_intervals,
        notes,
    )


def _test_data(test: Any, data: Dataset) -> Dataset:
    if not isinstance(test, tuple | list) or len(test) not in (2, 3):
        raise InputError("test must be (X, y) or (X, y, environment).")
    testing = prepare(test[0], test[1], test[2] if len(test) > 2 else None, known=data.columns)
    testing.check_finite()
    return testing


def _setting(model: Any) -> str:
    symbols = {"gamma_": "γ", "penalty_": "λ", "radius_": "radius"}
    return ", ".join(
        f"{symbol} = {getattr(model, name):.3g}" for name, symbol in symbols.items() if hasattr(model, name)
    )
