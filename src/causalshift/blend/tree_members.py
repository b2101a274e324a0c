"""The base learners that boost trees."""

from dataclasses import replace

import numpy as np

from causalshift.base.threads import thread_count
from causalshift.blend.linear_members import ridges
from causalshift.blend.members import Candidate, ScoreMember, average, scores_of
from causalshift.blend.training import Training
from causalshift.data.protocols import Outcome
from causalshift.models.trees.boosting import boost, boost_folds
from causalshift.models.trees.problem import TreeProblem, TreeSettings, threads_for
from causalshift.outcomes.counts import COUNTS

# On a large table, lower rates fit at most 2% better in twice the time.
_TREES = TreeSettings(learning_rate=0.13, feature_fraction=0.7, l2=5, rounds=300, patience=15)
_RANDOM_TREES = replace(_TREES, learning_rate=0.2, feature_fraction=1, random_thresholds=True, least_rows=10)
_LOG_TREES = replace(_RANDOM_TREES, learning_rate=0.25, leaves=16)
_RESIDUAL_TREES = replace(_RANDOM_TREES, leaves=16, least_rows=20)
_ROWS_FOR_FULL_RATE, _LEAST_RATE = 6_000, 0.6
_ROWS_PER_LEAF, _LEAST_LEAVES = 30, 8  # each of many classes has its own trees, and only its own rows to tell them
_LEAST_ROUNDS = 100  # that a tiny table may take; where its classes are separable, the loss never stops falling
_MOST_ROUNDS = 1000
_ROWS_PER_TREE_THREAD = 50_000


def trees(training: Training) -> list[Candidate]:
    """Plain gradient boosting."""
    return [boosted(training, "trees", _TREES)]


def random_trees(training: Training) -> list[Candidate]:
    """Boosting with random thresholds, which is smoother; for a y that is never negative, with a log link."""
    if training.log_link:
        return [boosted(training, "random trees, log link", _LOG_TREES, outcome=COUNTS)]
    return [boosted(training, "random trees", _RANDOM_TREES)]


def linear_plus_trees(training: Training) -> list[Candidate]:
    """The pooled ridge fit, and trees on its errors, so that trends carry on past the training rows."""
    candidates = []
    for linear, fits in ridges(training, "linear", "straight", [1]):
        candidates += [linear, boosted(training, "linear plus trees", _RESIDUAL_TREES, starts=fits)]
    return candidates


def boosted(
    training: Training,
    name: str,
    settings: TreeSettings,
    *,
    outcome: Outcome | None = None,
    starts: list[ScoreMember] | None = None,
) -> Candidate:
    """Boost until the out-of-fold loss stops falling, from the scores of `starts`, one for each fit, if given."""
    problem, data = replace(training.problem, outcome=outcome or training.outcome), training.data
    settings = _slower(settings, float(np.clip(np.sqrt(len(data) / _ROWS_FOR_FULL_RATE), _LEAST_RATE, 1)))
    rounds = min(settings.rounds, max(len(data) // 2, _LEAST_ROUNDS))
    if problem.loss.softmax:
        leaves = max(len(data) // problem.loss.width // _ROWS_PER_LEAF, _LEAST_LEAVES)
        settings = replace(settings, leaves=min(settings.leaves, leaves))
    settings = replace(settings, rounds=rounds, seed=training.settings.seed, threads=tree_threads(training))
    bare = starts or [ScoreMember(problem.outcome)] * len(training.shares)
    scores = None if starts is None else scores_of(starts, training.expansions, data.X)
    found = boost_folds(problem, training.folds, 1, settings, scores)
    fits = [replace(each, forest=forest) for each, forest in zip(bare, found.forests, strict=False)]

    def final() -> ScoreMember:
        if not training.refits:
            return average(fits, training.shares)
        forest = boost(problem, 1, replace(settings, rounds=found.rounds), None if scores is None else scores[-1])
        return average([*fits, replace(bare[-1], forest=forest)], training.shares)

    def regrown() -> ScoreMember:
        rows, start = training.given_as_trained(), average(bare, training.shares)
        more = min(round(found.rounds * (len(rows) / len(data)) ** (1 / 3)), _MOST_ROUNDS)  # more rows bear more trees
        first = None if starts is None else scores_of([start], training.expansions, rows.X)[0]
        larger = replace(settings, rounds=more, threads=threads_for(len(rows)))
        return replace(start, forest=boost(TreeProblem.of(rows, problem.outcome), 1, larger, first))

    return Candidate(name, fits, final, levels_off=True, regrown=regrown)


def _slower(settings: TreeSettings, share: float) -> TreeSettings:
    """At this share of the learning rate. Small tables gain from that, and are quick anyway."""
    assert settings.patience is not None
    rounds, patience = (round(each / share**2) for each in (settings.rounds, settings.patience))
    return replace(settings, learning_rate=settings.learning_rate * share, rounds=rounds, patience=patience)


def tree_threads(training: Training) -> int:
    """Members run side by side. Only on a large table does one forest gain from threads of its own."""
    return min(thread_count(), len(training.data) // _ROWS_PER_TREE_THREAD + 1)
