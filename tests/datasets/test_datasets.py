import functools
import http.server
import threading

import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from causalshift import DRIG, InputError, Moments, evaluate
from causalshift.datasets import fetch_light_tunnel, fetch_rpe1, make_linear_system, rpe1


def test_samples_follow_the_population():
    system = make_linear_system(3, 3, response_shift=1, random_state=0)
    X, y, e = system.sample(200_000, 0)
    assert_allclose(Moments.from_data(X, y, environment=e).covariances, system.moments().covariances, 0.02, 0.05)
    model = DRIG(2).fit(X, y, environment=e)
    assert_allclose(evaluate(model, X, y, environment=e)["mse"], list(system.risks(model).values()), 0.02)


def test_originals_are_labelled_like_the_prepared_files(request):
    prepared, fetched = request.getfixturevalue("rpe1"), fetch_rpe1()
    for ours, theirs in zip(fetched[:2], prepared[:2], strict=True):
        assert list(ours.X.columns) == list(theirs.X.columns)
        order, other = (s.environment.argsort(kind="stable") for s in (ours, theirs))
        for left, right in zip(ours, theirs, strict=True):
            assert_array_equal(left.iloc[order], right.iloc[other])


def test_light_tunnel_is_the_benchmarks_table(data_folder):
    prepared = pd.read_parquet(data_folder / "shifts" / "lt_exposure_ir_3.parquet")
    train, test, reference = fetch_light_tunnel()
    assert (train.environment == reference).sum() == 3000
    for split, (X, y, environment) in {"train": train, "test": test}.items():
        theirs = prepared[prepared["split"] == split].sort_values("environment", kind="stable")
        ours = X.assign(y=y, environment=environment).sort_values("environment", kind="stable")
        assert_array_equal(ours.pop("environment"), theirs["environment"])
        assert_allclose(ours, theirs[ours.columns], 1e-6)


def test_download_checks_hashes(data_folder, tmp_path, monkeypatch):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=data_folder / "rpe1")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setattr(rpe1, "SOURCE", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path)
        monkeypatch.delenv("CAUSALSHIFT_DATA")
        try:
            assert len(fetch_rpe1().train.y) == 13_204
            monkeypatch.setitem(rpe1._HASHES, "cp_test.csv", "0" * 64)
            with pytest.raises(InputError, match="intact"):
                fetch_rpe1()
        finally:
            server.shutdown()
