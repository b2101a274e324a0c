import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import log_loss

from causalshift import (
    DRIG,
    AnchorClassifier,
    BoostedClassifier,
    BoostedRegressor,
    Calibrated,
    InputError,
    evaluate,
    save,
)
from causalshift.base.labels import match_labels
from causalshift.data.dataset import prepare
from causalshift.data.inventory import inventory_of, sample_of
from causalshift.data.partitions import Partitions, Stream
from causalshift.outcomes.continuous import CONTINUOUS


@pytest.fixture(autouse=True)
def _one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.mark.parametrize("names", [["false", "mixed", "true"], ["1.0", "1-2", "10"], ["TRUE", "Tbd", "Unsure"]])
@pytest.mark.parametrize(
    "model", [AnchorClassifier(1, alpha=0.01), Calibrated(BoostedClassifier(1, n_estimators=10))], ids=["glm", "trees"]
)
def test_classes_are_in_the_order_that_scikit_learn_assumes(model, names, frame):
    X, y = frame[list("abcd")], np.array(names)[pd.qcut(frame.y, 3, labels=False)]
    model.fit(X, y, environment=frame.site)
    assert_array_equal(model.classes_, np.unique(y))
    assert log_loss(y, model.predict_proba(X)) < np.log(3)


def test_a_declared_order_of_classes_survives_a_wrapper(frame):
    pytest.importorskip("jax")
    from causalshift import EngressionClassifier

    grades = ["low", "middle", "high"]
    X, y = frame[["a"]], pd.qcut(frame.y, 3, grades)
    settings = {"members": 1, "steps": 10, "width": 8, "random_state": 0}
    wrapped = Calibrated(EngressionClassifier(**settings)).fit(X, y, environment=np.arange(len(y)) % 3)
    told = EngressionClassifier(grades, **settings).fit(X, y.astype(str))
    assert_allclose(wrapped.estimator_.predict_proba(X), told.predict_proba(X), atol=1e-6)


def test_case_and_spacing_do_not_make_a_new_label(frame, cli, tmp_path):
    frame["smoker"] = np.where(frame.b > 0, "former smoker", "never")
    frame["y"] = np.where(frame.y > frame.y.median(), "yes", "no")
    retyped = frame.assign(smoker=" " + frame.smoker.str.title().str.replace(" ", "  "), y=frame.y.str.upper())
    model = AnchorClassifier(1, alpha=0.01).fit(frame[["a", "smoker"]], frame.y, environment=frame.site)
    assert_array_equal(model.predict_proba(retyped), model.predict_proba(frame))
    assert str(evaluate(model, retyped, retyped.y)) == str(evaluate(model, frame, frame.y))

    save(model, tmp_path / "m")
    printed = []
    for table in (frame, retyped):
        table.to_csv(tmp_path / "new.csv", index=False)
        printed.append((cli("evaluate", tmp_path / "m", tmp_path / "new.csv"), cli.stderr))
    assert printed[0] == printed[1]


def test_the_reference_may_be_named_in_another_case(frame):
    assert DRIG(2, reference=" S3").fit(frame[["a"]], frame.y, environment=frame.site).reference_ == "s3"


def test_case_counts_where_training_tells_labels_apart_by_it():
    assert match_labels(["aa", "AA", " Aa", "bb"], ["AA", "Aa", "BB"]) == [None, 0, 1, None]


@pytest.mark.parametrize("kind", ["stream", "dask"])
def test_each_part_of_a_panel_yields_other_units(kind):
    units = np.arange(500.0)[:, None]
    days = [prepare(units, np.zeros(500), outcome=CONTINUOUS, environment=np.full(500, day % 4)) for day in range(40)]
    parts = (
        Stream(lambda: iter(days)) if kind == "stream" else Partitions([dask.delayed(d, traverse=False) for d in days])
    )
    sampled = sample_of(parts, parts.sum(inventory_of), 1000).X.take()
    assert len(np.unique(sampled)) == pytest.approx(500 * (1 - 0.95**40), abs=25)


@pytest.mark.parametrize("column", ["town", "answer", "flag", "age"])
def test_text_is_judged_over_all_partitions(column, frame):
    rows = np.arange(len(frame))
    frame["town"] = [f"town{i % 50}" for i in rows]
    frame["answer"] = np.where((rows < 840) & (rows % 3 == 0), "unsure", np.where(rows % 2, "true", "false"))
    frame["flag"] = np.where(rows % 2, "true", "false")
    frame["age"] = np.where(rows < 840, np.where(rows % 2, "young", "old"), "18")
    lazy = dd.from_pandas(frame, npartitions=1).repartition(divisions=[0, 400, 840, 899])
    whole, parted = (DRIG(1).fit(each[["a", column]], each.y, environment=each.site) for each in (frame, lazy))
    assert parted.coef_names_ == whole.coef_names_
    assert_allclose(parted.predict(frame), whole.predict(frame), atol=1e-8)


def test_an_identifier_is_refused_although_each_partition_has_few_values(frame):
    lazy = dd.from_pandas(frame.assign(id=[f"p{i}" for i in frame.index])[::5], npartitions=9)
    with pytest.raises(InputError, match="identifier"):
        DRIG(1).fit(lazy[["a", "id"]], lazy.y, environment=lazy.site)


@pytest.mark.parametrize("layout", [sparse.csr_matrix, sparse.csc_array])
def test_repeated_sparse_entries_are_added(layout, sample):
    X, y, environment = sample
    plain = layout(X)
    halves = layout((np.repeat(plain.data / 2, 2), np.repeat(plain.indices, 2), plain.indptr * 2), shape=X.shape)
    expected = BoostedRegressor(1, n_estimators=10).fit(plain, y, environment=environment).predict(X)
    assert_allclose(
        BoostedRegressor(1, n_estimators=10).fit(halves, y, environment=environment).predict(halves), expected
    )
    assert halves.nnz == 2 * X.size


def test_values_too_small_to_square_are_refused(frame):
    with pytest.raises(InputError, match="column 'a' are too small"):
        DRIG(1).fit(frame[["a"]] * 1e-200, frame.y, environment=frame.site)
    p_values = frame[["a"]].abs().mul(np.where(frame.index < 100, 1e-200, 1), axis=0)
    assert DRIG(1).fit(p_values, frame.y, environment=frame.site).coef_.all()
