import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from causalshift import DRIG
from causalshift.datasets import make_linear_system
from causalshift.validation.rule import HeldOutRisks, choose, clear_winner

VALUES = np.array([0.0, 1, 2, 4, 8])


def table(risks):
    return HeldOutRisks(VALUES, tuple(range(len(risks))), np.array(risks, float), 1.0)


def test_more_environments_allow_a_longer_step():
    assert choose(table([[9, 5, 4, 3, 4]] * 20)) == 2  # half of two steps
    assert 1 < choose(table([[9, 5, 4, 3, 4]] * 3)) < 1.3
    assert choose(table([[1, 5, 5, 5, 6]] * 20)) == 1


@given(st.integers(0, 10**6), st.integers(3, 50))
def test_choice_ignores_order_and_units_and_stays_below_a_value_with_no_fit(seed, count):
    risks = np.random.default_rng(seed).exponential(size=(count, 5))
    risks[0, -1] = np.inf
    assert 1 <= choose(table(risks)) == choose(table(1e6 * risks[::-1])) < 4


def test_equal_methods_seldom_give_a_winner():
    rng = np.random.default_rng(0)
    assert np.mean([clear_winner(rng.normal(10, 1, (10, 9)), 0) != 0 for _ in range(2000)]) < 0.095  # two tests at 5%
    assert clear_winner(rng.normal([10, 10, 7], 1, (10, 3)), 0) == 2


def test_auto_helps_under_confounding_and_does_no_harm_without():
    for confounding, limit in ((1, 0.9), (0, 1.02)):
        ratios = []
        for seed in range(15):
            system = make_linear_system(5, 30, confounding=confounding, random_state=seed)
            X, y, e = system.sample(200, seed)
            model = DRIG(reference=0).fit(X, y, environment=e)
            new = system.under({label: shift.stronger(4) for label, shift in system.interventions.items()})
            ratios.append(max(new.risks(model).values()) / max(new.risks(model.path([1])[0]).values()))
        assert np.exp(np.mean(np.log(ratios))) < limit


def test_a_level_risk_is_no_gain_when_it_is_level_with_the_worst():
    """Over many environments, a method with no spread and a far higher mean must not pass for robust."""
    pooled = np.random.default_rng(0).gamma(4, size=600)
    flat = np.full(600, 0.98 * pooled.max())
    assert clear_winner(np.column_stack([pooled, flat]), 0) == 0
    assert choose(table(np.column_stack([pooled, pooled, flat, flat, flat]))) == 1


def test_a_gain_in_one_of_many_environments_is_not_followed():
    risks = np.tile(np.random.default_rng(0).gamma(4, size=(100, 1)), 5)
    risks[risks[:, 0].argmax(), 2:] -= 1
    assert choose(table(risks)) == 1
