"""Effects on, and of, columns with two labels."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import causalshift as cs
from causalshift.outcomes.yes_no import no_then_yes


def trial(no="placebo", yes="drug"):
    rng = np.random.default_rng(0)
    z, hidden = rng.normal(size=(2, 400))
    x = 2 * z + hidden > 0
    y = x + hidden + rng.normal(size=400) > 0.5
    frame = pd.DataFrame({"arm": np.where(x, yes, no), "cured": np.where(y, "Yes", "no"), "z": z})
    return frame, cs.IVRegression().fit(x[:, None], y, instruments=z)


@pytest.mark.parametrize(
    "pair",
    ["no/Yes", "N/Y", "F/T", "untreated/treated", "unemployed/employed", "not cured/cured", "non-smoker/smoker",
     "control/active", "alive/dead", "-1/1", "2/10", "a/B", "placebo/low dose", "usual care/acupuncture",
     "no relapse/death", "disease-free/dead"],
)  # fmt: skip
def test_the_natural_label_counts_as_1(pair):
    no, yes = pair.split("/")
    assert no_then_yes([no, yes]) == no_then_yes([yes, no]) == (no, yes)


def test_a_declared_order_settles_labels_without_a_meaning():
    frame, coded = trial("old", "new")
    X = frame[["arm"]].astype(pd.CategoricalDtype(["old", "new"], ordered=True))
    assert_allclose(cs.IVRegression().fit(X, frame.cured, instruments=frame.z).coef_, [0, *coded.coef_])


@pytest.mark.parametrize("form", [lambda y: y, list, np.array, pd.Categorical, pd.Series.to_frame])
def test_labels_give_the_fit_of_0_and_1(form, tmp_path):
    frame, coded = trial()
    cs.save(cs.IVRegression().fit(frame[["arm"]], form(frame.cured), instruments=frame.z), tmp_path / "m")
    model = cs.load(tmp_path / "m")
    assert_allclose(model.confidence_set(), coded.confidence_set())
    assert_allclose(model.predict(frame).ravel(), coded.predict(frame[["arm"]].to_numpy() == "drug"))
    assert model.score(frame, form(frame.cured)) == model.score(frame, frame.cured == "Yes")
    assert [fact.value for fact in model.summary().facts.values()][:2] == ["drug", "Yes"]


def test_partitions_that_each_hold_one_label():
    frame, coded = trial()
    lazy = pytest.importorskip("dask.dataframe").from_pandas(frame.sort_values("cured", ignore_index=True), 4)
    model = cs.IVRegression().fit(lazy[["arm"]], lazy.cured, instruments=lazy[["z"]])
    assert_allclose(model.confidence_set(), coded.confidence_set())


def test_the_command_line(cli, tmp_path):
    frame, coded = trial()
    frame.to_csv(path := tmp_path / "in.csv", index=False)
    roles = "--target", "cured", "--features", "arm", "--instruments", "z"
    printed = json.loads(cli("fit", path, "--method", "iv", *roles, "--json", "--output", tmp_path / "m"))
    assert_allclose(printed["confidence_sets"]["arm=drug"], coded.confidence_set())
    assert (printed["arm_counts_as_1"], printed["cured_counts_as_1"]) == ("drug", "Yes")


def test_three_labels_are_refused():
    frame, _ = trial()
    with pytest.raises(cs.InputError, match="merge its labels into two"):
        cs.IVRegression().fit(frame[["arm"]], frame.cured.mask(frame.z > 1, "unsure"), instruments=frame.z)


def test_div_gives_the_fit_of_0_and_1():
    pytest.importorskip("jax")
    frame, _ = trial()
    coded = pd.DataFrame({"arm": frame.arm == "drug", "cured": frame.cured == "Yes"})
    model, plain = (cs.DIV(0, 1, 8, 100).fit(each[["arm"]], each.cured, instruments=frame.z) for each in (frame, coded))
    assert_allclose(model.predict(frame[:9]), plain.predict(coded[:9]))
    assert model.summary().facts["arm_counts_as_1"].value == "drug"
