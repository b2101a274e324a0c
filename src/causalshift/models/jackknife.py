"""Standard errors of any linear model that are clustered by environment: the delete-a-group jackknife.

For least squares it is the estimator CV3J of MacKinnon, Nielsen and Webb (2023), "Fast and reliable jackknife and
bootstrap methods for cluster-robust inference". Unlike the sandwich, it does not shrink where environments are few.
"""

from dataclasses import replace
from functools import reduce
from itertools import compress
from operator import add

import numpy as np

from causalshift.base.arrays import Floats, Integers, Mask, varying
from causalshift.base.errors import ConvergenceError, InputError, listing
from causalshift.data.column_statistics import column_statistics
from causalshift.data.dataset import Dataset
from causalshift.data.equation import Equation, StandardErrors
from causalshift.data.protocols import Model
from causalshift.data.scikit import clone
from causalshift.data.wrapper import unwrapped
from causalshift.models.estimability import collinear, separating
from causalshift.models.linear.protocols import FitsMoments
from causalshift.models.refit import MomentRefit, Refit
from causalshift.validation.folds import affordable_folds
from causalshift.validation.plan import Fold, row_folds


def jackknife(model: Model, equation: Equation, data: Dataset, sample: Integers | None) -> StandardErrors | None:
    """The errors of a fitted model's `equation`, with its settings held fixed, or None if some refit fails.

    `data` are its training rows, or a sample of them. A refit that passes over rows keeps to those in `sample`.
    """
    kept, most = model.kept_in_training(), affordable_folds(data.X.width)
    by_rows = Refit(_template(model), data, sample)
    refit = _from_moments(unwrapped(model), data) or by_rows
    # Neighbours share a group. The calibration's folds will not do: they are balanced in y, or leave later rows out.
    labels = [label for label in data.time_order or data.environments.labels if label not in kept]
    groups = np.array_split(np.arange(len(labels)), min(len(labels), most))
    folds = [Fold.of(data.environments, [labels[place] for place in group]) for group in groups]
    # The fit cannot do without a reference, so that is a stratum of its own, whose rows are left out in turn.
    own = Fold.of(data.environments, kept).rows
    parts = [Fold((), own[part.rows], len(data)) for part in row_folds(len(own), most)] if kept else []
    unknown = {
        "varies in only one environment or group": _rests_on_one_fold(data, folds, own),
        "is collinear with others, and so shares its effect with them": collinear(data, equation.references[1:]),
        "separates the outcomes, so that only the penalty keeps it finite": separating(data, model.outcome_),
    }
    try:
        replicates = _replicates(refit, folds)
        replicates[1:][np.any(list(unknown.values()), axis=0)] = np.nan
        variance = _variance(equation, replicates)
        if parts:
            variance += _variance(equation, _replicates(by_rows, parts))
    except (InputError, ConvergenceError):
        return None

    unit = "environments" if len(folds) == len(labels) else "groups of environments"
    source = (
        f"Standard errors are clustered by environment: a jackknife over {len(folds)} {unit}, with t intervals on "
        f"{len(folds) - 1} degrees of freedom. They take the settings as given, and leave out "
        "the bias of any penalty."
    )
    if kept:
        source += f" Every refit needs {listing(kept)}, so only the sampling of rows is counted there."
    used = len(data if sample is None else sample)
    if refit is by_rows and used < sum(model.environments_.values()):
        source += f" They come from a sample of {used:,} rows, and so tend to be too large."
    for reason, marks in unknown.items():
        if marks.any():
            terms = listing(compress(equation.columns.features.term_names, marks), 3)
            source += f" There is no error for a term that {reason}: {terms}."
    return StandardErrors(np.sqrt(variance), len(folds) - 1, source)


def _template(model: Model) -> Model:
    return clone(model).set_params(**model.tuned_settings())


def _from_moments(model: Model, data: Dataset) -> Refit | None:
    """Refits that rest on all rows and pass over none, if the model kept each environment's moments."""
    moments = model.training_statistics().moments if isinstance(model, FitsMoments) else None
    if moments is None or not moments.separate:
        return None
    return MomentRefit(_template(model), data, None, replace(moments, time_order=None))


def _replicates(refit: Refit, folds: list[Fold]) -> Floats:
    """The coefficients (1 + p, s, folds) of the fit without each fold."""
    equations = (refit.fit(fold).summary().equation for fold in folds)
    return np.stack([equation.coef for equation in equations if equation is not None], axis=-1)


def _rests_on_one_fold(data: Dataset, folds: list[Fold], kept: Integers) -> Mask:
    """Marks the columns (p,) that are constant without some fold, so that its refit says nothing of their effect."""
    row_sets = [rows for rows in [*(fold.rows for fold in folds), kept] if len(rows)]
    each = [column_statistics(data.X.subset(rows)) for rows in row_sets]
    others = [reduce(add, each[:place] + each[place + 1 :]) for place in range(len(folds))]
    return ~np.all([varying(rest.variance, rest.mean) for rest in others], axis=0)


def _variance(equation: Equation, replicates: Floats) -> Floats:
    contrasts = [equation.against_references(coef) for coef in np.moveaxis(replicates, -1, 0)]
    return (len(contrasts) - 1) * np.var(contrasts, axis=0)
