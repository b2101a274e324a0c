import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

from causalshift import DRIG, IPP, AnchorPoisson, AnchorRegression, Calibrated, InputError, LeastSquares, diagnose, load


def batch(rng, rows, shift=0.0, scale=1.0, along="a"):
    X = pd.DataFrame(rng.normal(size=(rows, 3)), columns=list("abc"))
    X[along] = X[along] * scale + shift
    return X, X.sum(axis=1) + rng.normal(size=rows)


@pytest.fixture(scope="module")
def training():
    """Column a shifts by 0 or ±2 in mean: 8/3 in mean square."""
    rng = np.random.default_rng(0)
    X, y = (
        pd.concat(parts, ignore_index=True) for parts in zip(*(batch(rng, 30_000, s) for s in (0, 2, -2)), strict=True)
    )
    return X, y, np.repeat([0, 1, 2], 30_000)


@pytest.mark.parametrize("method", [AnchorRegression, DRIG])
@pytest.mark.parametrize("with_y", [False, True])
def test_the_gamma_that_covers_a_known_shift(method, with_y, training):
    model, rng = method(4, 0).fit(*training[:2], environment=training[2]), np.random.default_rng(1)

    def seen(*arguments, **keywords):
        X, y = batch(rng, *arguments, **keywords)
        return diagnose(model, X, y if with_y else None).batches.iloc[0]

    strong = seen(50_000, np.sqrt(9 * 8 / 3))
    assert not strong["covered"]
    assert strong["gamma"] == pytest.approx(9, rel=0.12)
    assert np.mean([seen(30, np.sqrt(3 * 8 / 3))["covered"] for _ in range(40)]) >= 0.9
    sideways = seen(300, scale=2, along="c")
    assert sideways["gamma"] == np.inf
    assert sideways["uncovered share"] > 0.9
    assert sideways["uncovered direction"].startswith("+c")


def test_protected_directions_and_a_shift_in_y(training):
    X, y, e = training
    model = DRIG(4).fit(X, y, environment=e)
    found = diagnose(model, X[:500], y[:500] + 3)
    assert list(found.directions.query("protected")["columns"]) == ["+a"]
    assert found.directions["shifted share"].iloc[0] == pytest.approx(8 / 11, abs=0.01)
    assert "No γ covers" in found.verdict
    assert diagnose(model, X[:500]).batches["covered"].all()


def test_a_column_that_was_constant_is_never_covered(training):
    X, y, e = training
    model = DRIG(4).fit(X.assign(d=1.0), y, environment=e)
    assert diagnose(model, X[:99].assign(d=2.0)).batches["uncovered direction"].iloc[0] == "+d"


def test_kinds_of_difference():
    rng, e = np.random.default_rng(0), np.arange(12_000) % 4
    X = pd.DataFrame(rng.normal(size=(len(e), 4)), columns=["mean", "variance", "shape", "none"])
    X["mean"] += e
    X["variance"] *= 1 + e
    X["shape"] = np.where(e == 0, rng.uniform(-(3**0.5), 3**0.5, len(e)), X["shape"])
    model = Calibrated(IPP(0)).fit(X, rng.normal(size=len(e)), environment=e)
    assert list(diagnose(model, X, environment=e).differences["differs in"]) == list(X.columns)


def test_the_suggested_gamma_covers(training):
    X, y, e = training
    for shift in np.linspace(5, 7, 8):
        new = batch(np.random.default_rng(1), 2000, shift)[0]
        advice = re.search(r"with γ = (\S+) would cover", diagnose(DRIG(4, 0).fit(X, y, environment=e), new).verdict)
        assert diagnose(DRIG(float(advice[1]), 0).fit(X, y, environment=e), new).batches["covered"].all()


def test_many_small_environments():
    """Each is a new draw of a's mean, so a new one lies beyond 95% of them about one time in twenty."""
    rng, e = np.random.default_rng(0), np.arange(6000) % 300

    def draw():
        X, y = batch(rng, len(e), 3 * rng.normal(size=300)[e])
        return X, y, e

    X, y, _ = draw()
    model = LeastSquares().fit(X, y, environment=e)
    found = diagnose(model, *draw())
    assert 0.01 < found.batches["unusual"].mean() < 0.1
    assert found.directions["columns"].iloc[0] == "+a"
    assert found.directions["shifted share"].iloc[0] == pytest.approx(0.9, abs=0.05)  # 9 of 10, whatever the reference
    wrong_units = diagnose(model, X.assign(b=40 * X.b)).batches.iloc[0]
    assert (wrong_units["unusual"], wrong_units["along"]) == (True, "+b")
    assert wrong_units["stretch"] == pytest.approx(1600, rel=0.25)


@pytest.mark.parametrize("fill", [1e9, 1e12, 9.97e36, 1e300])
def test_a_fill_value_is_traced_to_its_column(fill, training):
    model, X = DRIG(4, 0).fit(*training[:2], environment=training[2]), batch(np.random.default_rng(1), 100)[0]
    X.loc[3, "b"] = fill
    found = diagnose(model, X).batches.iloc[0]
    assert (found["along"], found["unusual"], found["covered"]) == ("+b", True, False)


def test_models_that_cannot_be_diagnosed_get_their_own_reason(sample):
    X, y, _ = sample
    div = load(Path(__file__).parents[1] / "saved_models" / "1" / "DIV.model")
    wide = DRIG(1, alpha=1).fit(np.tile(X[:8], 3), y[:8], environment=np.arange(8) % 2)
    reasons = {"Ridge is not one": Ridge().fit(X, y), "interventions": div, "columns": wide}
    for reason, model in reasons.items():
        with pytest.raises(InputError, match=reason) as caught:
            diagnose(model, X)
        assert ("fewer columns" in str(caught.value)) == (model is wide)


def test_longer_exposures_are_no_shift():
    rng = np.random.default_rng(0)
    X, years, site = rng.normal(size=(3000, 2)), rng.uniform(0.5, 1.5, 3000), np.arange(3000) % 10
    rate = np.exp(X[:, 0] / 2)
    model = AnchorPoisson(2, alpha=0.01).fit(X, rng.poisson(rate * years), environment=site, exposure=years)
    result = diagnose(model, X, rng.poisson(rate * years * 10))
    assert not result.batches["unusual"].any()
    assert not result.with_response
    assert "exposure" in result.verdict
