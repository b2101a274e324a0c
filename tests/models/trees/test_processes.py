"""What trees need of a fresh process, a forked one and a read-only installation."""

import subprocess
import sys

import numpy as np
import pytest
from numba.core import caching

import causalshift as cs
from causalshift.models.trees import kernels

TABLE = """
import sys, numpy as np, causalshift as cs
rng = np.random.default_rng(0)
X, site = rng.normal(size=(6000, 3)), np.arange(6000) % 3
y = X[:, 0] ** 2 + rng.normal(size=6000)
"""


def run(script, *arguments):
    command = [sys.executable, "-c", TABLE + script, *arguments]
    finished = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert finished.returncode == 0, finished.stderr


def test_using_a_saved_blend_imports_no_lightgbm(tmp_path):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(300, 3))
    blend = cs.BlendRegressor().fit(X, X[:, 0] ** 2 + rng.normal(size=300), environment=np.arange(300) % 3)
    cs.save(blend, tmp_path / "blend")
    script = """
cs.DRIG(2).fit(X, y, environment=site).predict(X)
blend = cs.load(sys.argv[1])
assert "numba" not in sys.modules
blend.predict_interval(X)
cs.adapt(blend, X[:20], y[:20]).predict(X)
cs.adapt(blend, X[:200]).predict(X)
cs.diagnose(blend, X[:300], y[:300], site[:300])
assert "numba" in sys.modules and "lightgbm" not in sys.modules
"""
    run(script, tmp_path / "blend")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks its workers")
def test_a_forked_worker_predicts_and_fits():
    run("""
import multiprocessing

def fit():
    return cs.BoostedRegressor(1, n_estimators=200).fit(X, y)

def work():
    assert (model.predict(X) == expected).all()
    assert np.allclose(fit().predict(X), expected)

with cs.limit_threads(2):
    model = fit()
    expected = model.predict(X)
    child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    child.start()
    child.join(30)
assert child.exitcode == 0, child.exitcode
""")


def test_loops_compile_where_no_folder_can_be_written(monkeypatch):
    def refuse(path, exist_ok):
        raise PermissionError(path)

    monkeypatch.setattr(caching.os, "makedirs", refuse)
    compiled = kernels._compiled(lambda number: number + 1)
    assert compiled(1) == 2 and compiled.stats.cache_path is None
