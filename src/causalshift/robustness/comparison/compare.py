"""`compare`: every method on held-out environments."""

from typing import Any

import numpy as np
import pandas as pd

from causalshift.base.arrays import Floats
from causalshift.base.errors import ConvergenceError, InputError
from causalshift.base.progress import progress
from causalshift.base.settings import check_choice
from causalshift.core.dataset import Dataset, check_environments, prepare
from causalshift.core.protocols import Model
from causalshift.core.scikit import clone
from causalshift.core.screening import screen_dataset
from causalshift.linear.grouping import compact_moments
from causalshift.linear.moments import Moments
from causalshift.linear.pooled import Pooled, check_single_response
from causalshift.linear.protocols import Diagnosable
from causalshift.linear.reference import find_reference
from causalshift.outcomes.continuous import CONTINUOUS
from causalshift.robustness.calibration.calibrated import Calibrated
from causalshift.robustness.calibration.conformal import GUARANTEES
from causalshift.robustness.comparison.candidates import POOLED, candidates
from causalshift.robustness.comparison.result import Comparison
from causalshift.robustness.comparison.scoring import Scores, losses_by_environment, path_within, score_method
from causalshift.robustness.diagnosis.diagnose import diagnose_dataset
from causalshift.robustness.diagnosis.result import Diagnosis
from causalshift.robustness.evaluation import evaluate
from causalshift.selection.cross_fit import Fold, environment_folds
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
    trust_values: bool = False,
) -> Comparison:
    """Score each method on held-out environments, with its tuning nested inside, and recommend one.

    Parameters
    ----------
    X : array, sparse matrix or frame of shape (n, p)
    y : array or series of shape (n,)
    environment : labels of shape (n,)
    reference : label, optional
        The unshifted environment, which is never held out; by default the one in which X varies least.
    test : (X, y) or (X, y, environment), optional
        Scored once the choice is made, and never used for it.
    sample_weight : array of shape (n,), optional
    neural : bool
        Also try engression and neural IPP, which takes minutes.
    guarantee : "average" or "each"
        For the recommended model's intervals; see `Calibrated`.
    verbose : bool, optional
        Whether to show a progress bar; by default, in terminals and notebooks.
    trust_values : bool
        By default, values that look like a missing-value code, other units, a row number or a subtotal are refused.
        True says that they are real.

    Returns
    -------
    Comparison
        Print it for the verdict and the table. `.model` is the recommended model, with calibrated intervals.

    Examples
    --------
    >>> result = compare(X, y, environment=site)
    >>> result.model.predict_interval(X_new)
    """
    data = prepare(X, y, outcome=CONTINUOUS, environment=environment, sample_weight=sample_weight)
    check_single_response(data.columns)
    check_environments(data.environments.counts)
    check_choice("guarantee", guarantee, GUARANTEES)
    testing = None if test is None else _test_data(test, data)
    moments = compact_moments(data, reference)
    if not trust_values:
        screen_dataset(data)
        if testing is not None:
            screen_dataset(testing, training=False)
    if np.ptp(y_values := data.y.take()) == 0:
        raise InputError(f"y is {y_values[0, 0]:g} in every row, so there is nothing to predict. Check the target.")
    base = moments.labels[find_reference(moments, moments.masses / moments.masses.sum(), reference)]
    others = [label for label in moments.labels if label != base]
    folds = environment_folds(data.environments, data.y, others) if len(others) >= FEWEST_HELD_OUT else []
    tuned = len(others) > FEWEST_HELD_OUT

    templates = candidates(moments, base, tuned=tuned, neural=neural)
    scores, notes = _score_all(templates, data, moments if moments.separate else None, folds, verbose)
    if not tuned:
        notes.append(
            "There are too few environments to tune within each fold, so each method has one moderate setting."
        )
    models = {name: each.model for name, each in scores.items()}
    errors = pd.DataFrame({name: each.errors for name, each in scores.items()})
    paths = {name: each.path for name, each in scores.items() if not each.path.empty}
    pooled = Pooled.of(moments)
    leaks = [data.columns.features.term_names[i] for i in pooled.leaks]

    recommended = model = None
    if folds:
        # Where y is given exactly, the errors are rounding, and so are their differences.
        recommended = POOLED if leaks else errors.columns[clear_winner(errors.to_numpy(), list(errors).index(POOLED))]
        model = Calibrated(clone(models[recommended]), guarantee).calibrate(models[recommended], data, others)
    test_errors = test_intervals = None
    if testing is not None:
        test_errors = pd.DataFrame({name: _test_errors(each, testing) for name, each in models.items()})
        if model is not None and model.highest_level_ >= 0.9:
            test_intervals = evaluate(model, test[0], test[1], environment=test[2] if len(test) > 2 else None)
    diagnosed = "anchor" if recommended == "anchor" else "DRIG"
    return Comparison(
        recommended=recommended,
        model=model,
        models=models,
        reference=base,
        held_out=bool(folds),
        errors=errors,
        paths=paths,
        coefficients={name: _coefficients(models[name], paths[name], pooled.spreads[:-1]) for name in paths},
        diagnosed=diagnosed,
        diagnosis=_diagnosis(models.get(diagnosed), data),
        test_errors=test_errors,
        test_intervals=test_intervals,
        leaks=leaks,
        notes=notes,
    )


def _score_all(
    templates: dict[str, Model], data: Dataset, moments: Moments | None, folds: list[Fold], verbose: bool | None
) -> tuple[dict[str, Scores], list[str]]:
    """Each method's scores, and a note on each that failed in some fold and is left out."""
    scores, notes = {}, []
    with progress("Comparing", len(templates) * (len(folds) + 1), verbose) as advance:
        for name, template in templates.items():
            try:
                scores[name] = score_method(template, data, moments, folds, advance)
            except (InputError, ConvergenceError) as error:
                if name == POOLED:
                    raise
                notes.append(f"{name} was left out: {error}")
    return scores, notes


def _coefficients(model: Model, errors: pd.DataFrame, spreads: Floats) -> pd.DataFrame:
    """Along the path that has these `errors`, the effect of one standard deviation of each column."""
    names, path = model.columns_.features.term_names, path_within(model, errors.columns.to_numpy(float))
    if path is None:
        return pd.DataFrame(columns=names, dtype=float)
    return pd.DataFrame(path.coefs.reshape(len(path), -1) * spreads, path.values, names)


def _diagnosis(model: Model | None, data: Dataset) -> Diagnosis | None:
    if isinstance(model, Diagnosable) and (profile := model.training_statistics().profile):
        return diagnose_dataset(model, profile, data, with_response=True)
    return None


def _test_data(test: Any, data: Dataset) -> Dataset:
    if not isinstance(test, tuple | list) or len(test) not in (2, 3):
        raise InputError("test must be (X, y) or (X, y, environment).")
    environment = test[2] if len(test) > 2 else None
    testing = prepare(test[0], test[1], outcome=CONTINUOUS, environment=environment, known=data.columns)
    testing.check_finite()
    return testing


def _test_errors(model: Model, testing: Dataset) -> pd.Series:
    return losses_by_environment(model, np.reshape(model.predict(testing.X), (-1, 1)), testing)[0]
