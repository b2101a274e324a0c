import pickle

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from causalshift import DRIG, IPP, AnchorRegression, InputError


def labels_for(y):
    """Labels that depend on a row's values alone, so that repeating a row equals weighting it."""
    if y is None or not len(y := np.asarray(y)):
        return None
    first = y.reshape(len(y), -1)[:, 0].real.astype(float)
    return first > (first.min() + first.max()) / 2 if first.min() < first.max() else np.arange(len(y)) % 2


class Labelled:
    def fit(self, X, y, sample_weight=None):
        return super().fit(X, y, environment=labels_for(y), sample_weight=sample_weight)


class Chunked(Labelled):
    def partial_fit(self, X, y):
        return super().partial_fit(X, y, environment=labels_for(y))


class LabelledAnchor(Chunked, AnchorRegression):
    pass


class LabelledDRIG(Chunked, DRIG):
    pass


class LabelledIPP(Labelled, IPP):
    pass


def expected_failures(estimator):
    if not isinstance(estimator, IPP):
        return {}
    exact = "with twice as many columns as rows, y can be fitted exactly and the score has no minimum"
    return {"check_supervised_y_2d": "a column y gives column predictions"} | {
        f"check_sample_weight_equivalence_on_{form}_data": exact for form in ("dense", "sparse")
    }


@parametrize_with_checks(
    [LabelledIPP(0.5, "crps", alpha=1), LabelledAnchor(2, alpha=1e-3), LabelledDRIG(1, alpha=1e-3)],
    expected_failed_checks=expected_failures,
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("routing", [False, True])
def test_search_over_a_pipeline(routing, sample):
    X, y, e = sample
    with sklearn.config_context(enable_metadata_routing=routing):
        pipeline = make_pipeline(StandardScaler(), DRIG(reference=0))
        folds = [(np.flatnonzero(e != k), np.flatnonzero(e == k)) for k in (1, 2)]
        search = GridSearchCV(pipeline, {"drig__gamma": [2, 4]}, cv=folds, error_score="raise")
        search.fit(X, y, **{"environment" if routing else "drig__environment": e})
    direct = DRIG(search.best_params_["drig__gamma"], 0).fit(X, y, environment=e)
    assert_allclose(search.predict(X), direct.predict(X))


def test_groups_alone_never_give_a_pooled_fit(sample):
    X, y, e = sample
    with pytest.raises(InputError, match="groups="):
        GridSearchCV(DRIG(), {"gamma": [2]}, cv=GroupKFold(2), error_score="raise").fit(X, y, groups=e)


def test_clone_and_pickle_of_a_path_member(sample):
    X, y, e = sample
    member = DRIG().fit(X, y, environment=e).path([3])[0]
    assert_allclose(clone(member).fit(X, y, environment=e).coef_, pickle.loads(pickle.dumps(member)).coef_)
