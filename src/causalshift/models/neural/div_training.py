"""Training DIV's pairs of generators, and keeping those that reproduce the data."""

from functools import cache, partial
from typing import NamedTuple

import numpy as np

from causalshift.base.arrays import Floats, Integers
from causalshift.base.errors import ConvergenceError
from causalshift.data.sampling import systematic_sample
from causalshift.models.iv.control.curves import Curves
from causalshift.models.neural.backend import Program
from causalshift.models.neural.batches import Batches
from causalshift.models.neural.div_rows import InstrumentRows
from causalshift.models.neural.div_start import linear_start
from causalshift.models.neural.ensemble import Ensemble
from causalshift.models.neural.identification import Mismatch, mismatch
from causalshift.models.neural.jobs import Monitor, side_by_side
from causalshift.models.neural.losses import InstrumentLoss
from causalshift.models.neural.network import Network, Singles
from causalshift.models.neural.settings import TrainingSettings
from causalshift.models.neural.training import Recipe, train
from causalshift.models.neural.validation import Validation

CHECKED_ROWS = 10_240  # the sample on which the instruments and the fit are checked
_TREATMENT_WEIGHT = 3.0  # in the score: the treatments' law must be right before the response's can be
_ALLOWED_MISMATCH = 0.1  # standard deviations by which generated rows may be out of place, beyond sampling noise


class Trained(NamedTuple):
    """The response's generator of each member kept, the largest of their mismatches, and the most that is allowed."""

    ensemble: Ensemble
    mismatch: float
    tolerance: float


class _Member(NamedTuple):
    weights: Singles  # of the treatments' generator, and then of the response's
    mismatch: Mismatch


def train_generators(
    rows: InstrumentRows, checked: InstrumentRows, curves: Curves | None, settings: TrainingSettings
) -> Trained:
    """Train on the responses less the `curves`, which the ensemble leaves out, and check on a sample of the rows."""
    causes, left = rows.causes, _plus_curves(rows.observed, curves, -1)
    treatment_count, covariate_count = rows.treatments.shape[1], rows.covariates.shape[1]
    generator = partial(Network, noise=left.shape[1], trunk=settings.width, head=32, smooth=False)
    loss = InstrumentLoss(
        treatment=generator(inputs=causes.shape[1], outputs=treatment_count),
        response=generator(inputs=treatment_count + covariate_count, outputs=rows.responses.shape[1]),
        binary=rows.binary,
        binary_response=rows.binary_response,
    )
    emphasis = np.where(np.arange(left.shape[1]) < treatment_count, _TREATMENT_WEIGHT, 1).astype(np.float32)
    decays = [
        network.decays(additive=0.01, interacting=0.05, head=0.005) for network in (loss.treatment, loss.response)
    ]
    steps = settings.step_count(len(causes), usual=6000)
    recipe = Recipe(
        loss=loss,
        arrays=(causes, np.ascontiguousarray(rows.covariates), left),
        steps=steps,
        learning_rate=settings.learning_rate,
        decay=np.concatenate(decays),
        constants=(_whitening(_plus_curves(checked.observed, curves, -1)) * emphasis,),
        patience=max(steps // 3, 50),
        slack=2,
    )
    noise = settings.rng.standard_normal((4, CHECKED_ROWS, loss.noise), np.float32)

    def train_member(row_weights: Floats, rng: np.random.Generator, monitor: Monitor) -> _Member:
        training, validation = Validation.split(len(causes), row_weights, rng)
        some = systematic_sample(row_weights, min(len(causes), CHECKED_ROWS), rng.random())
        start = linear_start(loss, causes[some], left[some], rng, after_curves=curves is not None)
        weights = train(recipe, start, Batches(training, row_weights), rng, monitor, validation=validation)
        return _Member(weights, _mismatch(loss, weights, checked, curves, noise))

    shares = _bootstrap_shares(len(causes), settings.members, settings.rng)
    streams = settings.rng.spawn(settings.members)
    jobs = [partial(train_member, rows.weights * own, rng) for own, rng in zip(shares, streams, strict=True)]
    members = side_by_side("DIV", jobs, steps=len(jobs) * steps, verbose=settings.verbose)
    gaps = np.array([member.mismatch.gap for member in members])
    sound, tolerance = _sound_members(gaps, members[0].mismatch.by_chance)
    kept = np.array([members[i].weights[loss.treatment.size :] for i in sound])
    ensemble = Ensemble(loss.response, kept, rows.inputs, rows.outputs, binary=rows.binary_response)
    return Trained(ensemble, float(gaps[sound].max()), tolerance)


def _bootstrap_shares(rows: int, members: int, rng: np.random.Generator) -> Floats:
    """Each member's share (members, rows) of each row.

    A row's shares sum to 1, so the ensemble as a whole counts all rows alike. At this concentration, the variance of a
    mean across members is its sampling variance.
    """
    if members == 1:
        return np.ones((1, rows))
    return rng.dirichlet(np.full(members, (members - 1) / members), rows).T + 1e-9


def _mismatch(
    loss: InstrumentLoss, weights: Singles, checked: InstrumentRows, curves: Curves | None, noise: Singles
) -> Mismatch:
    causes, observed = checked.causes, checked.observed
    padded = np.resize(causes, (CHECKED_ROWS, causes.shape[1]))  # so that any number of rows compiles once
    x, y, *_ = _pair_generator(loss)(weights, padded, padded[:, checked.instruments.shape[1] :], noise)
    generated = np.array([_plus_curves(draw, curves) for draw in np.concatenate([x, y], axis=-1)[:, : len(causes)]])
    whitening = _whitening(observed)
    return mismatch(causes, observed @ whitening, generated @ whitening, checked.weights / checked.weights.sum())


def _plus_curves(pairs: Singles, curves: Curves | None, sign: int = 1) -> Singles:
    """Rows of treatments and then responses, with `sign` times the curves added to the responses."""
    if curves is None:
        return pairs
    moved = pairs.copy()
    moved[:, len(curves.points) :] += sign * curves.at(pairs)
    return moved


def _sound_members(gaps: Floats, by_chance: float) -> tuple[Integers, float]:
    """The best two members and any others near the best, and the tolerance. Raises if even the best exceeds it."""
    tolerance = by_chance + _ALLOWED_MISMATCH
    if gaps.min() > tolerance:
        raise ConvergenceError(
            f"The fit does not reproduce the observed treatments and response (mismatch {gaps.min():.3f}, where "
            f"{tolerance:.3f} is allowed), so its causal answer cannot be trusted. Raise steps or members, or check "
            "that the instruments reach the response only through the treatments."
        )
    near, second = min(gaps.min() + by_chance, tolerance), np.sort(gaps)[:2].max()  # bands need a second member
    return np.flatnonzero(gaps <= max(near, second)), tolerance


@cache
def _pair_generator(loss: InstrumentLoss) -> Program:
    return Program(loss.pairs)


def _whitening(observed: Singles) -> Singles:
    """The matrix that maps each column to its standardised residual on those before it.

    The score stays proper under it, and sees more of the dependence between the columns.
    """
    covariance: Floats = np.cov(observed.T) + 1e-4 * np.eye(observed.shape[1])
    return np.linalg.inv(np.linalg.cholesky(covariance)).T.astype(np.float32)
