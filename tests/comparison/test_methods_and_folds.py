import re
import sys
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
from numpy.testing import assert_allclose

from causalshift import DRIG, compare, load, report, save
from causalshift.blend import training
from causalshift.comparison import scoring
from causalshift.data import methods


def test_one_gap_leaves_the_paths_coefficients_and_diagnosis(sample):
    X, y, e = sample
    X[0, 0] = np.nan
    result = compare(X, y, environment=e, reference=0, methods="linear")
    assert set(result.paths) == set(result.coefficients) == {"anchor", "DRIG", "IPP"}
    assert_allclose(result.paths["DRIG"][1], result.errors["least squares"])
    filled = np.where(np.isnan(X), np.nanmean(X, axis=0), X)
    expected = DRIG(1, 0).fit(filled, y, environment=e).coef_ * filled.std(axis=0)
    assert_allclose(result.coefficients["DRIG"].loc[1], expected)
    assert len(result.diagnosis.batches) == 6


def test_the_blend_and_its_rivals_share_their_folds_on_a_sample(monkeypatch):
    monkeypatch.setattr(training, "_MOST_WHOLE", 500)
    monkeypatch.setattr(training, "_CROSSED_ROWS", 400)
    rng, e = np.random.default_rng(0), np.arange(1200) % 12  # so alike that a sample orders them otherwise
    X = rng.normal(size=(len(e), 2))
    rivals, members = set(), set()
    cross_fit, split = scoring.cross_fit, training.with_seen_rows

    def noting_rivals(folds, *others, **given):
        rivals.update(frozenset(fold.labels) for fold in folds)
        return cross_fit(folds, *others, **given)

    def noting_members(folds, *others):
        members.update(frozenset(fold.labels) for fold in folds)
        return split(folds, *others)

    monkeypatch.setattr(scoring, "cross_fit", noting_rivals)
    monkeypatch.setattr(training, "with_seen_rows", noting_members)
    compare(X, X[:, 0] + rng.normal(size=len(e)), environment=e)
    assert len(rivals) == 4
    assert members == rivals


@pytest.mark.parametrize("description", ["", "Gives every row the training median."])
def test_the_recipe_for_a_new_method_reaches_compare_and_the_report(description, sample, monkeypatch, tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "architecture.md").read_text("utf-8")
    module = ModuleType("causalshift.models.linear.median")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    exec(re.search(r"## Adding a method.*?```python\n(.*?)```", page, re.DOTALL)[1], vars(module))
    row = methods.Method("median", "models.linear.median.Median", "median", needs=(), description=description)
    monkeypatch.setitem(methods.METHODS, row.name, row)

    X, y, e = sample
    result = compare(X, y, environment=e, methods="linear")
    assert_allclose(result.errors.loc[2, "median"], np.mean((y[e == 2] - np.median(y[e != 2])) ** 2))
    assert "median" in str(result)
    save(module.Median().fit([[0], [1], [2]], [1, 5, 90]), tmp_path / "model")
    assert load(tmp_path / "model").predict([[7]]) == 5
    report.write_report(result, tmp_path / "report.html")
    assert re.search(f"<dt>median</dt><dd>{description or '.*Median'}", (tmp_path / "report.html").read_text("utf-8"))
