"""A mistyped response is named, and a heavy tail is not taken for one."""

import warnings

import numpy as np
import pandas as pd
import pytest

from causalshift import Engression, InputError, LeastSquares, compare, save
from causalshift.cli import fit
from causalshift.data.dataset import prepare
from causalshift.data.screening import screen_dataset
from causalshift.outcomes.continuous import CONTINUOUS
from causalshift.tables import delimited

ROLES = ("--target", "y", "--environment", "site")


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    a = rng.normal(size=400).round(3)
    return pd.DataFrame({"site": np.arange(400) // 80, "a": a, "y": (20 + 2 * a + rng.normal(size=400)).round(2)})


def screen(X, y, **others):
    screen_dataset(prepare(X, y, outcome=CONTINUOUS, **others))


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("factors", [{5: 100}, {5: 10}, {5: -100, 200: 1000, 399: 100}])
def test_commands_name_each_row_of_the_file(factors, streamed, table, cli, tmp_path, monkeypatch):
    if streamed:
        monkeypatch.setattr(delimited, "_PIECE_BYTES", 1)
        monkeypatch.setattr(fit, "_SMALL_CELLS", 0)
    table.to_csv(clean := tmp_path / "clean.csv", index=False)
    save(LeastSquares().fit(table[["a"]], table.y), model := tmp_path / "model")
    table.loc[list(factors), "y"] *= list(factors.values())
    table.to_csv(wild := tmp_path / "wild.csv", index=False)
    for command in (
        ("fit", wild, *ROLES),
        ("compare", wild, *ROLES),
        ("compare", clean, *ROLES, "--test", wild),
        ("evaluate", model, wild),
    ):
        error = " ".join(cli(*command, status=2).split())
        assert "typing error" in error
        assert all(f"wild.csv, row {row + 2}" in error for row in factors)


def test_python_names_the_row_even_when_it_is_trusted(table):
    table.loc[5, "y"] = 1936
    with pytest.raises(InputError, match=r"Row 5 .*1936.*trust_values=True"):
        compare(table[["a"]], table.y, environment=table.site)
    with pytest.warns(UserWarning, match="Row 5 .*1936"):
        LeastSquares().fit(table[["a"]], table.y)
    result = compare(table[["a"]], table.y, environment=table.site, reference=4, methods="linear", trust_values=True)
    assert "one row of the environment 0 holds" in result.verdict


def test_engression_warns_of_a_wild_response_too(table):
    pytest.importorskip("jax")
    table.loc[5, "y"] = 1936
    with pytest.raises(UserWarning, match=r"Row 5 .*1936"), warnings.catch_warnings(action="error"):
        Engression().fit(table[["a"]], table.y)


def test_a_count_is_wild_unless_its_exposure_explains_it(table, cli, tmp_path):
    rng = np.random.default_rng(1)
    table = table.assign(y=rng.poisson(3, 400), years=rng.uniform(0.5, 1.5, 400))
    table.loc[9, "y"] = 3000
    with pytest.raises(InputError, match="Row 9 "):
        screen(table[["a"]], table.y, exposure=table.years)
    table.loc[9, "years"] = 1000
    screen(table[["a"]], table.y, exposure=table.years)
    table.to_csv(path := tmp_path / "counts.csv", index=False)
    cli("fit", path, *ROLES, "--exposure", "years", "--gamma", 1)


def test_a_far_predictor_is_no_typing_error_and_explains_its_response(table, cli, tmp_path):
    save(LeastSquares().fit(table[["a"]], table.y), model := tmp_path / "model")
    table.loc[5, "a"] = 500
    table.to_csv(path := tmp_path / "new.csv", index=False)
    cli("evaluate", model, path)
    table.loc[5, "y"] = 1020
    with warnings.catch_warnings(action="error"):
        LeastSquares().fit(table[["a"]], table.y)


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.lognormal(10, 2, 1000),
        lambda rng: rng.pareto(1, 1000),
        lambda rng: rng.standard_t(2, 1000),
        lambda rng: rng.pareto(1.2, 1000) * (rng.random(1000) < 0.05),
        lambda rng: rng.negative_binomial(0.05, 0.2, 1000),
    ],
    ids=["incomes", "pareto", "returns", "claims", "counts"],
)
def test_heavy_tails_pass(draw):
    rng = np.random.default_rng(0)
    for _ in range(40):
        screen(rng.normal(size=(1000, 1)), draw(rng))
