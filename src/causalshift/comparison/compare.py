"""`compare`: every method on held-out environments."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from causalshift.adaptation.model import AdaptableModel
from causalshift.base.arrays import Floats
from causalshift.base.errors import InputError, listing
from causalshift.base.settings import check_choice
from causalshift.blend.extras import check_extras
from causalshift.calibration.conformal import GUARANTEES
from causalshift.comparison.candidates import BLEND, BOOSTING, CONSTANT, WIDE
from causalshift.comparison.contest import Contest
from causalshift.comparison.descriptions import is_neural
from causalshift.comparison.effects import Effects
from causalshift.comparison.evaluation import evaluate
from causalshift.comparison.expectations import plain_errors
from causalshift.comparison.failures import SamplingErrors
from causalshift.comparison.inputs import check_data, most_folds, named_test_arguments
from causalshift.comparison.prediction_table import prediction_table
from causalshift.comparison.recommendation import recommend, unless_clearly_beaten
from causalshift.comparison.result import Comparison
from causalshift.comparison.scoring import Scores, path_within
from causalshift.comparison.stronger_shifts import disturbance_costs, shifted_part
from causalshift.comparison.subjects import find_repeated_subjects
from causalshift.data.dataset import Dataset, prepare
from causalshift.data.estimator import check_roles_apply
from causalshift.data.protocols import Model
from causalshift.data.scikit import clone
from causalshift.data.wrapper import find_ability
from causalshift.diagnosis.diagnose import diagnose_dataset
from causalshift.diagnosis.result import Diagnosis
from causalshift.estimators.blend_model import BlendModel, check_shift
from causalshift.estimators.calibrated import Calibrated
from causalshift.models.adapter import as_given
from causalshift.models.cox.fitting import fit_cox
from causalshift.models.imputed import Imputed
from causalshift.models.linear.moments import Moments
from causalshift.models.linear.pooled import Pooled
from causalshift.models.linear.protocols import Diagnosable
from causalshift.outcomes.bounds import check_bounds, find_bounds
from causalshift.outcomes.choice import choose_outcome
from causalshift.outcomes.survival_model import horizon_for
from causalshift.stability.disturbance import find_disturbance
from causalshift.validation.cross_fit import CrossFit
from causalshift.validation.held_out import HeldOut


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
    event: Any = None,
    horizon: float | None = None,
    methods: str = "all",
    folds: int | str = "auto",
    shift: float = 1,
    ordered: bool | str = "auto",
    extra: Mapping[str, Any] | None = None,
    neural: bool = False,
    guarantee: str = "average",
    verbose: bool | None = None,
    trust_values: bool = False,
    bounds: Any = "auto",
    test_weight: Any = None,
) -> Comparison:
    """Score each method on held-out environments, and hand back the best one with calibrated intervals.

    Parameters
    ----------
    X : array, sparse matrix or frame of shape (n, p)
        It may have gaps.
    y : array, series or frame of shape (n,) or (n, k)
    environment : labels of shape (n,)
    reference : label, optional
        The unshifted environment, which is never held out. Without one, DRIG takes the one where X varies least.
    test : (X, y) or (X, y, environment), optional
        Scored once the choice is made, and never used for it. If the model fails there, the verdict starts with that.
    sample_weight, test_weight : arrays, optional
        The weights of the training rows, and those of the test rows.
    outcome : "auto", "continuous", "count", "classes" or "survival"
        "auto" means classes for text, boolean and two-valued y, a count if there is an exposure, else continuous.
    exposure : array of shape (n,), optional
        For counts. Test data then give theirs as a fourth item.
    event : array of shape (n,), optional
        With it, y is a time to event: 1 marks the event, and 0 a censored time. Test data give theirs as a fourth item.
    horizon : float, optional
        The time by which the risks of that event are scored; by default that of the median event.
    methods : "all" or "linear"
        "linear" leaves out the blend and the trees, so that the recommended model has `coef_`.
    folds : "auto", "each" or int
        "each" leaves out one environment at a time (internal-external cross-validation), and a number makes at most
        so many folds of them. The time taken grows with the folds. "auto" is four, or ten for the linear methods alone.
    shift : float
        How many times stronger, in variance, than the training shifts a new one may be; see `BlendRegressor`.
    ordered : bool or "auto"
        Whether the environments follow each other in time. "auto" says so of dates and periods.
    extra : dict, optional
        Your own scikit-learn estimators, by name. They are scored on the same folds, join the blend, and may be
        recommended.
    neural : bool
        Also try engression and neural IPP, which takes minutes.
    guarantee : "average" or "each"
        For the recommended model's intervals; see `Calibrated`.
    verbose : bool, optional
        Whether to show a progress bar; by default, in terminals and notebooks.
    trust_values : bool
        By default, values that look like a missing-value code, other units, a row number, a subtotal or a mistyped y
        are refused. True says that they are real.
    bounds : "auto" or (low, high)
        The range of y, which the recommended model keeps to; see `Calibrated`.

    Returns
    -------
    Comparison
        Print it for the verdict and the table. `.model` is the recommended model, fitted to all rows.

    Examples
    --------
    >>> result = compare(X, y, environment=site)
    >>> result.model.predict_interval(X_new)
    """
    check_choice("guarantee", guarantee, GUARANTEES)
    check_choice("methods", methods, ("all", "linear"))
    if check_shift(shift) != 1 and methods == "linear":
        raise InputError('shift applies to the blend, which methods="linear" leaves out. Remove one of them.')
    kind = choose_outcome(outcome, y, exposure, event)
    check_roles_apply(kind, exposure=exposure, event=event)
    given = {"environment": environment, "sample_weight": sample_weight, "exposure": exposure, "event": event}
    data = prepare(X, y, outcome=kind, gaps=True, ordered=ordered, **given)
    testing = named_test_arguments(test, test_weight, kind)
    test_data = None if testing is None else prepare(**testing, outcome=kind, known=data.columns, gaps=True)
    check_data(data, test_data, trust_values=trust_values)
    if kind.censored:
        data = fit_cox(data).counts

    contest = Contest(
        data,
        kind,
        reference,
        linear_only=methods == "linear",
        neural=neural,
        most_folds=most_folds(folds, data),
        horizon=horizon_for(data.columns, horizon),
    )
    if not contest.folds and ordered == "auto":  # dates, but too few of them to hold out in time
        data = replace(data, time_order=None)
        contest = replace(contest, data=data)
    extras = check_extras(extra, kind, [*contest.templates, BOOSTING, BLEND])
    calibration: dict[str, Any] = {"guarantee": guarantee, "ordered": ordered}
    if check_bounds(bounds, kind) is not None:
        find_bounds(bounds, kind, data.y.take(), data.exposure)  # refuses a y beyond them before the slow part
        calibration["bounds"] = bounds
    blend = contest.blend(shift=shift, **calibration)
    scores, notes = contest.run(blend, extras, verbose)
    models = {name: each.model for name, each in scores.items()}
    errors = pd.DataFrame({name: each.errors for name, each in scores.items()})
    paths = {name: each.path for name, each in scores.items() if not each.path.empty}
    leaks, subjects = _leaks(contest.moments), find_repeated_subjects(data)

    stronger = _under_stronger_shifts(contest, scores, errors, shift) if blend is not None else None

    recommended = model = predictions = table = plain = probe = None
    if contest.folds:
        # Where y is given exactly, the errors are rounding, and so are their differences.
        recommended = contest.pooled if leaks else _recommend(contest, models, errors, stronger)
        models[recommended] = _on_all_rows(models[recommended], data)
        model = _calibrated(models[recommended], contest, calibration)
        held_out = {name: _held_out(contest, scores[name].held_out) for name in (recommended, CONSTANT)}
        plain = pd.DataFrame({name: plain_errors(kind, each, scores[name].errors) for name, each in held_out.items()})
        predictions = held_out[recommended]
        table = prediction_table(predictions, scores[recommended].held_out.rows, model, X, sample_weight)
        if recommended != CONSTANT:
            probe = Effects.of(models[recommended], kind, data)
    test_errors = test_sampling = test_intervals = test_predictions = test_table = None
    if testing is not None and test_data is not None:
        test_errors, test_sampling = _test_errors(models, recommended, contest, test_data)
        if model is not None:
            positions = np.arange(len(test_data))
            test_predictions = contest.scorer.held_out(contest.scorer.means(model, test_data.X), test_data)
            test_table = prediction_table(test_predictions, positions, model, testing["X"], test_weight)
        if model is not None and model.highest_level_ >= 0.9 and not kind.censored:
            test_intervals = evaluate(model, **testing)
    diagnosed = "anchor" if recommended == "anchor" or "DRIG" not in models else "DRIG"
    return Comparison(
        recommended=recommended,
        model=model,
        models={name: as_given(each) for name, each in models.items()},
        extra=[name for name in extras if name in models],
        pooled=contest.pooled,
        horizon=contest.horizon,
        reference=contest.reference,
        held_out=bool(contest.folds),
        ordered=data.time_order is not None,
        shift=shift,
        errors=errors,
        stronger_errors=stronger,
        plain_errors=plain,
        predictions=predictions,
        prediction_table=table,
        probe=probe,
        paths=paths,
        coefficients={name: _coefficients(models[name], paths[name]) for name in paths},
        diagnosed=diagnosed,
        diagnosis=_diagnosis(models.get(diagnosed), contest.sampled_data),
        test_errors=test_errors,
        test_intervals=test_intervals,
        test_predictions=test_predictions,
        test_prediction_table=test_table,
        test_sampling=test_sampling,
        test_rows={} if test_data is None else test_data.environments.rows,
        leaks=leaks,
        repeated_subjects=subjects,
        notes=notes + _cautions(contest, blend, errors) + ([str(subjects)] if subjects else []),
    )


def _under_stronger_shifts(
    contest: Contest, scores: dict[str, Scores], errors: pd.DataFrame, shift: float
) -> pd.DataFrame | None:
    """The `errors` as stronger shifts would make them; None if none are asked for and no predictor is unstable."""
    data, outcome = contest.sampled_data, contest.outcome
    disturbance = find_disturbance(data, outcome, contest.reference)
    if disturbance is None and shift == 1:
        return None
    missed = pd.DataFrame({name: shifted_part(outcome, contest.data, each.held_out) for name, each in scores.items()})
    added = (shift - 1) * missed.loc[errors.index].to_numpy()
    if disturbance is not None:
        models = {name: _taking_gaps(each.model, contest.fill) for name, each in scores.items()}
        added += disturbance_costs(models, data, disturbance, shift).loc[errors.index].to_numpy()
    if contest.horizon is not None:  # these are deviances, and raise the Brier score by as large a share
        pooled = scores[contest.pooled].held_out
        rows = contest.data.subset(pooled.rows)
        added *= errors[contest.pooled].mean() / outcome.loss(rows.y.take(), rows.expected(pooled.predictions)).mean()
    return errors + added


def _recommend(contest: Contest, models: dict[str, Model], errors: pd.DataFrame, stronger: pd.DataFrame | None) -> str:
    if contest.linear_only:
        # In tiny environments the constant has the lowest tail, however much the predictors tell.
        if errors[CONSTANT].mean() > errors[contest.pooled].mean():
            errors = errors.drop(columns=CONSTANT)
        return unless_clearly_beaten(errors, contest.pooled)
    linear = [name for name in errors.mean().sort_values().index if name in contest.templates and name != CONSTANT]
    simpler = [contest.pooled, *(name for name in linear if not is_neural(models[name])), BOOSTING]
    return recommend(errors, errors if stronger is None else stronger, [name for name in simpler if name in errors])


def _on_all_rows(model: Model, data: Dataset) -> Model:
    """The model or, if it was fitted to a sample, a fit to all rows with the settings that it chose."""
    if sum(model.environments_.values()) == len(data):
        return model
    return clone(model).set_params(**model.tuned_settings()).fit_dataset(data)


def _calibrated(model: Model, contest: Contest, settings: dict[str, Any]) -> AdaptableModel:
    """A fitted model, with intervals or class sets."""
    if isinstance(model, AdaptableModel):
        return model
    chosen = _taking_gaps(model, contest.fill)
    wrapper = Calibrated(as_given(clone(chosen)), **settings)
    return wrapper.calibrate(chosen, contest.data, contest.candidates, contest.sample)


def _held_out(contest: Contest, found: CrossFit) -> HeldOut:
    return contest.scorer.held_out(found.predictions, contest.data.subset(found.rows))


def _test_errors(
    models: dict[str, Model], recommended: str | None, contest: Contest, test: Dataset
) -> tuple[pd.DataFrame, SamplingErrors | None]:
    """Each model's mean loss in each test environment, and how sure that is for the recommended one."""
    scorer = contest.scorer
    means = {name: scorer.means(_taking_gaps(model, contest.fill), test.X) for name, model in models.items()}
    errors = pd.DataFrame({name: scorer.errors(each, test) for name, each in means.items()})
    if recommended is None:
        return errors, None
    own, constant = (scorer.losses(means[name], test) for name in (recommended, CONSTANT))
    known = np.flatnonzero(~np.isnan(own))
    return errors, SamplingErrors.of(own[known], constant[known], test.subset(known))


