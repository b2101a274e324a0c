"""The user's estimators as members, and the recipe for a new base learner."""

import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import causalshift as cs
from causalshift.blend import base_learners


def wave(X):
    return np.sin(5 * X[["a"]].to_numpy() * X[["b"]].to_numpy())


def draw(seed, rows=600):
    """A signal that only a model with the right term finds."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 2)), columns=["a", "b"]).assign(kind=rng.choice(["p", "q"], rows))
    return X, 3 * wave(X)[:, 0] + rng.normal(size=rows) / 2, np.arange(rows) % 8


def informed(last):
    return make_pipeline(make_column_transformer((FunctionTransformer(wave), ["a", "b"])), last)


def test_a_member_that_knows_more_takes_the_weight(tmp_path):
    (X, y, site), (new, truth, _) = draw(0), draw(1)
    blend = cs.BlendRegressor(extra={"trees": informed(Ridge())}).fit(X, y, environment=site)
    assert blend.weights_["trees"] > 0.9 and "trees (built in)" in blend.weights_
    scores = cs.evaluate(blend, new, truth).iloc[0]
    assert scores.mse < 0.3 and 0.85 < scores.coverage < 0.95
    assert cs.diagnose(cs.adapt(blend, new[:30], truth[:30]), new.assign(a=0.0)).batches["alarm"].all()
    assert_allclose(pickle.loads(pickle.dumps(blend)).predict(new), blend.predict(new))
    with pytest.raises(cs.InputError, match=r"'trees'.*pickle or joblib"):
        cs.save(blend, tmp_path / "m")
    assert not list(tmp_path.iterdir())


def test_classifiers_join_the_blend_in_compare_and_a_failure_is_a_note():
    X, y, site = draw(0)
    extra = {"mine": informed(LogisticRegression()), "reads no text": LogisticRegression()}
    result = cs.compare(X, np.where(y > 0, "up", "down"), environment=site, extra=extra)
    assert result.models["blend"].weights_["mine"] > 0.7
    assert any(note.startswith("reads no text was left out") for note in result.notes)
    with pytest.raises(cs.InputError, match=r"extra\['reads no text'\] could not be fitted"):
        cs.BlendClassifier(extra=extra).fit(X, y > 0, environment=site)
    with pytest.raises(cs.InputError, match="must be a classifier"):
        cs.BlendClassifier(extra={"mine": Ridge()}).fit(X, y > 0, environment=site)


def test_a_blend_with_our_own_estimator_as_a_member_is_saved(sample, tmp_path):
    X, y, site = sample
    blend = cs.BlendRegressor(extra={"mine": cs.AnchorRegression(2)}).fit(X, y, environment=site)
    assert blend.weights_["mine"] > 0
    cs.save(blend, tmp_path / "m")
    gappy = np.where(X > 2, np.nan, X)
    assert_allclose(cs.load(tmp_path / "m").predict(gappy), blend.predict(gappy))


def test_the_recipe_for_a_new_member_reaches_compare_a_file_and_the_report(sample, monkeypatch, tmp_path):
    page, recipe = (Path(__file__).parents[2] / "docs" / "architecture.md").read_text("utf-8"), {}
    exec(re.search(r"## Adding a member.*?```python\n(.*?)```", page, re.DOTALL)[1], recipe)
    monkeypatch.setattr(base_learners, "BASE_LEARNERS", [recipe["stumps"], base_learners.BASE_LEARNERS[1]])
    X, y, site = sample
    result = cs.compare(X, np.sign(X).sum(axis=1) + y / 20, environment=site)
    assert result.model.weights_["stumps"] > 0.3
    cs.save(result.model, tmp_path / "m")
    assert_allclose(cs.load(tmp_path / "m").predict(X), result.model.predict(X))
    cs.report.write_report(result, tmp_path / "r.html")
