import json
import os
import re
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.numpy import load_file
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge

from causalshift import DRIG, AnchorRegression, InputError, Moments, diagnose, load, save
from causalshift.storage import files as storage


@pytest.fixture
def model(frame):
    X = frame[["a", "b"]].assign(kind=np.where(frame.c > 0, "é", "=1"))
    return AnchorRegression(np.inf, weights={f"s{i}": i + 1 for i in range(6)}).fit(X, frame.y, environment=frame.site)


def test_a_model_opens_whole(model, frame, tmp_path):
    save(model, tmp_path / "m", statistics=True)
    again = load(tmp_path / "m")
    assert again.get_params() == model.get_params()
    assert again.columns_ == model.columns_
    assert_array_equal(again.path([0, 3]).coefs, model.path([0, 3]).coefs)
    assert_array_equal(again.moments_.scatter, model.moments_.scatter)


def test_wide_sparse_model_and_moments(tmp_path, sample):
    X = sparse.random_array((20, 50), density=0.3, random_state=0)
    model = DRIG(1, alpha=1).fit(X, np.arange(20.0), environment=np.arange(20) % 2)
    save(model, tmp_path / "m", statistics=True)
    assert_array_equal(load(tmp_path / "m").path([0.5]).coefs, model.path([0.5]).coefs)
    moments = Moments.from_data(sample.X, sample.y, environment=sample.environment)
    save(moments, tmp_path / "m")
    assert (load(tmp_path / "m") + moments).rows == dict.fromkeys(range(6), 300)


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[:-500] + b"\1" * 500, lambda b: b"a,b\n"]
)
def test_damaged_file(damage, model, tmp_path):
    save(model, path := tmp_path / "m")
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match="damaged"):
        load(path)


def test_newer_file(model, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(storage, "VERSION", storage.VERSION + 1)
        save(model, tmp_path / "m")
    with pytest.raises(InputError, match="newer"):
        load(tmp_path / "m")


def test_a_failed_save_leaves_the_old_file(model, tmp_path, monkeypatch):
    def full_disk(arrays, path, header):
        path.write_bytes(b"half")
        raise OSError("No space left on device")

    (path := tmp_path / "m").write_text("old")
    with pytest.raises(NotFittedError):
        save(DRIG(), path)
    with pytest.raises(InputError, match="own estimators"):
        save(Ridge(), path)
    monkeypatch.setattr(storage, "save_file", full_disk)
    with pytest.raises(OSError, match="space"):
        save(model, path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


SAVED = Path(__file__).parents[1] / "saved_models"


@settings(max_examples=150)
@given(st.data())
def test_a_changed_byte_is_noticed_or_harmless(tmp_path_factory, data):
    original = SAVED / "1" / "Calibrated.model"
    content, path = bytearray(original.read_bytes()), tmp_path_factory.getbasetemp() / "changed"
    content[data.draw(st.integers(0, 2000) | st.integers(0, len(content) - 1))] = data.draw(st.integers(0, 255))
    path.write_bytes(content)
    with suppress(InputError):
        assert_array_equal(load(path).coef_, load(original).coef_)


def write_crafted(path, description, version, arrays=()):
    arrays = dict(arrays) | {"description": np.frombuffer(json.dumps(description).encode(), np.uint8)}
    storage.save_file(arrays, path, {"format": "causalshift", "version": version, "sha256": storage._digest(arrays)})


@pytest.mark.parametrize(
    ("description", "version"),
    [
        *((each, "1") for each in (["record", "Path", {}], ["estimator", "os.system", {}, None], 3, [[]] * 3)),
        *(
            (each, "2")
            for each in (
                {"$model": {"method": "os.system", "settings": {}, "state": None}},
                {"$array": ""},
                {"$model": {"method": "drig", "settings": {}, "state": None}},
            )
        ),
    ],
)
def test_a_crafted_file_can_name_only_our_classes(description, version, tmp_path):
    write_crafted(tmp_path / "m", description, version)
    with pytest.raises(InputError, match="damaged"):
        load(tmp_path / "m")


def test_an_array_of_another_shape_is_refused(model, tmp_path):
    save(model, path := tmp_path / "m")
    arrays = load_file(path)
    description = json.loads(arrays["description"].tobytes())
    assert not re.search("Spectrum|LinearFit|Solver|Schema", json.dumps(description))
    write_crafted(path, description, "3", arrays)
    load(path)
    for name in {name for name, array in arrays.items() if array.size} - {"description"}:
        write_crafted(path, description, "3", arrays | {name: np.concatenate([arrays[name]] * 2)})
        with pytest.raises(InputError, match="damaged"):
            load(path)


def test_a_default_file_answers_all_but_path_and_partial_fit(frame, tmp_path):
    X, rest = frame[list("abcd")], {"environment": frame.site}
    model = DRIG(2).fit(X, frame.y, **rest)
    save(model, tmp_path / "m")
    again = load(tmp_path / "m")
    assert (again.gamma_max_, again.worst_case_risk(1.5)) == (model.gamma_max_, model.worst_case_risk(1.5))
    assert_allclose(again.standard_errors(X, frame.y, **rest), model.standard_errors(X, frame.y, **rest))
    assert repr(diagnose(again, 3 * X, frame.y)) == repr(diagnose(model, 3 * X, frame.y))
    for call in (
        lambda: again.path([1]),
        lambda: again.partial_fit(X, frame.y, **rest),
        lambda: save(again, tmp_path / "m", statistics=True),
    ):
        with pytest.raises(InputError, match="statistics=True"):
            call()
    with pytest.raises(AttributeError, match="statistics=True"):
        _ = again.moments_
    save(again, tmp_path / "twice")
    assert (tmp_path / "twice").stat().st_size == (tmp_path / "m").stat().st_size


@pytest.mark.skipif(os.name != "posix", reason="permission bits")
def test_overwriting_keeps_the_permissions(model, tmp_path):
    (usual := tmp_path / "usual").touch()
    save(model, path := tmp_path / "m")
    assert path.stat().st_mode == usual.stat().st_mode
    for mode in (0o600, 0o664, 0o400):
        path.chmod(mode)
        save(model, path)
        assert path.stat().st_mode & 0o777 == mode
