import pickle

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks

from causalshift import DRIG, AnchorRegression, InputError
from causalshift.data.methods import METHODS, method_of


def labels_for(y):
    """Labels that depend on a row's values alone, so that repeating a row equals weighting it."""
    if y is None or not len(y := np.asarray(y)):
        return None
    first = y.reshape(len(y), -1)[:, 0]
    if first.dtype.kind in "OUS":
        first = np.unique(first.astype(str), return_inverse=True)[1]
    first = first.real.astype(float)
    return first > (first.min() + first.max()) / 2 if first.min() < first.max() else np.arange(len(y)) % 2


def roles_for(method, X, y):
    """What a method needs besides X and y, made up from them."""
    if y is None or method.name not in (
        "iv",
        "div",
        "calibrated",
        "neural-ipp",
        "adaptive-drig",
        "blend-regressor",
        "blend-classifier",
        "blend-survival",
    ):
        return {"environment": labels_for(y)}
    if method.causal:
        return {"instruments": X}
    return {"environment": np.arange(len(np.asarray(y))) % 3}


def self_labelling(method):
    """A subclass whose `fit` takes X and y alone, as the checks demand. It is global, so that it can be pickled."""
    base = method.estimator_class()

    def fit(self, X, y, sample_weight=None):
        roles = roles_for(method, X, y)
        if "survival" in method.outcomes and y is not None:
            y, roles["event"] = np.abs(np.asarray(y)), np.ones(len(np.asarray(y)))
        return base.fit(self, X, y, sample_weight=sample_weight, **roles)

    def score(self, X, y):
        return base.score(self, X, np.abs(y), event=np.ones(len(y)))

    def partial_fit(self, X, y):
        return base.partial_fit(self, X, y, **roles_for(method, X, y))

    members = {"fit": fit, "__module__": __name__}
    if "survival" in method.outcomes:
        members["score"] = score
    if hasattr(base, "partial_fit"):
        members["partial_fit"] = partial_fit
    name = f"Labelled{method.class_name}"
    return globals().setdefault(name, type(name, (base,), members))


QUICK = {"random_state": 0, "members": 1, "width": 4, "steps": 100}
SETTINGS = {
    "anchor": {"gamma": 2, "alpha": 1e-3},
    "drig": {"gamma": 1, "alpha": 1e-3},
    "adaptive-drig": {"adapt_to": 2},
    "wasserstein-dro": {"radius": 0.01},
    "divergence-dro": {"radius": 0.1},
    "ipp": {"penalty": 0.5, "scoring_rule": "crps", "alpha": 1},
    "engression": QUICK,
    "engression-classifier": QUICK,
    "neural-ipp": QUICK | {"penalty": 0, "steps": 64},
    "div": QUICK,
    "boosted-classifier": {"n_estimators": 20},
    "imputed": {"estimator": AnchorRegression(1, alpha=1e-3)},
    "calibrated": {"estimator": AnchorRegression(1, alpha=1e-3)},
}
ESTIMATORS = [
    self_labelling(method)(**SETTINGS.get(name, {})) for name, method in METHODS.items() if name != "adapted"
]  # which has no fit of its own
WEIGHTS = [f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse")]


def expected_failures(estimator):
    method, failures = method_of(estimator), {}
    if not get_tags(estimator).target_tags.multi_output:
        failures["check_supervised_y_2d"] = "a column y gives column predictions"
    if method.name not in (
        "anchor",
        "drig",
        "constant",
        "anchor-classifier",
        "anchor-poisson",
        "anchor-glm",
        "imputed",
    ):
        failures |= dict.fromkeys(WEIGHTS, "the check has twice as many columns as rows, or the fit draws rows")
    return failures


@parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
def test_estimator_checks(estimator, check, repeated_fits):
    if method_of(estimator).neural:
        pytest.importorskip("jax")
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
