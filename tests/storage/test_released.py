"""Files that earlier releases wrote, against the answers that those releases gave.

The files are never written again. Each new format adds a folder.
"""

import json
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import causalshift
from causalshift import DRIG, Calibrated, Moments, diagnose, load, save
from causalshift.storage.files import VERSION

SAVED = Path(__file__).parents[1] / "saved_models"
BEHAVIOUR = json.loads((SAVED / "1" / "behaviour.json").read_text())
CHUNK = pd.DataFrame(BEHAVIOUR["chunk"])
X = CHUNK[["a", "b", "kind"]]


def released(name):
    return load(SAVED / "1" / f"{name}.model")


def unwrapped(name):
    model = released(name)
    return model.estimator_ if isinstance(model, Calibrated) else model


def skip_without_jax(name):
    if name.startswith(("DIV", "Engression", "NeuralIPP")):
        pytest.importorskip("jax")


@pytest.mark.parametrize("path", sorted(SAVED.glob("*/*.model")), ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_predictions_and_intervals(path):
    skip_without_jax(path.stem)
    expected = json.loads((path.parent / "expected.json").read_text())
    model = load(path)
    if isinstance(model, Moments):
        model = DRIG(1).fit_moments(model)
    names = ("predict_proba", "predict_interval", "predict")
    answer = next(getattr(model, name) for name in names if hasattr(model, name))
    if model.outcome_.censored:
        answer = partial(model.predict_risk, horizons=[0.2, 1.5])
    assert_allclose(answer(pd.DataFrame(expected["rows"])), expected["answers"][path.stem], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", BEHAVIOUR["quantiles"])
def test_quantiles(name):
    skip_without_jax(name)
    found = released(name).predict_quantiles(X[:3], [0.01, 0.3, 0.8])
    assert_allclose(found, BEHAVIOUR["quantiles"][name], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", BEHAVIOUR["attributes"])
def test_attributes(name):
    model = released(name)
    for attribute, expected in BEHAVIOUR["attributes"][name].items():
        assert json.loads(json.dumps(getattr(model, attribute))) == pytest.approx(expected)


@pytest.mark.parametrize("name", BEHAVIOUR["path"])
def test_path(name):
    assert_allclose(unwrapped(name).path([0, 0.5, 1.02]).coefs, BEHAVIOUR["path"][name], atol=1e-10)


@pytest.mark.parametrize("name", BEHAVIOUR["partial_fit"])
def test_partial_fit(name):
    model = unwrapped(name).partial_fit(X, CHUNK.y, environment=CHUNK.site)
    assert_allclose(model.coef_, BEHAVIOUR["partial_fit"][name], atol=1e-10)


@pytest.mark.parametrize("name", BEHAVIOUR["diagnose"])
def test_diagnose(name):
    model = released(name)
    for y, expected in zip((None, CHUNK.y), BEHAVIOUR["diagnose"][name], strict=True):
        found = diagnose(model, X, y, CHUNK.site)
        advice = "No γ covers"  # what follows it is wording, and no figure
        assert found.verdict.partition(advice)[:2] == expected["verdict"].partition(advice)[:2]
        assert_allclose(found.batches["stretch"], expected["stretch"])
        assert_allclose(found.batches["rank"], expected["rank"])
        assert_allclose(found.directions["shifted share"], np.maximum(expected["shifted share"], 0), atol=1e-10)
        assert_allclose(diagnose(model, X, y).differences["mean"], expected["mean"])


@pytest.mark.parametrize("name", BEHAVIOUR["path"])
def test_an_old_file_can_be_saved_again_whole(name, tmp_path):
    save(unwrapped(name), tmp_path / "m", statistics=True)
    assert_allclose(load(tmp_path / "m").path([0, 0.5, 1.02]).coefs, BEHAVIOUR["path"][name], atol=1e-10)


def test_every_estimator_has_a_saved_model_of_the_current_format():
    estimators = {name for name in causalshift.__all__ if hasattr(getattr(causalshift, name), "predict")}
    assert estimators <= {path.stem for path in SAVED.glob(f"{VERSION}/*.model")}


def test_an_old_file_knows_the_highest_level_that_its_rows_support():
    with pytest.raises(causalshift.InputError, match=r"level of 0\.995 at most"):  # 240 held-out rows
        released("Calibrated").predict_interval(X, 0.999)
