"""What files of format 3 do, against the answers that their models gave before they were saved."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from causalshift import load

FOLDER = Path(__file__).parents[1] / "saved_models" / "3"
ANSWERS = json.loads((FOLDER / "behaviour.json").read_text())["answers"]


@pytest.mark.parametrize("name", ANSWERS)
def test_a_file_answers_as_its_model_did(name, uses):
    if name.startswith(("DIV", "Engression", "NeuralIPP")):
        pytest.importorskip("jax")
    model = load(FOLDER / f"{name}.model")
    for use, expected in ANSWERS[name].items():
        assert_allclose(np.asarray(uses[use](model), float), expected, rtol=1e-4, atol=1e-4, err_msg=use)


def test_the_files_hold_the_parts_that_only_some_fits_have():
    assert load(FOLDER / "BlendSurvival.model").columns_.baseline.course is not None
    assert load(FOLDER / "BlendRegressor.model").unstable_ == ["sensor"]
    assert load(FOLDER / "Calibrated.model").summary().equation.errors is not None
    assert load(FOLDER / "Adapted-survival.model").changed_
