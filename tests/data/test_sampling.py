import numpy as np
import pyarrow as pa
from numpy.testing import assert_allclose

from causalshift.base.labels import encode_labels
from causalshift.data.sampling import even_sample, proportional_rates, sample_rows
from causalshift.estimators import large_tables
from causalshift.estimators.large_tables import TableSummary, summarise

CODES = np.repeat([0, 1, 2], [10, 300, 3000])


def test_small_environments_give_all_and_the_rest_share():
    rows = even_sample(encode_labels(CODES, "environment"), 210, np.random.default_rng(0))
    assert np.bincount(CODES[rows]).tolist() == [10, 100, 100]


def test_each_row_is_drawn_at_its_rate_even_where_that_is_under_one_row():
    rng, codes, rates = np.random.default_rng(0), np.array([0, 1, 1, 1]), np.array([0.2, 0.5])
    drawn = np.concatenate([sample_rows(codes, rates, rng) for _ in range(2000)])
    assert_allclose(np.bincount(drawn) / 2000, rates[codes], atol=0.04)


def test_proportional_rates_have_a_floor():
    assert_allclose(proportional_rates(np.bincount(CODES), 331, 5), [0.5, 0.1, 0.1])


def test_merged_samples_are_the_sample_of_the_whole(monkeypatch):
    monkeypatch.setattr(large_tables, "_SAMPLE_ROWS", 210)
    table = pa.table({"row": np.arange(len(CODES)), "site": CODES})

    def arguments(batch):
        return {"X": batch.select(["row"]), "environment": batch["site"]}

    parts = [summarise(table.slice(start, 100), arguments, False, start) for start in range(0, len(CODES), 100)]
    keys = np.concatenate([part.samples[0].keys for part in parts])
    expected = np.flatnonzero(keys < np.array([1, 100 / 300, 100 / 3000])[CODES])
    for order in (parts, parts[::-1]):
        assert sorted(sum(order, TableSummary()).sample["row"].to_pylist()) == expected.tolist()
