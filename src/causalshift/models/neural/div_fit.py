"""Distributional IV as a pure function from data to a frozen record."""

from causalshift.data.dataset import Dataset
from causalshift.models.iv.control.selection import Selection
from causalshift.models.neural.div_means import control_function, interactions, with_means
from causalshift.models.neural.div_rows import InstrumentRows
from causalshift.models.neural.div_training import CHECKED_ROWS, train_generators
from causalshift.models.neural.identification import check_relevance
from causalshift.models.neural.records import POOLED_ROWS, InstrumentFit
from causalshift.models.neural.settings import TrainingSettings
from causalshift.models.neural.synthetic import synthetic_rows

_CONTROL_ROWS = 50_000  # the sample that the control function is fitted to


def fit_div(data: Dataset, settings: TrainingSettings) -> InstrumentFit:
    """Fit a control function if one applies, train the networks on what it leaves, and join the two.

    `data.X` has one column for each treatment.
    """
    rows, order = InstrumentRows.of(data), settings.rng.permutation(len(data))
    checked, sample = rows.subset(order[:CHECKED_ROWS]), rows.subset(order[:_CONTROL_ROWS])
    check_relevance(
        instruments=checked.instruments,
        covariates=checked.covariates,
        treatments=checked.treatments,
        names=data.columns.features.names,
    )
    stages = sample.first_stages()
    function = None if stages is None else control_function(stages, sample)
    start = None if function is None or rows.binary_response else function.means
    trained = train_generators(rows, checked, start, settings)

    ensemble = trained.ensemble
    pool = synthetic_rows(checked.covariates, checked.weights, data.columns.covariates, count=POOLED_ROWS)
    if stages and function:
        if ensemble.network.inputs > 1 and not rows.binary_response:
            function = control_function(stages, sample, interactions(ensemble, sample, function.means.points, pool))
            assert function is not None
        ensemble = with_means(ensemble, function.means, pool)
    return InstrumentFit(
        columns=data.columns,
        rows=data.environments.rows,
        ensemble=ensemble,
        covariate_sample=pool,
        sample_is_synthetic=True,
        pooled_draws=POOLED_ROWS if pool.size else None,
        errors=None if function is None else function.errors,
        resampled=True,
        mismatch=trained.mismatch,
        mismatch_tolerance=trained.tolerance,
        compliers=stages.propensity.moved_share() if isinstance(stages, Selection) else None,
    )
