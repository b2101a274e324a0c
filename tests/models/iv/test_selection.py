"""DIV's means for a two-valued treatment."""

import numpy as np
import pytest
from linearmodels.iv import IV2SLS
from scipy import stats

from causalshift.models.iv.control.selection import Selection

ENDS, ROWS = np.array([[-1.0], [1.0]]), 4000


def effect(x, y, z, covariates=None, binary=False):
    """The effect, its standard error, and the share of compliers."""
    covariates = np.empty((len(x), 0)) if covariates is None else covariates
    stages = Selection.fit(
        instruments=z[:, None], covariates=covariates, treatments=2.0 * x[:, None] - 1, weights=np.ones(len(x))
    )
    fit = stages.control_function(1.0 * y[:, None], binary=binary)
    error = np.linalg.norm(np.diff(fit.errors.at(ENDS), axis=0))
    return np.diff(fit.means.at(ENDS), axis=0).item(), error, stages.propensity.moved_share()


def two_stage(x, y, z):
    fit = IV2SLS(1.0 * y, np.ones(len(x)), 1.0 * x, z).fit()
    return fit.params.iloc[1], fit.std_errors.iloc[1]


@pytest.mark.parametrize("seed", range(3))
def test_with_a_two_valued_instrument_it_is_the_effect_on_compliers_however_skewed_the_confounding(seed):
    rng = np.random.default_rng(seed)
    z, hidden, noise = rng.choice([-1.0, 1.0], ROWS), rng.exponential(size=ROWS) - 1, rng.normal(size=ROWS)
    x = 0.7 * z + hidden + rng.normal(size=ROWS) / 3 > 0
    y = (x + 1.5 * hidden + noise / 2) / 2
    (ours, error, compliers), (theirs, their_error) = effect(x, y, z), two_stage(x, y, z)
    assert abs(ours - theirs) < their_error / 3 and error > their_error
    assert compliers == pytest.approx(x[z > 0].mean() - x[z < 0].mean(), abs=0.01)


def test_where_those_who_gain_most_take_the_treatment_it_is_the_average_over_all_rows():
    z, hidden, noise = np.random.default_rng(0).normal(size=(3, 5 * ROWS))
    x = z + hidden > 1
    y = x * (0.5 + 0.7 * hidden) + hidden / 2 + noise / 3
    ours, error, _ = effect(x, y, z)
    assert abs(ours - 0.5) < min(2 * error, abs(two_stage(x, y, z)[0] - 0.5) / 2)


def test_a_binary_response_follows_the_bivariate_probit_model():
    rng = np.random.default_rng(1)
    z, (hidden, noise) = rng.choice([-1.0, 1.0], 5 * ROWS), rng.normal(size=(2, 5 * ROWS))
    x = 0.7 * z + hidden > 0
    y = 1.5 * x + 1.5 * hidden + noise / 2 > 0.5
    truth = np.diff(stats.norm.cdf(np.array([-0.5, 1]) / np.hypot(1.5, 0.5))).item()
    ours, error, _ = effect(x, y, z, binary=True)
    assert abs(ours - truth) < min(2 * error, abs(two_stage(x, y, z)[0] - truth) / 3)


def test_covariates_that_interact_do_not_stand_in_for_the_instrument():
    z, a, b, hidden, noise = np.random.default_rng(2).normal(size=(5, 3 * ROWS))
    x = 0.5 * z + a + b + hidden > 1.5
    y = (x + a * b + hidden + noise / 2) / 2
    assert effect(x, y, z, np.column_stack([a, b]))[0] == pytest.approx(0.5, abs=0.1)
