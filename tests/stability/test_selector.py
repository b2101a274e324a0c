"""`StableSelector` on systems whose causes and consequences are known."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from scipy import sparse
from scipy.special import expit
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline

from causalshift import InputError, StableSelector, compare, report
from causalshift.data.dataset import prepare
from causalshift.outcomes.choice import OUTCOMES
from causalshift.stability.search import unstable_predictors

ROWS = 2000
SITE = np.array(list("pqrst"))[np.arange(ROWS) % 5]
TRUTH = {"cause": "stable", "steady": "untested", "sensor": "unstable", "noise": "untested"}


def system(outcome="continuous", gain=1, offset=2, extra_noise=0):
    """Site q shifts the cause, and site s disturbs the sensor. The last result is further arguments of `fit`."""
    rng = np.random.default_rng(0)
    cause, steady, noise, error, own, extra = rng.normal(size=(6, ROWS))
    cause += 1.5 * (SITE == "q")
    score, others = cause + np.abs(steady), {}
    if outcome == "continuous":
        y = signal = score + error
    elif outcome == "count":
        others = {"exposure": rng.uniform(1, 3, ROWS)}
        y = rng.poisson(others["exposure"] * np.exp(score / 2))
        signal = 2 * np.sqrt(y / others["exposure"])
    else:
        y = rng.random(ROWS) < expit(score - 1)
        signal = 2.0 * y
    sensor = np.where(SITE == "s", gain * signal + offset + extra_noise * extra, signal) + 0.7 * own
    return pd.DataFrame({"cause": cause, "steady": steady, "sensor": sensor, "noise": noise}), y, others


def quickly(X, y, environment, outcome="continuous"):
    data = prepare(X, y, outcome=OUTCOMES[outcome], environment=environment, gaps=True)
    return unstable_predictors(data, OUTCOMES[outcome]).tolist()


@pytest.mark.parametrize("outcome", ["continuous", "count", "classes"])
def test_verdicts(outcome):
    X, y, others = system(outcome)
    table = StableSelector().fit(X, y, environment=SITE, **others).table_
    assert table["verdict"].to_dict() == TRUTH
    assert "s" in table.loc["sensor", "environments"]
    assert table.loc[["cause", "sensor"], "carry-over"].tolist() == pytest.approx([1, 0], abs=0.3)
    assert table.loc[["steady", "noise"], "reason"].tolist() == ["never shifted", "no effect seen"]


@pytest.mark.parametrize("change", [{"offset": 2}, {"extra_noise": 2}, {"gain": 2}, {"gain": 0.6}, {"gain": -1}])
def test_each_kind_of_disturbance_is_placed(change):
    X, y, _ = system(**{"offset": 0} | change)
    table = StableSelector().fit(X, y, environment=SITE).table_
    assert table["environments"].to_dict() == {"cause": (), "steady": (), "sensor": ("s",), "noise": ()}
    assert quickly(X, y, SITE) == [2]


def test_categories_gaps_and_several_responses():
    X, y, _ = system()
    X = X.assign(sensor=pd.cut(X["sensor"], [-99, 0, 1.5, 3, 99], labels=list("wxyz")), flat=1.0)
    X = X.mask(np.random.default_rng(1).random(X.shape) < 0.03)
    table = StableSelector().fit(X, np.column_stack([X["noise"].fillna(0) + y, 1e6 * y]), environment=SITE).table_
    assert table.index[table["verdict"] == "unstable"].tolist() == ["sensor"]


def test_weights_can_hide_the_disturbed_rows():
    X, y, _ = system()
    clean = system(offset=0)[0]
    both, weights = pd.concat([X, clean], ignore_index=True), np.repeat([1e-6, 1], ROWS)
    for sample_weight, kept in ((None, False), (weights, True)):
        selector = StableSelector().fit(both, np.tile(y, 2), environment=np.tile(SITE, 2), sample_weight=sample_weight)
        assert selector.get_support()[2] == kept


def test_units_and_spelling_play_no_part():
    X, y, _ = system()
    selector = StableSelector(max_rows=900)
    first = selector.fit(X, y, environment=SITE).table_.drop(columns="environments")
    renamed = pd.Series(SITE).map(dict(zip("pqrst", [9, 3, 7, 1, 5], strict=True)))
    second = selector.fit(X * [1e-9, 5, 1e9, 1] + [0, 1e4, 0, 0], 1e5 * y, environment=renamed).table_
    pd.testing.assert_frame_equal(first, second.drop(columns="environments"), rtol=1e-5)


def test_shifts_of_y_itself_are_not_blamed_on_its_causes():
    rng, blamed = np.random.default_rng(0), []
    for count in [2, 3, 4, 6] * 3:
        site = np.arange(ROWS) % count
        X = rng.normal(size=(ROWS, 8)) + 0.5 * rng.normal(size=(count, 8))[site]
        blamed += quickly(X[:, 1:], X.sum(axis=1) / 4 + rng.normal(size=ROWS), site)
    assert blamed == []


@pytest.mark.parametrize(("rows", "sites"), [(6, 2), (24, 2), (24, 12), (3000, 1500)])
@pytest.mark.parametrize("outcome", [name for name, each in OUTCOMES.items() if not each.censored])
def test_awkward_tables_give_no_finding(rows, sites, outcome):
    rng = np.random.default_rng(0)
    X = np.column_stack([np.ones(rows), np.full(rows, np.nan), np.arange(rows) == 0, rng.normal(size=(rows, 40))])
    for y in (np.arange(rows) // 2 % 3, np.arange(rows) == 0):
        assert quickly(X, y.astype(int), np.arange(rows) % sites, outcome) == []


@pytest.mark.parametrize("form", [pd.DataFrame, np.asarray, sparse.csr_array, pl.from_pandas])
def test_transform_keeps_the_form(form):
    X, y, _ = system()
    kept = StableSelector().fit_transform(form(X), y, environment=SITE)
    assert type(kept) is type(form(X))
    np.testing.assert_array_equal(kept.toarray() if sparse.issparse(kept) else kept, X.drop(columns="sensor"))


def test_in_a_pipeline():
    X, y, _ = system()
    pipeline = make_pipeline(StableSelector(), LinearRegression()).fit(X, y, stableselector__environment=SITE)
    assert pipeline[0].get_feature_names_out().tolist() == ["cause", "steady", "noise"]
    np.testing.assert_array_equal(pipeline.predict(X.iloc[:, ::-1].assign(sensor=99.0)), pipeline.predict(X))
    with sklearn.config_context(enable_metadata_routing=True):
        fits = cross_validate(pipeline, X, y, cv=2, params={"environment": SITE}, return_estimator=True)["estimator"]
    assert [fit[0].get_support().tolist() for fit in fits] == [[True, True, False, True]] * 2


def test_bad_input():
    X, y, _ = system()
    with pytest.raises(NotFittedError):
        StableSelector().transform(X)
    with pytest.raises(InputError, match="one environment"):
        StableSelector().fit(X, y)
    with pytest.raises(InputError, match="level"):
        StableSelector(5).fit(X, y, environment=SITE)
    with pytest.raises(InputError, match="cause"):
        StableSelector().fit(X, y, environment=SITE).transform(X.drop(columns="cause"))


def test_the_comparison_and_its_report_give_the_same_verdicts(tmp_path):
    X, y, _ = system()
    result = compare(X, y, environment=np.where(SITE == "s", "<i>", SITE), methods="linear")
    assert result.effects["verdict"].to_dict() == TRUTH
    assert result.effects.loc["sensor", "finding"] == "vanishes in some"
    report.write_report(result, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "<td>y does not follow its shifts</td>" in page
    assert "<i>" not in page


@pytest.mark.parametrize("target", ["ir_1", "ir_3", "vis_2"])
def test_the_light_tunnel(target, data_folder):
    table = pd.read_parquet(data_folder / "shifts" / f"lt_exposure_{target}.parquet").query("split == 'train'")
    found = StableSelector().fit(table.iloc[:, 3:], table["y"], environment=table["environment"]).table_
    sensors = [name for name in found.index if name.startswith(("ir_", "vis_"))]
    unstable = found.loc[found["verdict"] == "unstable", "environments"]
    assert unstable.to_dict() == {name: (f"t_{name}_weak",) for name in sensors}
