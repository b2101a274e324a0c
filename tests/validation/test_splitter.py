import joblib
import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score

from causalshift import DRIG, AnchorRegression, BlendRegressor, EnvironmentSplit, InputError, LeastSquares
from causalshift.validation.reference import ReferenceHeldOut


@pytest.mark.parametrize("reference", [None, "s2"])
def test_every_other_environment_is_held_out_once_and_whole(reference, frame):
    folds = list(EnvironmentSplit(3, reference).split(frame, groups=frame.site))
    assert len(folds) == 3
    assert_array_equal(np.sort(np.concatenate([test for _, test in folds])), np.flatnonzero(frame.site != reference))
    for train, test in folds:
        assert len(train) + len(test) == len(frame)
        assert set(frame.site[train]).isdisjoint(frame.site[test])


@pytest.mark.parametrize("routing", [False, True])
def test_a_search_scores_every_fold(routing, sample):
    X, y, e = sample
    search = GridSearchCV(DRIG(reference=0), {"gamma": [1, 2]}, cv=EnvironmentSplit(reference=0), error_score="raise")
    with sklearn.config_context(enable_metadata_routing=routing):
        search.fit(X, y, groups=e, environment=e)
    scores = [
        DRIG(2, 0).fit(X[e != k], y[e != k], environment=e[e != k]).score(X[e == k], y[e == k]) for k in range(1, 6)
    ]
    assert_allclose(search.cv_results_["mean_test_score"][1], np.mean(scores))


def test_cross_val_score(frame):
    folds = EnvironmentSplit(reference="s0")
    scores = cross_val_score(
        DRIG(1, "s0"), frame[["a"]], frame.y, groups=frame.site, cv=folds, params={"environment": frame.site}
    )
    assert np.isfinite(scores).sum() == 5


@pytest.mark.parametrize("model", [DRIG(1, 0), AnchorRegression(1, 0), LeastSquares(0)], ids=str)
def test_a_fold_without_the_reference_names_the_splitter(model, sample):
    X, y, e = sample
    with pytest.raises(InputError, match=r"EnvironmentSplit\(reference=0\)"):
        model.fit(X[e > 0], y[e > 0], environment=e[e > 0])


@pytest.mark.parametrize(
    "model", [DRIG(1, 0), AnchorRegression(1, 0), LeastSquares(0), BlendRegressor(reference=0)], ids=str
)
def test_group_folds_stop_at_a_held_out_reference(model, sample):
    X, y, e = sample
    folds = sorted(GroupKFold(3).split(X, y, e), key=lambda fold: 0 not in e[fold[1]])
    with pytest.raises(ReferenceHeldOut, match="EnvironmentSplit"):
        cross_val_score(model, X, y, cv=folds, params={"environment": e})
    with pytest.raises(InputError, match="EnvironmentSplit"):
        cross_val_score(model, X, y, cv=folds, params={"environment": e}, error_score="raise")


def test_a_parallel_search_stops_too_unless_it_names_a_score_for_errors(sample):
    X, y, e = sample
    search = GridSearchCV(DRIG(reference=0), {"gamma": [1, 2]}, cv=GroupKFold(3), n_jobs=2)
    with joblib.parallel_config("threading"), pytest.raises(ReferenceHeldOut):
        search.fit(X, y, groups=e, environment=e)
    with pytest.warns(FitFailedWarning):
        search.set_params(n_jobs=None, error_score=0).fit(X, y, groups=e, environment=e)


def test_mistakes(sample):
    X, _, e = sample
    for splitter, groups, message in [
        (EnvironmentSplit(), None, "groups="),
        (EnvironmentSplit(), e[1:], "same rows"),
        (EnvironmentSplit(1), e, "at least 2"),
        (EnvironmentSplit(6, 0), e, "5 environments can be held out"),
        (EnvironmentSplit(2, 9), e, "not among"),
    ]:
        with pytest.raises(InputError, match=message):
            list(splitter.split(X, groups=groups))
