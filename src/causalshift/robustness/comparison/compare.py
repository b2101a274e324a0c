"""`compare`: every method on held-out environments."""

from dataclasses import replace
from typing import Any

import pandas as pd

from causalshift.base.arrays import Floats
from causalshift.base.errors import ConvergenceError, InputError
from causalshift.base.labels import Label, find_label
from causalshift.base.progress import progress
from causalshift.base.settings import check_choice
from causalshift.core.dataset import Dataset, prepare
from causalshift.core.estimator import Estimator
from causalshift.core.gaps import column_means, fill_gaps, has_gaps
from causalshift.core.protocols import Model, Predictor
from causalshift.core.scikit import clone
from causalshift.linear.grouping import compact_moments
from causalshift.linear.moments import Moments
from causalshift.linear.pooled import Pooled
from causalshift.linear.protocols import Diagnosable
from causalshift.linear.reference import find_reference
from causalshift.outcomes.choice import choose_outcome
from causalshift.outcomes.continuous import CONTINUOUS
from causalshift.robustness.calibration.calibrated import Calibrated, unwrapped
from causalshift.robustness.calibration.conformal import GUARANTEES
from causalshift.robustness.comparison.candidates import Contest, linear_candidates
from causalshift.robustness.comparison.inputs import check_data, named_test_arguments
from causalshift.robustness.comparison.result import Comparison
from causalshift.robustness.comparison.scoring import Scorer, path_within
from causalshift.robustness.diagnosis.diagnose import diagnose_dataset
from causalshift.robustness.diagnosis.result import Diagnosis
from causalshift.robustness.evaluation import evaluate
from causalshift.robustness.imputed import Imputed
from causalshift.selection.cross_fit import environment_folds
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
    outcome: str = "auto",
    exposure: Any = None,
    neural: bool = False,
    guarantee: str = "average",
    verbose: bool | None = None,
    trust_values: bool = False,
) -> Comparison:
    """Score each method on held-out environments, with its tuning nested inside, and recommend one.

    Parameters
    ----------
    X : array, sparse matrix or frame of shape (n, p)
        It may have gaps.
    y : array, series or frame of shape (n,) or (n, k)
    environment : labels of shape (n,)
    reference : label, optional
        The unshifted environment, which is never held out; by default the one in which X varies least.
    test : (X, y) or (X, y, environment), optional
        Scored once the choice is made, and never used for it.
    sample_weight : array of shape (n,), optional
    outcome : "auto", "continuous", "count" or "classes"
        "auto" means classes for text, boolean and two-valued y, a count if there is an exposure, else continuous.
    exposure : array of shape (n,), optional
        For counts. Test data then give theirs as a fourth item.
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
    check_choice("guarantee", guarantee, GUARANTEES)
    kind = choose_outcome("count" if outcome == "auto" and exposure is not None else outcome, y)
    if exposure is not None and kind.name != "count":
        raise InputError('An exposure applies to counts only. Leave it out, or set outcome="count".')
    given = {"environment": environment, "sample_weight": sample_weight, "exposure": exposure}
    data = prepare(X, y, outcome=kind, gaps=True, **given)
    testing = None if test is None else named_test_arguments(test)
    test_data = None if testing is None else prepare(**testing, outcome=kind, known=data.columns, gaps=True)
    check_data(data, test_data, trust_values=trust_values)

    fill = column_means(data.X, data.weights)
    moments = None
    if kind == CONTINUOUS and data.X.width < len(data):
        moments = compact_moments(replace(data, X=fill_gaps(data.X, fill)), reference)
    base = _reference(data, moments, reference)
    others = [label for label in data.environments.labels if label != base]
    folds = environment_folds(data.environments, data.y, others) if len(others) >= FEWEST_HELD_OUT else []
    training = len(data.environments.labels) - max((len(fold.labels) for fold in folds), default=0)
    contest = Contest(kind, moments, base, training, neural)
    templates = linear_candidates(contest, data)
    gaps = has_gaps(data.X)
    if gaps:  # fill-ins are then learnt inside each fold, so the moments of all rows are of no use
        templates = {name: each if each.takes_gaps() else Imputed(each) for name, each in templates.items()}
    pooled = list(templates)[1]

    scores, notes = {}, []
    with progress("Comparing", len(templates), verbose) as advance:
        scorer = Scorer(data, kind, folds, moments if moments and moments.separate and not gaps else None, advance)
        for name, template in templates.items():
            try:
                scores[name] = scorer.own(template)
            except (InputError, ConvergenceError) as error:
                if name == pooled:
                    raise
                notes.append(f"{name} was left out: {error}")
    if not contest.tuned:
        notes.append(
            "There are too few environments to tune within each fold, so each method has one moderate setting."
        )
    models: dict[str, Any] = {name: each.model for name, each in scores.items()}
    errors = pd.DataFrame({name: each.errors for name, each in scores.items()})
    paths = {name: each.path for name, each in scores.items() if not each.path.empty}
    leaks = _leaks(moments)

    recommended = model = None
    if folds:
        # Where y is given exactly, the errors are rounding, and so are their differences.
        recommended = pooled if leaks else errors.columns[clear_winner(errors.to_numpy(), list(errors).index(pooled))]
        chosen = _taking_gaps(models[recommended], fill)
        model = Calibrated(clone(chosen), guarantee).calibrate(chosen, data, others)
    test_errors = test_intervals = None
    if testing is not None and test_data is not None:
        means = {name: _taking_gaps(each, fill).predict_mean(test_data.X) for name, each in models.items()}
        test_errors = pd.DataFrame({name: scorer.errors(mean, test_data) for name, mean in means.items()})
        if model is not None and model.highest_level_ >= 0.9:
            test_intervals = evaluate(model, **testing)
    diagnosed = "anchor" if recommended == "anchor" or "DRIG" not in models else "DRIG"
    return Comparison(
        recommended=recommended,
        model=model,
        models=models,
        pooled=pooled,
        reference=base,
        held_out=bool(folds),
        errors=errors,
        paths=paths,
        coefficients={name: _coefficients(models[name], paths[name]) for name in paths},
        diagnosed=diagnosed,
        diagnosis=_diagnosis(models.get(diagnosed), data),
        test_errors=test_errors,
        test_intervals=test_intervals,
        leaks=leaks,
        notes=notes,
    )


def _reference(data: Dataset, moments: Moments | None, named: Any) -> Label | None:
    """The environment that is never held out: the one named or, for DRIG's sake, the one that varies least."""
    labels = data.environments.labels
    if named is not None:
        return labels[find_label(named, labels, "reference")]
    return None if moments is None else labels[find_reference(moments, moments.masses / moments.masses.sum(), None)]


