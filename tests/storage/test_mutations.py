"""Saved models with one value changed and a valid checksum: each is refused clearly, or works."""

import json
import os
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file, save_file

from causalshift import InputError, load, save
from causalshift.storage.files import FORMAT, _digest

FOLDER = Path(__file__).parents[1] / "saved_models" / "2"
ROWS = pd.DataFrame(json.loads((FOLDER / "expected.json").read_text())["rows"])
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


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.model")), ids=lambda path: path.stem)
def test_a_mutant_is_refused_or_predicts(path, version, tmp_path):
    if path.stem.startswith("DIV"):
        pytest.importorskip("jax")
    if version == 3:
        save(load(path), path := tmp_path / "again")
    crashes, refused = set(), 0
    for seed in range(MUTATIONS):
        name = write_mutant(path, tmp_path / "m", version, np.random.default_rng(seed))
        try:
            model = load(tmp_path / "m")
        except InputError:
            refused += 1
            continue
        for method in ("predict", "predict_interval", "predict_set"):
            try:
                with suppress(InputError), warnings.catch_warnings(action="ignore"):
                    getattr(model, method, len)(ROWS)
            except Exception as error:
                crashes.add(f"{name}, {method}: {error!r}"[:200])
    assert not crashes
    assert 0 < refused < MUTATIONS
