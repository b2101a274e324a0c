"""Engression with classes, ordered classes, counts, mixed responses and gaps."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import softmax

from causalshift import Engression, EngressionClassifier, InputError, evaluate, load, save
from causalshift.models.neural.levels import Levels
from causalshift.storage.checks import check

pytest.importorskip("jax")

GRADES = ["none", "mild", "moderate", "severe"]
X = np.random.default_rng(0).normal(size=(4000, 2))


def graded(rng, rows=4000):
    cuts = np.array([-1, 0, 1.2])
    chances = np.diff(stats.norm.cdf(cuts - X[:rows, :1]), prepend=0, append=1)
    return np.array(GRADES)[np.searchsorted(cuts, X[:rows, 0] + rng.normal(size=rows))], chances


def test_class_probabilities_are_the_true_ones():
    rng = np.random.default_rng(1)
    truth = softmax(np.column_stack([X[:, 0], np.abs(X[:, 1]), 0 * X[:, 0]]) * 2, axis=1)
    y = np.array(list("abc"))[(truth.cumsum(axis=1) < rng.random((4000, 1))).sum(axis=1)]
    model = EngressionClassifier(random_state=0, members=2).fit(X, y)
    assert np.abs(model.predict_proba(X) - truth).mean() < 0.025
    assert_allclose((model.sample(X[:1], 5000, 0) == "b").mean(), model.predict_proba(X[:1])[0, 1], atol=0.025)


def test_an_order_comes_from_the_setting_or_the_type_and_is_an_ordered_probit():
    pl = pytest.importorskip("polars")
    y, chances = graded(np.random.default_rng(2), 600)
    named = EngressionClassifier(GRADES, 0, members=2).fit(X[:600], y)
    ordered = pd.Series(pd.Categorical(y, GRADES, ordered=True))
    for typed in (ordered, pa.table({"y": ordered}), pl.Series("y", y, pl.Enum(GRADES))):
        same = EngressionClassifier(None, 0, members=2).fit(X[:600], typed)
        assert_array_equal(same.predict_proba(X), named.predict_proba(X))
    assert list(named.classes_) == sorted(GRADES)
    assert np.abs(named.predict_proba(X[:600]) - chances[:, np.argsort(GRADES)]).mean() < 0.045
    with pytest.raises(InputError, match="must name each"):
        EngressionClassifier(GRADES[1:]).fit(X[:600], y)


@pytest.mark.parametrize("level", [0.1, 3, 400])
def test_counts_follow_the_poisson_distribution(level):
    truth = stats.poisson(level * np.exp(X[:, 0] / 2))
    y = truth.rvs(random_state=0)
    model = Engression(0, outcome="count").fit(X, y)
    draws = model.sample(X[:300], 50, 0)
    assert draws.min() >= 0
    assert (draws % 1 == 0).all()
    assert np.abs(model.predict(X) / truth.mean() - 1).mean() < 0.04 / min(level, 1) ** 0.6
    exact = np.abs(truth.rvs(random_state=1) - y).mean() / 2
    assert evaluate(model, X, y)["crps"].iloc[0] < 1.2 * exact


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 10**12), min_size=1, max_size=60))
def test_every_count_lies_within_its_level(counts):
    values = np.array(counts, float)
    levels = Levels.of_counts(0, values, np.ones(len(values)))
    check(levels, {})
    codes = levels.codes(values)
    assert ((levels.values(codes)[:, 0] <= values) & (values <= levels.values(codes, 1 - 1e-15)[:, 0])).all()
    assert np.isfinite(levels.scores).all()


@pytest.fixture(scope="module")
def mixed():
    rng = np.random.default_rng(3)
    grade, _ = graded(rng)
    ill = rng.random(4000) < np.where(grade == "severe", 0.9, 0.1)
    y = pd.DataFrame(
        {"fever": 37 + 2 * ill + rng.normal(size=4000) / 4, "ill": ill, "visits": rng.poisson(1 + 3 * ill)}
    )
    y["grade"] = pd.Categorical(grade, GRADES, ordered=True)
    return y, Engression(0, outcome={"visits": "count"}).fit(X, y)


def test_mixed_responses_keep_their_dependence(mixed):
    y, model = mixed
    drawn = model.sample_frame(X, 0)
    assert list(drawn) == list(y)
    assert set(drawn.ill) == {0, 1}
    assert_allclose(drawn.groupby("ill")[["fever", "visits"]].mean(), [[37, 1], [39, 4]], atol=0.2)
    assert_allclose(drawn.groupby("ill").fever.std(), 0.25, rtol=0.2)
    assert_allclose(drawn.ill[drawn.grade == "severe"].mean(), 0.9, atol=0.05)
    means = pd.DataFrame(model.predict(X[:200]), columns=model.response_names_)
    assert_allclose(means.filter(like="grade=").sum(axis=1), 1)
    assert_allclose(means, model.sample(X[:200], 1500, 0).mean(axis=-1), atol=0.25)
    assert evaluate(model, X[:200], y[:200])["coverage"].iloc[0] > 0.85


def test_mixed_rows_do_not_depend_on_their_batch_and_survive_a_file(mixed, tmp_path):
    save(mixed[1], tmp_path / "m")
    assert_allclose(load(tmp_path / "m").predict(X[40:45]), mixed[1].predict(X[:100])[40:45], atol=1e-4)


def test_a_gap_is_information_and_a_new_category_is_no_error():
    rng = np.random.default_rng(4)
    missing = rng.random(4000) < 0.3
    table = pd.DataFrame({"a": np.where(missing, np.nan, X[:, 0]), "kind": rng.choice(["p", "q", None], 4000)})
    y = np.where(missing, 3, X[:, 0]) + table.kind.isna() + rng.normal(size=4000) / 3
    new = pd.DataFrame({"a": [np.nan, 0, 0, 0], "kind": ["p", "p", None, "r"]})
    assert_allclose(Engression(0).fit(table, y).predict(new), [3, 0, 1, 1], atol=0.1)


@pytest.mark.parametrize(
    "outcome, y, message",
    [
        ("count", X[:, 0], "whole numbers"),
        ("ordered", X[:, 0], "past the limit"),
        ("continuous", np.where(X[:, 0] > 0, "a", "b"), "EngressionClassifier"),
        ("continuous", pd.Series(np.where(X[:, 0] > 0, "a", "b"), name="y"), "EngressionClassifier"),
        ({"vists": "count"}, pd.DataFrame({"visits": X[:, 0], "b": X[:, 1]}), "visits"),
        ("counts", X[:, 0], "outcome"),
    ],
)
def test_responses_that_do_not_fit_their_kind(outcome, y, message):
    with pytest.raises(InputError, match=message):
        Engression(outcome=outcome).fit(X, y)


@pytest.mark.parametrize("options", [f"--target grade --class-order {','.join(GRADES)}", "--target n --outcome count"])
def test_command_line(options, cli, tmp_path):
    rng = np.random.default_rng(5)
    table = pd.DataFrame({"a": X[:600, 0], "b": X[:600, 1], "grade": graded(rng, 600)[0], "site": np.arange(600) % 3})
    table.assign(n=rng.poisson(np.exp(table.a)), b=table.b.mask(table.b > 1)).to_csv(tmp_path / "in.csv", index=False)
    usual = "--method engression --features a,b --environment site --members 1"
    cli("fit", tmp_path / "in.csv", *f"{usual} {options}".split(), "--output", tmp_path / "m")
    scores = json.loads(cli("evaluate", tmp_path / "m", tmp_path / "in.csv", "--json"))["mean"]
    assert scores.get("log_loss", scores.get("deviance")) < 1.25
    assert scores["coverage"] > 0.85
