"""The other libraries' models that the blend is set beside. Each fits a `Split` and predicts its test rows."""

import subprocess
import tempfile
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeCV
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.measure import timed
from causalshift.base.threads import thread_count

Draws = list[tuple[np.ndarray, np.ndarray]]  # for some test environments, the rows to label and the rows to score
Adapted = tuple[float, list[np.ndarray]]  # the seconds that adapting took, and the predictions for each draw


@dataclass(frozen=True)
class Split:
    """Classes are coded from 0, and predicted as probabilities (n, K). Text columns are pandas categories."""

    X: pd.DataFrame
    y: np.ndarray
    environment: np.ndarray
    test_X: pd.DataFrame
    test_y: np.ndarray
    test_environment: np.ndarray
    classes: int  # 0 for a number


def _lightgbm(split: Split, **settings: object) -> lightgbm.LGBMModel:
    model = lightgbm.LGBMClassifier if split.classes else lightgbm.LGBMRegressor
    return model(verbose=-1, n_jobs=thread_count(), **settings)


def _predict(model: object, X: pd.DataFrame, split: Split) -> np.ndarray:
    return model.predict_proba(X) if split.classes else model.predict(X)


def lightgbm_defaults(split: Split) -> np.ndarray:
    return _predict(_lightgbm(split).fit(split.X, split.y), split.test_X, split)


def importance(split: Split) -> pd.Series:
    return pd.Series(
        _lightgbm(split, importance_type="gain").fit(split.X, split.y).feature_importances_, split.X.columns
    )


def lightgbm_stopped(split: Split) -> np.ndarray:
    """Up to 1,000 rounds, as many as are best over four folds of environments."""
    folds = GroupKFold(min(4, len(set(split.environment)))).split(split.X, groups=split.environment)
    objective = {0: "regression", 2: "binary"}.get(split.classes, "multiclass")
    settings = {"objective": objective, "verbose": -1, "num_threads": thread_count()}
    settings["num_class"] = split.classes if split.classes > 2 else 1
    stop = lightgbm.early_stopping(30, verbose=False)
    losses = lightgbm.cv(settings, lightgbm.Dataset(split.X, split.y), 1000, folds=list(folds), callbacks=[stop])
    rounds = len(next(iter(losses.values())))
    return _predict(_lightgbm(split, n_estimators=rounds).fit(split.X, split.y), split.test_X, split)


def catboost_defaults(split: Split) -> np.ndarray:
    import catboost

    text = list(split.X.select_dtypes("category"))
    X, test_X = (
        each.assign(**{name: each[name].astype(object).fillna("missing") for name in text})
        for each in (split.X, split.test_X)
    )
    model = catboost.CatBoostClassifier if split.classes else catboost.CatBoostRegressor
    fitted = model(verbose=False, thread_count=thread_count(), allow_writing_files=False).fit(X, split.y, text)
    return _predict(fitted, test_X, split)


def autogluon(split: Split) -> tuple[float, np.ndarray]:
    """Its seconds, and its predictions. Its own folds leave out one group each, so the environments form four."""
    folds = np.zeros(len(split.y), int)
    for fold, (_, rows) in enumerate(
        GroupKFold(min(4, len(set(split.environment)))).split(split.X, groups=split.environment)
    ):
        folds[rows] = fold
    problem = {0: "regression", 2: "binary"}.get(split.classes, "multiclass")
    with tempfile.TemporaryDirectory() as folder:
        split.X.assign(y=split.y, fold=folds).reset_index(drop=True).to_parquet(Path(folder, "train.parquet"))
        split.test_X.to_parquet(Path(folder, "test.parquet"))
        script = Path(__file__).with_name("autogluon_peer.py")
        subprocess.run(["uv", "run", "--quiet", "--script", script, folder, problem], check=True)
        return float(Path(folder, "seconds.txt").read_text()), np.load(Path(folder, "predictions.npy"))


def _coded(split: Split) -> tuple[np.ndarray, np.ndarray, list[int]]:
    """The training and test rows as arrays, with codes for categories, and the positions of those columns."""
    text = list(split.X.select_dtypes("category"))
    X, test_X = (
        each.assign(**{name: each[name].cat.codes.replace(-1, np.nan) for name in text}).to_numpy(float)
        for each in (split.X, split.test_X)
    )
    return X, test_X, [split.X.columns.get_loc(name) for name in text]


def _as_probabilities(mean: np.ndarray, split: Split) -> np.ndarray:
    return np.column_stack([1 - mean, mean]) if split.classes else mean


