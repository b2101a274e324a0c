import os
import threading

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from causalshift import DRIG, InputError, compare, limit_threads
from causalshift.base.threads import map_ahead, map_ranges
from causalshift.models.neural.jobs import side_by_side


def threads_in_use(expected):
    """The threads of each of the three pools. Their tasks wait for each other, so all must be running at once."""
    meeting = threading.Barrier(expected, timeout=20)

    def task(*_):
        meeting.wait()
        return threading.get_ident()

    networks = side_by_side("", [task] * 6, steps=1, verbose=False)
    pools = map_ranges(task, 10**6, 100), map_ahead(task, range(6)), networks
    return [len(set(pool)) for pool in pools]


@pytest.mark.parametrize("n_jobs", [1, 2, 3])
def test_every_pool_follows_one_limit(n_jobs):
    with limit_threads(n_jobs):
        assert threads_in_use(n_jobs) == [n_jobs] * 3


def test_the_default_follows_blas_and_negative_counts_follow_joblib():
    with threadpool_limits(1):
        assert threads_in_use(1) == [1] * 3
    with limit_threads(-os.cpu_count()):
        assert threads_in_use(1) == [1] * 3
    with pytest.raises(InputError, match="n_jobs"), limit_threads(0):
        pass


def test_no_call_leaves_blas_changed(sample, cli, frame, tmp_path):
    X, y, e = sample
    compare(X, y, environment=e)  # loads every library
    before = threadpool_info()
    with limit_threads(1):
        compare(X, y, environment=e)
    with pytest.raises(InputError):
        DRIG().fit(np.full((10**5, 20), np.nan), np.zeros(10**5), environment=np.arange(10**5) % 4)
    frame.to_csv(tmp_path / "in.csv", index=False)
    cli("fit", tmp_path / "in.csv", "--target", "y", "--environment", "site", "--n-jobs", 1)
    assert threadpool_info() == before
