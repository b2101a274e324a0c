import numpy as np
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

from causalshift import LeastSquares, Moments
from causalshift.data.dataset import prepare
from causalshift.models.refit import affordable_plan, refit_of
from causalshift.outcomes.continuous import CONTINUOUS
from causalshift.validation.cross_fit import cross_fit


def test_rows_and_moments_both_give_scikit_learns_held_out_predictions(sample):
    X, y, e = sample
    expected = cross_val_predict(LinearRegression(), X, y, groups=e, cv=LeaveOneGroupOut())
    data = prepare(X, y, outcome=CONTINUOUS, environment=e)
    for moments in (None, Moments.from_data(X, y, environment=e)):
        refit = refit_of(LeastSquares(), data, moments)
        folds = affordable_plan(refit, [1, 2, 3, 4, 5]).folds(data.environments)
        found = cross_fit(folds, refit.fit, lambda model, rows: model.predict(X[rows]))
        assert sorted(found.rows) == list(np.flatnonzero(e > 0))
        assert_allclose(found.predictions, expected[found.rows])
