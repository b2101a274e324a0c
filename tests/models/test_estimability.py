"""The printed table gives ratios for the event, and no error where the data cannot tell a coefficient."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import expit

import causalshift as cs

SITE = np.arange(800) % 8


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.normal(size=800), "male": 1.0 * (rng.random(800) < 0.5)})
    return X, rng.random(800) < expit(X.age + X.male - 1)


def fitted(X, y):
    return cs.Calibrated(cs.AnchorClassifier(gamma=1, alpha=0)).fit(X, y, environment=SITE)


def test_the_ratios_are_those_of_dying_though_survived_sorts_last(rows):
    X, died = rows
    model = fitted(X, np.where(died, "died", "survived"))
    table = model.summary().coefficients
    assert_allclose(table["uncalibrated"][1:], np.exp(sm.Logit(died, sm.add_constant(X)).fit(disp=0).params[1:]), 1e-3)
    by_hand = expit(sm.add_constant(X[:20]).to_numpy() @ table["coefficient"])
    assert_allclose(by_hand, model.predict_proba(X[:20])[:, list(model.classes_).index("died")])


def test_collinear_and_separating_terms_have_no_error(rows):
    X, died = rows
    rare = np.isin(np.arange(800), np.flatnonzero(died)[:20])
    X = X.assign(female=1 - X.male, rare=1.0 * rare, ward=np.random.default_rng(1).choice(list("pqr"), 800))
    summary = fitted(X, died).summary()
    table = summary.coefficients.query("not reference")
    assert table.index[table["standard error"].isna()].tolist() == ["male", "female", "rare"]
    assert "with them: 'male', 'female'." in summary.equation.errors.source
    assert "finite: 'rare'." in summary.equation.errors.source


def test_a_code_that_lost_its_leading_zero_is_still_known(rows):
    X, died = rows
    padded = X.assign(male=pd.Categorical(np.where(X.male, "01", "10")))
    model = fitted(padded, died)
    assert_allclose(model.predict_proba(X.assign(male=np.where(X.male, 1, 10))), model.predict_proba(padded))
