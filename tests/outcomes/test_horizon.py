import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lifelines import KaplanMeierFitter
from lifelines.utils import concordance_index
from sksurv.metrics import brier_score, concordance_index_censored, cumulative_dynamic_auc
from sksurv.util import Surv

from causalshift.outcomes.concordance import concordance
from causalshift.outcomes.horizon import Horizon


def draw(rng, rows, slope=1.0):
    """Times and events, and the true risks by time 1 with their log odds divided by `slope`."""
    hazards = np.exp(rng.normal(-0.5, 1, rows))
    time, censoring = rng.exponential(1 / hazards), rng.exponential(1.5, rows)
    odds = np.expm1(hazards.clip(max=30)) ** (1 / slope)
    return np.column_stack([np.minimum(time, censoring), time <= censoring]), (odds / (1 + odds))[:, None]


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.integers(10, 200), st.integers(0, 3))
def test_concordance_is_that_of_lifelines_and_scikit_survival(seed, rows, decimals):
    y, risk = draw(np.random.default_rng(seed), rows)
    time, event, risk = y[:, 0].round(decimals), np.append(1, y[1:, 1]), risk[:, 0].round(decimals + 1)
    ours = concordance(time, event, risk, np.ones(rows)).value
    assert ours == pytest.approx(concordance_index_censored(event == 1, time, risk)[0])
    assert ours == pytest.approx(concordance_index(time, -risk, event))


def test_metrics_at_a_horizon_are_those_of_other_libraries():
    y, risk = draw(np.random.default_rng(0), 500)
    found, labels = Horizon(1.0).joint_metrics(y, risk, np.ones(500)), Surv.from_arrays(y[:, 1], y[:, 0])
    assert found["brier"].value == pytest.approx(brier_score(labels, labels, 1 - risk[:, 0], 1.0)[1][0])
    assert found["auc"].value == pytest.approx(cumulative_dynamic_auc(labels, labels, risk[:, 0], 1.0)[1])


@pytest.mark.parametrize("decimals", [1, 9])
def test_the_observed_risk_is_kaplan_and_meiers_with_greenwoods_error(decimals):
    y, _ = draw(np.random.default_rng(0), 500)
    y = y.round(decimals)
    found = Horizon(1.0).joint_metrics(y, np.full((500, 1), 0.5), np.ones(500))["observed_over_expected"]
    curve = KaplanMeierFitter().fit(*y.T)
    table, survival = curve.event_table.loc[:1.0], curve.predict(1.0)
    greenwood = survival * np.sqrt(
        (table["observed"] / table["at_risk"] / (table["at_risk"] - table["observed"])).sum()
    )
    assert np.array(found) * 0.5 == pytest.approx([1 - survival, greenwood])


def test_errors_are_the_spread_over_samples_and_the_slope_is_the_true_one():
    rng = np.random.default_rng(0)
    found = [Horizon(1.0).joint_metrics(*draw(rng, 400, slope=0.7), np.ones(400)) for _ in range(200)]
    for name in found[0]:
        values, errors = np.transpose([each[name] for each in found])
        assert errors.mean() == pytest.approx(values.std(), rel=0.15), name
    assert np.mean([each["calibration_slope"].value for each in found]) == pytest.approx(0.7, abs=0.04)


def test_an_environment_that_ends_before_the_horizon_has_a_concordance_only():
    y, risk = draw(np.random.default_rng(0), 200)
    y = np.column_stack([y[:, 0].clip(max=0.5), y[:, 1] * (y[:, 0] < 0.5)])
    found = Horizon(1.0).joint_metrics(y, risk, np.ones(200))
    assert [name for name, each in found.items() if np.isfinite(each.value)] == ["concordance"]
