import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from causalshift import DRIG, Imputed, InputError, LeastSquares, compare, diagnose, load, save


@pytest.fixture
def gaps(frame):
    """Column b is absent from one site, and a and the category have scattered gaps."""
    rng = np.random.default_rng(0)
    kind = pd.Series(rng.choice(["p", "q", None], len(frame)))
    a, b = frame.a.mask(rng.random(len(frame)) < 0.2), frame.b.mask(frame.site == "s2")
    return frame[["c"]].assign(a=a, b=b, kind=kind)


def as_numbers(X):
    return X[["c", "a", "b"]].assign(q=X.kind.map({"p": 0, "q": 1}))


def test_gaps_and_new_categories_get_the_training_means(gaps, frame, tmp_path):
    model, means = Imputed(DRIG(1.1, "s0")).fit(gaps, frame.y, environment=frame.site), as_numbers(gaps).mean()
    expected = DRIG(1.1, "s0").fit(as_numbers(gaps).fillna(means), frame.y, environment=frame.site)
    new = gaps[:50].assign(kind="never seen", c=np.nan)
    save(model, tmp_path / "m")
    assert_allclose(load(tmp_path / "m").predict(new), expected.predict(as_numbers(new).fillna(means)))
    assert len(diagnose(model, new).batches) == 1


def test_sparse_gaps(sample):
    X = np.where(sample.X > 2, np.nan, sample.X * (sample.X > 0))
    assert_allclose(*(Imputed(LeastSquares()).fit(each, sample.y).coef_ for each in (X, sparse.csr_array(X))))


def test_methods_for_complete_rows_name_one_that_takes_gaps(gaps, frame):
    for columns in (["a"], ["kind"]):
        with pytest.raises(InputError, match=r"missing.*BoostedRegressor"):
            DRIG(1).fit(gaps[columns], frame.y, environment=frame.site)


def test_compare_learns_its_fill_ins_inside_each_fold(gaps, frame):
    result = compare(gaps, frame.y, environment=frame.site, reference="s0", methods="linear")
    held = frame.site == "s4"
    filled = as_numbers(gaps).fillna(as_numbers(gaps)[~held].mean())
    errors = LeastSquares().fit(filled[~held], frame.y[~held]).predict(filled[held]) - frame.y[held]
    assert_allclose(result.errors.loc["s4", "least squares"], np.mean(errors**2))
    assert np.isfinite(result.model.predict_interval(gaps.assign(kind="new"))).all()
