"""`adapt`: a general model, fitted to one new environment."""

from typing import Any

from causalshift.adaptation.adapted import Adapted
from causalshift.adaptation.fitting import ModelUpdate, from_unlabelled, looks_picked, with_labels
from causalshift.adaptation.model import AdaptableModel
from causalshift.adaptation.narrowing import local_calibration
from causalshift.base.errors import InputError
from causalshift.base.threads import serial_blas
from causalshift.data.dataset import check_exposure_given, check_indexes
from causalshift.data.partial_labels import labelled_rows
from causalshift.outcomes.survival_model import labels_as_counts


def adapt(model: AdaptableModel, X: Any, y: Any = None, *, exposure: Any = None, event: Any = None) -> Adapted:
    """Adapt a model to one new environment, from its unlabelled rows and from as many labels as there are.

    No training data are needed. Unlabelled rows are used only if they helped in the held-out training environments.
    Labels always count: a little where chance explains their errors, and in full where it does not.

    Parameters
    ----------
    model : a fitted blend, or `Calibrated` around any estimator
        `compare` returns one. A model that is already adapted starts again from the general one.
    X : array, sparse matrix or frame of shape (n, p)
        The environment's rows: all, or a random sample.
    y : array, series or frame of shape (n,) or (n, k), optional
        NaN or None marks a row without a label. Label rows at random, not by their outcome. With several responses, a
        row counts as labelled if it has them all.
    exposure : array of shape (n,), optional
        For a model of counts that was fitted with one.
    event : array of shape (n,), optional
        For a model of a time to event, whose y is the times. Censored rows count as labelled, and must be among them.

    Returns
    -------
    Adapted
        A model for this environment alone. `changes_` says what was changed, and what gain to expect.

    Examples
    --------
    >>> local = adapt(model, X_site, y_site)
    >>> print(local.changes_)
    >>> local.predict_interval(X_site)
    """
    general = general_model(model)
    adaptability = general.held_out_summary().adaptability
    check_indexes(X=X, y=y, exposure=exposure, event=event)
    y, exposure = labels_as_counts(general, X, y, event, exposure)
    forecast = general.forecast(X, exposure)
    rows, labels = labelled_rows(general.outcome_, general.columns_.responses, y, len(forecast))
    if len(rows):
        check_exposure_given(general.columns_, exposure)

    widened = general.admitting(labels)
    bounds_yield = widened is not general
    if bounds_yield:
        general, forecast = widened, widened.forecast(X, exposure)
    labelled, left_out = forecast.subset(rows), None
    with serial_blas:
        if len(rows) == len(forecast) and general.outcome_.categorical and looks_picked(labelled, labels):
            update = ModelUpdate()  # the rows were picked by their class, so their means mislead too
        else:
            update = from_unlabelled(adaptability, forecast)
        if len(rows):
            if update.coef is None and len(rows) == len(forecast):
                update = ModelUpdate()  # no word about unlabelled rows, where there are none
            update, left_out = with_labels(update, adaptability, labelled, labels, general.calibration().bounds)
    if isinstance(model, Adapted) and model.changed_:
        update = update.noting(
            "This replaces the earlier adaptation, whose labels count only if they were given again."
        )
    if bounds_yield:
        update = update.noting("Some labels lie beyond a bound that training suggested, so that bound is dropped.")
    calibration, narrowing = local_calibration(general.calibration(), update, left_out, adaptability.usual_error)
    return Adapted.of(general, update, calibration, narrowing)


def general_model(model: object) -> AdaptableModel:
    """The model that adapting starts from. One that cannot be adapted is refused."""
    if not isinstance(model, AdaptableModel):
        raise InputError(
            f"adapt needs a model that was checked on held-out environments, and {type(model).__name__} was not. "
            "Use the model from compare, a blend, or Calibrated(model), fitted with at least three environments."
        )
    return model.estimator_ if isinstance(model, Adapted) else model
