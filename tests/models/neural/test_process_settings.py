"""What a fit does to the process around it: JAX's options, the compile cache and threads."""

import json
import os
import subprocess
import sys
import threading
import time

import pytest

from causalshift.base.threads import limit_threads
from causalshift.models.neural.jobs import side_by_side

SCRIPT = """
import json, pathlib, sys
import jax, numpy as np, platformdirs

folder = pathlib.Path(sys.argv[1])
platformdirs.user_cache_path = lambda name: folder / "ours"
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)  # so that a leak would catch any jit
hits = []
jax.monitoring.register_event_listener(lambda event, **_: hits.append(event.endswith("/cache_hits")))

def options():
    return {name: str(value) for name, value in jax.config.values.items()}

def files():
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())

before = options()
jax.jit(lambda x: x - 1)(1.0)
import causalshift, causalshift.models.neural.backend
assert options() == before
X = np.random.default_rng(0).normal(size=(100, 2))
model = causalshift.Engression(0, members=1, steps=5).fit(X[:, :1], X[:, 1])
assert options() == before
model.predict(X[:, :1])
assert options() == before
ours = files()
jax.jit(lambda x: x * 2)(1.0)
print(json.dumps({"ours": ours, "later": sorted(set(files()) - set(ours)), "hits": sum(hits)}))
"""


def run(folder, **variables):
    pytest.importorskip("jax")
    inherited = {name: value for name, value in os.environ.items() if "COMPILATION_CACHE" not in name}
    command = [sys.executable, "-c", SCRIPT, str(folder)]
    done = subprocess.run(command, capture_output=True, text=True, env=inherited | variables)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_only_our_compilations_are_cached_and_the_options_stay_as_they_were(tmp_path):
    first, second = run(tmp_path), run(tmp_path)
    assert first["ours"]
    assert all(name.startswith(("ours/jax/jit_run", "ours/jax/xla_gpu")) for name in first["ours"])
    assert not first["later"]
    assert first["hits"] == 0 < second["hits"]


def test_the_users_own_cache_folder_stands(tmp_path):
    found = run(tmp_path, JAX_COMPILATION_CACHE_DIR=str(tmp_path / "theirs"))
    assert any(name.startswith("theirs/jit_run") for name in found["ours"])
    assert found["later"]
    assert not (tmp_path / "ours").exists()


def test_the_cache_can_be_turned_off(tmp_path):
    assert not run(tmp_path, JAX_ENABLE_COMPILATION_CACHE="false")["ours"]


@pytest.mark.parametrize("threads", [1, 2])
def test_members_train_on_as_many_threads_as_are_allowed(threads):
    def job(monitor):
        time.sleep(0.05)
        return threading.get_ident()

    with limit_threads(threads):
        assert len(set(side_by_side("", [job] * 4, steps=1, verbose=False))) == threads


def test_div_keeps_single_precision_in_jax_s_64_bit_mode():
    pytest.importorskip("jax")
    script = (
        "import causalshift as cs\n"
        "X, y, Z = cs.datasets.make_instrumental_system('binary').sample(1000, 0)\n"
        "cs.DIV(0, 1, 8, 300).fit(X, y, instruments=Z).predict(X[:2])"
    )
    command = [sys.executable, "-W", "error::FutureWarning", "-c", script]
    subprocess.run(command, env=os.environ | {"JAX_ENABLE_X64": "1"}, check=True)
