import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from causalshift import BlendRegressor, Calibrated


@pytest.mark.parametrize("route", ["dask", "wrapped"])
def test_the_blend_holds_out_the_latest_of_a_declared_order(route, frame):
    frame = frame[:240].assign(month=pd.Categorical.from_codes(np.arange(240) % 6, [10, 11, 12, 1, 2, 3], ordered=True))
    model = BlendRegressor(ordered=True)
    if route == "dask":
        lazy = dd.from_pandas(frame, npartitions=2)
        with dask.config.set(scheduler="synchronous"):
            model.fit(lazy[["a"]], lazy.y, environment=lazy.month)
    else:
        model = Calibrated(model).fit(frame[["a"]], frame.y, environment=frame.month).estimator_
    assert set(model.coverage_.index) == {1, 2, 3}
