import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from causalshift import DRIG
from causalshift.datasets import make_linear_system
from causalshift.selection.rule import HeldOutRisks, choose, clear_winner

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
    assert np.mean([clear_winner(rng.normal(10, 1, (10, 9)), 0) != 0 for _ in range(300)]) < 0.15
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
