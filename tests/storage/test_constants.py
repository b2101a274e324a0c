"""A file holds every constant that its answers read, so a later release may tune the package's own."""

import json
import pkgutil
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import causalshift as cs

SAVED = Path(__file__).parents[1] / "saved_models"
FILES = [path for path in sorted(SAVED.glob("*/*.model")) if path.stem != "Moments"]
EXEMPT = {
    "OWN_TERMS",  # counts the terms that the code builds, and the next three number their groups
    "STRAIGHT",
    "CURVED",
    "LEAVES",
    "UNDISTURBED",  # the length of an axis, as is the next, which loading checks and no answer reads
    "ERRORS",
}


def constants():
    """Each module with the name of one of its constants, which is a number or a collection of numbers."""
    for each in pkgutil.walk_packages(cs.__path__, "causalshift."):
        if not each.name.endswith(("__main__", "neural.backend", "neural.steps")):
            module = import_module(each.name)
            for name, value in list(vars(module).items()):
                parts = np.ravel(value).tolist() if isinstance(value, np.ndarray) else value
                parts = parts if isinstance(parts, list | tuple) else [parts]
                if name.isupper() and parts and all(type(part) in (int, float, np.float64) for part in parts):
                    yield module, name


def changed(value):
    if isinstance(value, tuple | list):
        return type(value)(map(changed, value))
    if isinstance(value, np.ndarray):
        return value[:-1] * 0.9 if value.dtype.kind == "f" else value[:-1]
    return value + 1 if isinstance(value, int) else value * 0.9


def answers(path, rows):
    model = cs.load(path)
    calls = {
        "predict": (),
        "predict_proba": (),
        "predict_interval": (),
        "predict_set": (),
        "predict_quantiles": ([0.3],),
        "predict_risk": ([0.2, 1.5],),
    }
    found = []
    for name, arguments in calls.items():
        if hasattr(model, name):
            with suppress(cs.InputError):  # classes have no intervals, and numbers no sets
                found.append(pd.DataFrame(np.reshape(getattr(model, name)(rows, *arguments), (len(rows), -1))))
    return pd.concat(found, axis=1, ignore_index=True)


def test_no_answer_moves_with_the_packages_constants(tmp_path, monkeypatch):
    pytest.importorskip("jax")
    cases = {}
    for path in FILES:
        cs.save(cs.load(path), again := tmp_path / f"{path.parent.name}-{path.stem}")
        rows = pd.DataFrame(json.loads((path.parent / "expected.json").read_text())["rows"])
        cases[again] = rows, answers(again, rows)
    tuned = [(module, name) for module, name in constants() if name not in EXEMPT]
    assert len(tuned) > 300
    for path, (rows, expected) in cases.items():
        with monkeypatch.context() as patch:
            for module, name in tuned:
                patch.setattr(module, name, changed(getattr(module, name)))
            pd.testing.assert_frame_equal(answers(path, rows), expected, rtol=1e-6, obj=path.name)
