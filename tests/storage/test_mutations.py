"""Saved models with one value changed and a valid checksum: each is refused clearly, or works."""

import json
import os
import warnings
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file, save_file

from causalshift import InputError, load, save
from causalshift.storage.files import FORMAT, _digest

FOLDER = Path(__file__).parents[1] / "saved_models" / "2"
ROWS = pd.DataFrame(json.loads((FOLDER / "expected.json").read_text())["rows"])
ANSWERS = json.loads((FOLDER.with_name("3") / "behaviour.json").read_text())["answers"]
NEW_IN_FORMAT_3 = [
    "Adapted-survival",
    "AnchorCox",
    "AnchorGlmRegressor",
    "BlendRegressor",
    "BlendRegressor-extra",
    "BlendSurvival",
    "Calibrated",
    "Calibrated-survival",
    "DIV-two-valued",
    "IVRegression",
    "IVRegression-classical",
]
MUTATIONS = int(os.environ.get("CAUSALSHIFT_MUTATIONS", 40))  # of each file
VALUES = [None, True, -1, 0, 3, 10**12, 1e300, "", "x", [], [0], {}, {"$float": "nan"}]


def places(node):
    """Each container in a JSON value, with one of its keys."""
    for key in node if isinstance(node, dict) else range(min(len(node), 3)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def mutated_array(array, rng):
    changed = array.copy()
    if changed.size:
        extremes = [np.nan, np.inf, -1, 0, 1e30] if array.dtype.kind == "f" else [0, 1, 100]
        changed.flat[rng.integers(changed.size)] = extremes[rng.integers(len(extremes))]
    choices = [changed, changed, array[:0], array[:-1], array[..., :-1], array[None], array[::-1], np.zeros_like(array)]
    return np.ascontiguousarray(choices[rng.integers(len(choices))])


def write_mutant(source, target, version, rng):
    arrays = load_file(source)
    description = json.loads(arrays.pop("description").tobytes())
    if rng.random() < 0.5:
        name = sorted(arrays)[rng.integers(len(arrays))]
        arrays[name] = mutated_array(arrays[name], rng)
    else:
        spots = list(places(description))
        node, name = spots[rng.integers(len(spots))]
        node[name] = VALUES[rng.integers(len(VALUES))]
    arrays["description"] = np.frombuffer(json.dumps(description).encode(), np.uint8)
    save_file(arrays, target, {"format": FORMAT, "version": str(version), "sha256": _digest(arrays)})
    return name


def crashes_of_mutants(path, version, uses, target):
    """What `uses` raise, besides a clear error, in the mutants of a file that are not refused."""
    crashes, refused = set(), 0
    for seed in range(MUTATIONS):
        name = write_mutant(path, target, version, np.random.default_rng(seed))
        try:
            model = load(target)
        except InputError:
            refused += 1
            continue
        for method, use in uses.items():
            try:
                with suppress(InputError), warnings.catch_warnings(action="ignore"):
                    use(model)
            except Exception as error:
                crashes.add(f"{name}, {method}: {error!r}"[:200])
    assert 0 < refused < MUTATIONS
    return crashes


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.model")), ids=lambda path: path.stem)
def test_a_mutant_is_refused_or_predicts(path, version, tmp_path):
    if path.stem.startswith("DIV"):
        pytest.importorskip("jax")
    if version == 3:
        save(load(path), path := tmp_path / "again")
    methods = ("predict", "predict_interval", "predict_set")
    uses = {method: lambda model, method=method: getattr(model, method, len)(ROWS) for method in methods}
    assert not crashes_of_mutants(path, version, uses, tmp_path / "m")


@pytest.mark.parametrize("name", NEW_IN_FORMAT_3)
def test_a_mutant_of_a_new_model_is_refused_or_serves_every_use(name, uses, tmp_path):
    if name.startswith("DIV"):
        pytest.importorskip("jax")
    served = {use: uses[use] for use in ANSWERS[name]}
    assert not crashes_of_mutants(FOLDER.with_name("3") / f"{name}.model", 3, served, tmp_path / "m")


@pytest.mark.parametrize(
    ("name", "field", "change"),
    [
        ("IVRegression", "coef", lambda old: old * np.nan),
        ("IVRegression-classical", "form.effects", np.zeros_like),
        ("IVRegression", "scores.products", lambda old: old[::-1]),
        ("IVRegression", "scores.small_sample.size", lambda old: 1),
        ("BlendRegressor", "mixture.novelty.leading", lambda old: -1),
        ("BlendRegressor", "mixture.novelty.usual", np.zeros_like),
        ("BlendRegressor", "calibration.ignorance.shift_factor", lambda old: 0),
        ("BlendRegressor", "calibration.ignorance.distance_power", lambda old: 1e12),
        ("Calibrated", "standard_errors.values", lambda old: old[:, :0]),
        ("Calibrated-counts", "calibration.size.variation", lambda old: np.nan),
    ],
)
def test_a_value_that_no_fit_gives_is_refused(name, field, change, tmp_path):
    def changed(record, first, *rest):
        old = getattr(record, first)
        return replace(record, **{first: changed(old, *rest) if rest else change(old)})

    model = load(FOLDER.with_name("3") / f"{name}.model")
    save(model.with_record(changed(model.record_to_save(), *field.split("."))), tmp_path / "m")
    with pytest.raises(InputError, match="damaged"):
        load(tmp_path / "m")
