"""The base learners that train on rows whose unstable columns are disturbed more strongly than they were."""

from collections.abc import Callable
from dataclasses import replace

from causalshift.blend import tree_members
from causalshift.blend.members import Candidate
from causalshift.blend.training import Training


def trees(training: Training) -> list[Candidate]:
    """Trees, which learn to tell when an unstable column is off, and to do without it then."""
    return _amplified(tree_members.trees, training)


def linear_plus_trees(training: Training) -> list[Candidate]:
    """A linear fit, which then rests on the stable columns and carries their trends on, and trees on its errors."""
    return _amplified(tree_members.linear_plus_trees, training)


def _amplified(learner: Callable[[Training], list[Candidate]], training: Training) -> list[Candidate]:
    if training.amplified is None:
        return []
    return [replace(each, name=f"{each.name}, amplified", regrown=None) for each in learner(training.amplified)]