def _cautions(contest: Contest, blend: BlendModel | None, errors: pd.DataFrame) -> list[str]:
    notes = []
    if contest.horizon and (short := [label for label in contest.plan.held_out if label not in errors.index]):
        notes.append(f"The follow-up of {listing(short)} ends before the horizon, so no Brier score counts it.")
    if not contest.conditions.tuned and len(contest.templates) > 2:
        notes.append(
            "There are too few environments to tune within each fold, so each linear method has one moderate setting."
        )
    if contest.sample is not None:
        notes.append(
            f"Methods that pass over the rows were compared on {len(contest.sample):,} of them, drawn from every "
            "environment. The recommended model then used all, so its errors may be lower than shown."
        )
    if contest.conditions.wide:
        notes.append(
            f"With over {WIDE} columns, a category's levels included, only the quicker linear methods take part."
        )
    if blend is not None and blend.caution_:
        notes.append(blend.caution_)
    return notes


def _leaks(moments: Moments | None) -> list[str]:
    """The columns that together give y exactly."""
    if moments is None or moments.columns.responses.width > 1:
        return []
    return [moments.columns.features.term_names[i] for i in Pooled.of(moments).leaks]


def _taking_gaps(model: Model, fill: Floats) -> Model:
    """A fitted model that new rows with gaps or new categories do not stop."""
    return model if model.allows_missing() else Imputed(clone(model)).wrap(model, fill)


def _coefficients(model: Model, errors: pd.DataFrame) -> pd.DataFrame:
    """Along the path that has these `errors`, the effect of one standard deviation of each column."""
    names, path = model.columns_.features.term_names, path_within(model, errors.columns.to_numpy(float))
    scales = model.feature_scales()
    if path is None or scales is None:
        return pd.DataFrame(columns=names, dtype=float)
    return pd.DataFrame(path.coefs.reshape(len(path), -1) * scales[1], path.values, names)


def _diagnosis(model: Model | None, data: Dataset) -> Diagnosis | None:
    inner = find_ability(model, Diagnosable)
    profile = None if inner is None else inner.training_statistics().profile
    return None if profile is None else diagnose_dataset(inner, profile, data, with_response=True)