def _anchor_booster(split: Split) -> object:
    from anchorboosting import AnchorBooster

    X, _, categorical = _coded(split)
    objective = "binary" if split.classes else "regression"
    settings = {"objective": objective, "max_depth": 3, "num_threads": thread_count(), "verbosity": -1}
    model = AnchorBooster(2, num_boost_round=300, **settings)
    return model.fit(X, split.y.astype(float), pd.factorize(split.environment)[0], categorical_feature=categorical)


def anchorboosting(split: Split) -> np.ndarray | None:
    """300 trees of depth 3 at γ = 2. It takes no more than two classes."""
    return None if split.classes > 2 else _as_probabilities(_anchor_booster(split).predict(_coded(split)[1]), split)


def anchorboosting_refitted(split: Split, draws: Draws) -> Adapted | None:
    """`refit` on each environment's labels, keeping nine tenths of each leaf's old value."""
    if split.classes > 2:
        return None
    model, test_X, seconds, predicted = _anchor_booster(split), _coded(split)[1], [], []
    for known, scored in draws:
        spent, refitted = timed(partial(deepcopy(model).refit, test_X[known], split.test_y[known], 0.9), 0)
        seconds.append(spent)
        predicted.append(_as_probabilities(refitted.predict(test_X[scored]), split))
    return np.mean(seconds), predicted


def lightgbm_retrained(split: Split, draws: Draws) -> Adapted:
    """One fit to the training rows and all environments' labels, with the environment as a category."""
    known = np.concatenate([known for known, _ in draws])
    labels = pd.Categorical(np.append(split.environment, split.test_environment))
    X, test_X = split.X.assign(site=labels[: len(split.y)]), split.test_X.assign(site=labels[len(split.y) :])
    X, y = pd.concat([X, test_X.iloc[known]]), np.append(split.y, split.test_y[known])
    seconds, model = timed(partial(_lightgbm(split).fit, X, y), 0)
    return seconds, [_predict(model, test_X.iloc[scored], split) for _, scored in draws]


def gpboost_retrained(split: Split, draws: Draws) -> Adapted | None:
    """As `lightgbm_retrained`, with a random intercept for each environment. It takes no more than two classes."""
    import gpboost

    if split.classes > 2:
        return None
    known, (X, test_X, categorical) = np.concatenate([known for known, _ in draws]), _coded(split)
    codes = pd.factorize(np.append(split.environment, split.test_environment))[0]
    codes, test_codes = np.split(codes, [len(split.y)])
    y = np.append(split.y, split.test_y[known])
    center, unit = (0, 1) if split.classes else (y.mean(), y.std())
    rows = gpboost.Dataset(np.vstack([X, test_X[known]]), (y - center) / unit, categorical_feature=categorical)
    likelihood = "bernoulli_logit" if split.classes else "gaussian"
    effects = gpboost.GPModel(likelihood=likelihood, group_data=np.append(codes, test_codes[known]))
    # Its default step diverges on some tables.
    settings = {"verbose": -1, "num_threads": thread_count(), "line_search_step_length": True}
    seconds, model = timed(partial(gpboost.train, settings, rows, gp_model=effects, categorical_feature=categorical), 0)
    mean = center + unit * model.predict(test_X, group_data_pred=test_codes)["response_mean"]
    return seconds, [_as_probabilities(mean[scored], split) for _, scored in draws]


def linear(split: Split, ridge: bool = False) -> np.ndarray:
    """Least squares or logistic regression, with gaps filled by means. A `ridge` is chosen on random rows."""
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    regression = RidgeCV(np.logspace(-2, 4, 13)) if ridge else LinearRegression()
    logistic = LogisticRegression(max_iter=2000)
    if ridge:
        folds = KFold(3, shuffle=True, random_state=0)
        logistic = GridSearchCV(logistic, {"C": [0.001, 0.01, 0.1, 1]}, scoring="neg_brier_score", cv=folds)
    model = make_pipeline(columns, logistic if split.classes else regression)
    X, test_X = (each.astype(dict.fromkeys(each.select_dtypes("number"), float)) for each in (split.X, split.test_X))
    return _predict(model.fit(X, split.y), test_X, split)


def conformalised_quantiles(split: Split) -> np.ndarray:
    """90% intervals (n, 2): LightGBM's 5% and 95% quantiles, corrected on a random quarter of the rows."""
    spare = np.random.default_rng(0).random(len(split.y)) < 0.25
    low, high = (
        _lightgbm(split, objective="quantile", alpha=level).fit(split.X[~spare], split.y[~spare])
        for level in (0.05, 0.95)
    )
    X, y = split.X[spare], split.y[spare]
    margin = np.quantile(np.maximum(low.predict(X) - y, y - high.predict(X)), 0.9, method="higher")
    return np.column_stack([low.predict(split.test_X) - margin, high.predict(split.test_X) + margin])
