"""`compare`: every method on held-out environments."""

from typing import Any

import pandas as pd
from sklearn.base import clone

from causalshift.data.arrays import Floats
from causalshift.data.dataset import Dataset, check_environments, prepare
from causalshift.data.errors import InputError
from causalshift.data.progress import progress
from causalshift.data.settings import check_choice
from causalshift.linear.grouping import compact_moments
from causalshift.linear.pooled import Pooled, check_single_response
from causalshift.linear.reference import find_reference
from causalshift.robustness.calibrated import Calibrated
from causalshift.robustness.comparison import Comparison
from causalshift.robustness.conformal import GUARANTEES
from causalshift.robustness.contest import PATHS, POOLED, Contest, along, entrants, errors_by_environment
from causalshift.robustness.diagnosing import diagnose
from causalshift.robustness.evaluation import evaluate
from causalshift.robustness.refit import environment_folds
from causalshift.selection.folds import FEWEST_HELD_OUT
from causalshift.selection.rule import clear_winner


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
    check_choice("guarantee", guarantee, GUARANTEES)
    testing = None if test is None else _test_data(test, data)
    moments = compact_moments(data, reference)
    base = moments.labels[find_reference(moments, moments.masses / moments.masses.sum(), reference)]
    others = [label for label in moments.labels if label != base]
    enough, tuned = len(others) >= FEWEST_HELD_OUT, len(others) > FEWEST_HELD_OUT
    folds = environment_folds(data.environments, data.y, others) if enough else []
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
    pooled = Pooled.of(moments)
    leaks = [data.columns.features.term_names[i] for i in pooled.leaks]
    recommended = model = None
    if enough:
        # Where y is given exactly, the errors are rounding, and so are their differences.
        recommended = POOLED if leaks else errors.columns[clear_winner(errors.to_numpy(), list(errors).index(POOLED))]
        model = Calibrated(clone(fitted[recommended]), guarantee)._calibrate(fitted[recommended], data, others)

    notes = [f"{name} was left out: {reason}" for name, reason in contest.failures.items()]
    if not tuned:
        notes.append(
            "There are too few environments to tune within each fold, so each method has one moderate setting."
        )
    test_errors = test_intervals = None
    if testing is not None:
        index = pd.Index(testing.environments.labels, name="environment")
        test_errors = pd.DataFrame({name: errors_by_environment(each, testing) for name, each in fitted.items()}, index)
        test_intervals = model and evaluate(model, test[0], test[1], environment=test[2] if len(test) > 2 else None)
    paths, diagnosed = contest.paths, "anchor" if recommended == "anchor" else "DRIG"
    return Comparison(
        recommended=recommended,
        model=model,
        models=fitted,
        reference=base,
        held_out=enough,
        errors=errors,
        paths=paths,
        coefficients={name: _coefficients(fitted[name], PATHS[name], pooled.spreads[:-1]) for name in paths},
        diagnosed=diagnosed,
        diagnosis=diagnose(fitted[diagnosed], X, y, environment) if diagnosed in fitted else None,
        test_errors=test_errors,
        test_intervals=test_intervals,
        leaks=leaks,
        notes=notes,
    )


def _coefficients(model: Any, values: Floats, spreads: Floats) -> pd.DataFrame:
    path = {value: fit.coef_.ravel() * spreads for value, fit in along(model, values).items()}
    return pd.DataFrame(path, model.coef_names_).T


def _test_data(test: Any, data: Dataset) -> Dataset:
    if not isinstance(test, tuple | list) or len(test) not in (2, 3):
        raise InputError("test must be (X, y) or (X, y, environment).")
    testing = prepare(test[0], test[1], test[2] if len(test) > 2 else None, known=data.columns)
    testing.check_finite()
    return testing
