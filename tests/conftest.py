import gc
import os
import sys
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import settings

from causalshift.adaptation import summary
from causalshift.cli import main
from causalshift.datasets import Sample, Study, make_linear_system

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    """Settings that the workers, and the processes that tests start, inherit."""
    sys.dont_write_bytecode = False  # or each process would compile pandas, SciPy and JAX again
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    if config.getoption("numprocesses", None):  # every core has a worker, so a thread that spins takes another's time
        os.environ.setdefault("OMP_WAIT_POLICY", "passive")
        os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    os.environ.setdefault("DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED", "False")
    gc.set_threshold(50_000)  # the default searches the libraries' million objects for cycles again and again


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(scope="session")
def data_folder():
    folder = os.environ.get("CAUSALSHIFT_DATA")
    if not (folder and Path(folder).is_dir()):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("CAUSALSHIFT_DATA does not name the real data")
    return Path(folder)


@pytest.fixture(scope="session")
def rpe1(data_folder):
    def read(name):
        table = pd.read_csv(data_folder / "rpe1" / name, float_precision="round_trip")
        return Sample(table.iloc[:, 1:-1], table.iloc[:, -1], table["knockdown"])

    return Study(read("train.csv"), read("test.csv"), "non-targeting")


@pytest.fixture
def sample():
    """Four predictors, six environments of 150 rows; environment 0 is unshifted."""
    return make_linear_system(4, 6, response_shift=0.3, random_state=1).sample(150, random_state=2)


@pytest.fixture
def frame(sample):
    table = pd.DataFrame(sample.X, columns=list("abcd"))
    return table.assign(y=sample.y, site=[f"s{label}" for label in sample.environment])


@pytest.fixture
def repeated_fits(monkeypatch):
    """For a test that repeats a fit, and neither adapts nor diagnoses: only its first fit learns what those need."""
    summarise = summary._summarise

    def only_once(*arguments):
        monkeypatch.setattr(summary, "_summarise", lambda *arguments: None)
        return summarise(*arguments)

    monkeypatch.setattr(summary, "_summarise", only_once)


@pytest.fixture
def cli(capsys):
    """Run a command; return its stdout, or its stderr where it is expected to fail."""

    def run(*arguments, status=0):
        code = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert code == status, err
        run.stderr = err
        return err if status else out

    return run
