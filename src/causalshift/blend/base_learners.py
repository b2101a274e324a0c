"""The table of base learners, and the pool that runs them."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import TypeVar

from causalshift.base.threads import thread_count
from causalshift.blend import (
    amplified_members,
    cox_member,
    estimator_members,
    linear_members,
    sparse_member,
    tree_members,
)
from causalshift.blend.members import Candidate
from causalshift.blend.training import Training

T = TypeVar("T")

# Each returns its candidates, or none where it does not apply. The slowest come first, so that threads end together.
BASE_LEARNERS: list[Callable[[Training], list[Candidate]]] = [
    estimator_members.extra,
    tree_members.trees,
    amplified_members.trees,
    tree_members.random_trees,
    tree_members.linear_plus_trees,
    amplified_members.linear_plus_trees,
    linear_members.anchor,
    linear_members.kernel,
    linear_members.additive,
    sparse_member.sparse_linear,
    linear_members.drig,
    linear_members.ipp,
    cox_member.cox,
]


def cross_fit_candidates(training: Training) -> list[Candidate]:
    """The candidates of every base learner. The user's come first, and keep their names."""
    found = side_by_side(training, (partial(learner, training) for learner in BASE_LEARNERS))
    candidates: dict[str, Candidate] = {}
    for candidate in chain.from_iterable(found):
        name = f"{candidate.name} (built in)" if candidate.name in candidates else candidate.name
        candidates[name] = replace(candidate, name=name)
    return list(candidates.values())


def side_by_side(training: Training, tasks: Iterable[Callable[[], T]]) -> list[T]:
    """The results of the tasks, run on as many threads as the trees leave free."""
    for shared in filter(None, (training, training.amplified)):
        shared.problem  # noqa: B018  (made before the threads start, since they share its bins)
    with ThreadPoolExecutor(max(thread_count() // tree_members.tree_threads(training), 1)) as pool:
        running = [pool.submit(task) for task in tasks]
        try:
            return [task.result() for task in running]
        finally:
            pool.shutdown(cancel_futures=True)