def _leaks(moments: Moments | None) -> list[str]:
    """The columns that together give y exactly."""
    if moments is None or moments.columns.responses.width > 1:
        return []
    return [moments.columns.features.term_names[i] for i in Pooled.of(moments).leaks]


def _taking_gaps(model: Model, fill: Floats) -> Model:
    """A fitted model that new rows with gaps or new categories do not stop."""
    return model if model.takes_gaps() else Imputed(clone(model)).wrap(model, fill)


def _coefficients(model: Model, errors: pd.DataFrame) -> pd.DataFrame:
    """Along the path that has these `errors`, the effect of one standard deviation of each column."""
    names, path = model.columns_.features.term_names, path_within(model, errors.columns.to_numpy(float))
    scales = model.feature_scales()
    if path is None or scales is None:
        return pd.DataFrame(columns=names, dtype=float)
    return pd.DataFrame(path.coefs.reshape(len(path), -1) * scales[1], path.values, names)


def _diagnosis(model: Predictor | None, data: Dataset) -> Diagnosis | None:
    inner = model and unwrapped(model)
    if isinstance(inner, Estimator) and isinstance(inner, Diagnosable):
        profile = inner.training_statistics().profile
        return None if profile is None else diagnose_dataset(inner, profile, data, with_response=True)
    return None
