import pytest

from causalshift import limit_threads
from causalshift.base.threads import map_ahead, thread_count


@pytest.mark.parametrize(("n_jobs", "share"), [(2, 1), (4, 1), (8, 2)])
def test_the_items_of_a_stream_share_the_threads(n_jobs, share):
    with limit_threads(n_jobs):
        assert set(map_ahead(lambda _: thread_count(), range(6))) == {share}
        assert thread_count() == n_jobs
