"""What files of release 0.2.0 do besides predicting, against that release's answers."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from causalshift import adapt, diagnose, load, save

FOLDER = Path(__file__).parents[1] / "saved_models" / "2"
BEHAVIOUR = json.loads((FOLDER / "behaviour.json").read_text())
ROWS = pd.DataFrame(json.loads((FOLDER / "expected.json").read_text())["rows"])
X = pd.DataFrame(BEHAVIOUR["chunk"])
y = X.pop("y")


@pytest.fixture(params=["as released", "saved again"])
def opened(request, tmp_path):
    def open_model(name):
        model = load(FOLDER / f"{name}.model")
        if request.param == "as released":
            return model
        save(model, tmp_path / "model", statistics="statistics" in name)
        return load(tmp_path / "model")

    return open_model


@pytest.mark.parametrize("name", BEHAVIOUR["diagnose"])
def test_diagnose(name, opened):
    expected = pd.DataFrame(BEHAVIOUR["diagnose"][name])
    assert_allclose(diagnose(opened(name), X).batches[expected.columns], expected)


@pytest.mark.parametrize("name", BEHAVIOUR["adapt"])
def test_adapt_without_labels(name, opened):
    model = adapt(opened(name), X)
    assert_allclose(model.predict_proba(ROWS) if "lass" in name else model.predict(ROWS), BEHAVIOUR["adapt"][name])


@pytest.mark.parametrize("name", ["Calibrated", "BlendRegressor", "Adapted-trees"])
def test_labels_mend_a_shift(name, opened):
    model = opened(name)
    before, after = (np.mean((y - each.predict(X))[25:] ** 2) for each in (model, adapt(model, X[:25], y[:25])))
    assert after < before / 2


def test_statistics(opened):
    assert_allclose(opened("Imputed-statistics").estimator_.path([0, 0.5]).coefs, BEHAVIOUR["path"])
