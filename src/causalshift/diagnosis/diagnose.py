"""`diagnose`: how environments differ, where a model is protected, and whether a new batch is covered."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from causalshift.adaptation.model import AdaptableModel
from causalshift.base.arrays import Floats, rows_by_code
from causalshift.base.errors import InputError
from causalshift.base.threads import blas_for
from causalshift.data.dataset import Dataset, check_indexes, prepare
from causalshift.data.estimator import Estimator
from causalshift.data.gaps import fill_gaps
from causalshift.data.inputs import to_matrix
from causalshift.data.methods import method_of
from causalshift.data.partial_labels import has_label, labelled_rows
from causalshift.data.protocols import Model, Predictor
from causalshift.data.schema import Schema
from causalshift.data.wrapper import find_ability, unwrapped
from causalshift.diagnosis.far_values import FarColumn, far_columns
from causalshift.diagnosis.findings import far_finding
from causalshift.diagnosis.harm import Checkup
from causalshift.diagnosis.result import AT_FAULT, BEYOND, LIKE, UNUSUAL, Diagnosis
from causalshift.models.linear.differences import differences
from causalshift.models.linear.directions import Directions
from causalshift.models.linear.grouping import compact_moments
from causalshift.models.linear.profile import ShiftProfile
from causalshift.models.linear.protocols import Diagnosable
from causalshift.outcomes.continuous import CONTINUOUS
from causalshift.outcomes.counts import COUNTS
from causalshift.outcomes.survival_model import labels_as_counts

_MOST_BATCH_CELLS = 2**23


def diagnose(
    model: Predictor,
    X: Any,
    y: Any = None,
    environment: Any = None,
    *,
    sample_weight: Any = None,
    exposure: Any = None,
    event: Any = None,
) -> Diagnosis:
    """Tell whether a fitted model can be trusted in new batches of rows.

    Each batch gets one of three answers: it is like training; it lies beyond training, so that its expected loss is a
    guess; or a column is at fault. A blend, or `Calibrated` around any estimator, also gives the expected loss and,
    with labels, tests calibration. Every causalshift model tells how far a batch lies from the training data, and which
    γ would bound its error. The class of shifts for that is the model's own for anchor regression and DRIG, and DRIG's
    for any other model.

    Parameters
    ----------
    model : a fitted causalshift estimator other than `DIV` and `IVRegression`
    X : array, sparse matrix or frame of shape (n, p)
    y : array, series or frame of shape (n,) or (n, k), optional
        With it, the actual loss and coverage are reported. Without it, a shift in y alone goes unseen. NaN or
        None marks a row without a label. Label rows at random, not by their outcome.
    environment : labels of shape (n,), optional
        Each environment is a batch. Without labels, all rows are one.
    sample_weight : array of shape (n,), optional
    exposure : array of shape (n,), optional
        For a model of counts that was fitted with one. Without it, y is not used, and every exposure counts as 1.
    event : array of shape (n,), optional
        For a model of a time to event, whose y is the times.

    Returns
    -------
    Diagnosis
        Print it for the verdict and the tables.

    Examples
    --------
    >>> diagnose(model, X_new).batches[["answer", "expected loss", "reason"]]
    """
    check_indexes(X=X, y=y, event=event)
    if isinstance(model, Estimator):
        y, exposure = labels_as_counts(model, X, y, event, exposure)
    complete = y if y is not None and has_label(y).all() else None  # moments are compared over whole rows only
    if not (isinstance(model, AdaptableModel) and model.has_held_out_summary()):
        fitted, profile = _model_and_profile(model)
        data = _new_rows(model, X, complete, environment=environment, sample_weight=sample_weight)
        found = diagnose_dataset(fitted, profile, data, with_response=complete is not None)
        unchecked = "Only means, variances and far values were checked."
        if y is not None and complete is None:
            unchecked += " Some rows have no label, so y was not used."
        answers = _by_distance(found.batches, data, far_columns(fitted, data.X))
        return replace(found, batches=found.batches.join(answers), unchecked=unchecked)

    data = _new_rows(model, X, complete, environment=environment, sample_weight=sample_weight, exposure=exposure)
    lacks_exposure = exposure is None and model.columns_.exposure is not None
    if y is None or lacks_exposure:
        labels = None
    else:
        labels = _partial_labels(model, y, len(data), sample_weight) if complete is None else data.y.take()
    checkup, inner = Checkup(model, data, labels), find_ability(model, Diagnosable)
    harm = checkup.table()
    harm.insert(0, "n", data.environments.counts)
    if inner is not None and inner.training_statistics().profile:
        found = diagnose_dataset(*_model_and_profile(inner), data, with_response=complete is not None)
        harm = harm.join(found.batches.drop(columns="n"))
    else:
        nothing = pd.DataFrame()
        found = Diagnosis(None, harm, nothing, nothing, nothing, compared="training", with_response=labels is not None)
    unchecked = checkup.unchecked()
    if y is not None and lacks_exposure:
        unchecked = f"{unchecked} y was not used, since its exposure was not given.".strip()
    return replace(found, batches=harm, loss_name=model.outcome_.loss_name, unchecked=unchecked)


def _partial_labels(model: AdaptableModel, y: Any, count: int, sample_weight: Any) -> Floats | None:
    """The labels (n, k) of the `count` rows that have some weight, with NaN for an absent one. None if all are."""
    weighed = np.ones(count, bool) if sample_weight is None else np.asarray(sample_weight, float) > 0
    rows, given = labelled_rows(model.outcome_, model.columns_.responses, y, len(weighed))
    labels = np.full((len(weighed), given.shape[1]), np.nan)
    labels[rows] = given
    return labels[weighed] if len(rows) else None


def _by_distance(batches: pd.DataFrame, data: Dataset, far: list[FarColumn]) -> pd.DataFrame:
    """What stands in for the expected loss and the answer, where a model was not checked on held-out environments."""
    answers = []
    for rows, unusual, along in zip(
        rows_by_code(data.environments.codes), batches["unusual"], batches["along"], strict=True
    ):
        answer, reason = LIKE, ""
        if column := next((each for each in far if each.marked[rows].any()), None):
            values = column.values(data.X.subset(rows[column.marked[rows]]))
            finding = far_finding(column.name, values, column.center, len(rows))
            answer, reason = AT_FAULT, f"{finding.text}. {finding.remedy}."
        elif unusual:
            answer, reason = BEYOND, f"The batch lies unusually far from the training data, along {along}."
        answers.append({"expected loss": np.nan, "answer": answer, "alarm": answer != LIKE, "reason": reason})
    return pd.DataFrame(answers, batches.index)


def _new_rows(model: Any, X: Any, y: Any, **given: Any) -> Dataset:
    """The checked rows. Without y, they have zeros in its place."""
    check_indexes(X=X, **given)
    columns, outcome = model.columns_, COUNTS if model.outcome_.censored else model.outcome_
    gaps = model.allows_missing()
    if y is None:
        y, outcome = np.zeros(to_matrix(X, "X", columns.features, gaps=gaps)[0].length), CONTINUOUS
        columns = replace(columns, responses=Schema.numbered("y", 1))
    data = prepare(X, y, outcome=outcome, known=columns, gaps=gaps, ordered=False, **given)
    data.check_finite(gaps=gaps)
    return data


def diagnose_dataset(model: Model, profile: ShiftProfile, data: Dataset, *, with_response: bool) -> Diagnosis:
    """`diagnose`, for rows that are already checked."""
    # A count grows with its exposure, and a rate's spread shrinks with it, so either would show shifts that are none.
    has_exposure = model.columns_.exposure is not None or model.outcome_.censored
    with_response = with_response and not has_exposure
    features, responses = (each.term_names for each in profile.watched.columns.schemas[:2])
    names = features + responses if with_response else features
    data = profile.watched.dataset(replace(data, X=fill_gaps(data.X, profile.mean[: data.X.width])))
    gamma = model.tuned_settings().get("gamma")
    in_force = 1 if gamma is None else gamma

    with blas_for(len(names)):
        space = Directions.of(profile.shifts, names)
        of_x = Directions.of(profile.shifts, features) if with_response else space
        batches = _cover_batches(space, data)
    usual = profile.stretches[int(with_response)]
    batches.insert(0, "n", data.environments.counts)
    batches.insert(3, "rank", np.searchsorted(usual, batches["stretch"] * (1 - 1e-6)) / len(usual))
    batches.insert(4, "unusual", (batches["rank"] >= UNUSUAL) & (batches["stretch"] > 1))
    batches.insert(5, "covered", np.isfinite(batches["gamma"]) & (batches["gamma"] <= in_force))

    directions = _directions(of_x, in_force)
    several = 1 < len(data.environments.labels) < len(data)
    if several:
        differing = differences(compact_moments(data), len(names), data).table(names)
    else:
        differing = profile.differences.table(features + responses)
    return Diagnosis(
        gamma=gamma,
        batches=batches,
        directions=directions,
        loadings=pd.DataFrame(of_x.patterns, features, directions.index),
        differences=differing,
        compared="given" if several else "training",
        with_response=with_response,
        has_exposure=has_exposure,
    )


def _model_and_profile(model: Any) -> tuple[Model, ShiftProfile]:
    if (inner := find_ability(model, Diagnosable)) is not None:
        return inner, inner.training_statistics().required_profile()
    name, method = type(unwrapped(model)).__name__, method_of(unwrapped(model))
    if method is not None and method.causal:
        raise InputError(
            f"{name} predicts under interventions, not in new environments, so it has no training shifts to compare "
            "a batch with. To compare batches, diagnose LeastSquares() fitted to the same rows."
        )
    raise InputError(
        f"diagnose needs a causalshift model that keeps a summary of its training data, and {name} is not one. "
        "Wrap it in Calibrated, and fit that with the environments."
    )


def _cover_batches(space: Directions, data: Dataset) -> pd.DataFrame:
    """`Directions.cover` for each environment, on a sample of the rows of a very large one."""
    rng, side = np.random.default_rng(0), len(space.names)
    most = max(_MOST_BATCH_CELLS // side, 10_000)
    covers = []
    for rows in rows_by_code(data.environments.codes):
        if len(rows) > most:
            rows = np.sort(rng.choice(rows, most, replace=False))
        covers.append(
            space.cover(data.joint.take(rows)[:, :side], None if data.weights is None else data.weights[rows])
        )
    return pd.DataFrame(covers, pd.Index(data.environments.labels, name="batch"))


def _directions(space: Directions, gamma: float) -> pd.DataFrame:
    with np.errstate(invalid="ignore"):
        tolerated = np.where(space.strength == 0, 1, 1 + (gamma - 1) * space.strength)
    table = {
        "columns": list(map(space.name, space.patterns.T)),
        "shifted share": np.maximum(space.strength, 0),
        "variance tolerated": np.maximum(tolerated, 0),
        "protected": tolerated > 1,
    }
    return pd.DataFrame(table, pd.RangeIndex(1, len(tolerated) + 1, name="direction"))
