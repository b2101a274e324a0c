"""How DIV judges its members."""

import numpy as np
import pytest

from causalshift import ConvergenceError
from causalshift.models.neural.div_training import _sound_members
from causalshift.models.neural.identification import mismatch


@pytest.mark.parametrize("two_valued", [False, True])
def test_the_mismatch_is_a_close_lower_bound_on_a_shift_with_or_without_sharp_edges(two_valued):
    causes, observed = np.random.default_rng(0).normal(size=(2, 4000, 1)).astype(np.float32)
    observed = np.sign(observed) if two_valued else observed
    found = mismatch(causes, observed, observed[None] + 0.2, np.full(4000, 1 / 4000))
    assert 0.14 < found.gap <= 0.2


def test_two_members_are_kept_whenever_the_best_is_sound():
    assert _sound_members(np.array([0.3, 0.12, 0.15, 0.2]), by_chance=0.03)[0].tolist() == [1, 2]
    assert _sound_members(np.array([0.04, 0.02, 0.03, 0.1]), by_chance=0.03)[0].tolist() == [0, 1, 2]
    with pytest.raises(ConvergenceError, match="does not reproduce"):
        _sound_members(np.array([0.3, 0.14]), by_chance=0.03)
