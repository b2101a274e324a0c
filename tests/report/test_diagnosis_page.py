"""The page of a diagnosis, and `diagnose` as a scheduled job."""

import base64
import json
import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import causalshift as cs
from causalshift.cli import main
from causalshift.report.batches import trend

NAME = "<script>$\\x$"


def draw(seed, labels, rows=100):
    rng, batch = np.random.default_rng(seed), np.repeat(labels, rows)
    table = pd.DataFrame(rng.normal(5, 1, (len(batch), 2)), columns=[NAME, "b"])
    return table.assign(y=2 * table[NAME] + table.b + rng.normal(size=len(batch)), site=batch)


@pytest.fixture(scope="module")
def model():
    table = draw(0, list("abcdefgh"))
    return cs.Calibrated(cs.LeastSquares()).fit(table[[NAME, "b"]], table.y, environment=table.site)


@pytest.fixture
def page(tmp_path):
    def page(diagnosis, **settings):
        cs.report.write_report(diagnosis, tmp_path / "page.html", **settings)
        return (tmp_path / "page.html").read_text("utf-8")

    return page


@pytest.fixture
def job(model, cli, tmp_path):
    cs.save(model, tmp_path / "model")

    def job(table, *options, status=0):
        table.to_csv(tmp_path / "new.csv", index=False)
        return cli("diagnose", tmp_path / "model", tmp_path / "new.csv", *options, status=status)

    return job


def test_batches_in_time_show_their_trend(model, page):
    months = [f"{month} 2024" for month in ("Jan", "Feb", "Mar", "Apr", "May", "Jun")]
    table = draw(1, months)
    found = cs.diagnose(model, table, table.y + np.repeat(np.arange(6), 100), table.site)
    text = page(found)
    assert "actual mean squared error rises over time" in text
    assert "The latest batch, &#39;Jun 2024&#39;" in text
    assert re.findall(r"<th>(\w+ 2024)</th>", text) == months
    crosses = cs.report.plot_batches(found, ax=Figure().subplots()).collections[-1]
    assert_allclose(crosses.get_offsets()[:, 1], found.batches.loc[months, "loss"])


def test_numbered_batches_are_in_time_on_request(model, page):
    table = draw(1, ["week 9", "week 10"])
    found = cs.diagnose(model, table, environment=table.site)
    assert "Over time" not in page(found)
    assert "The latest batch, &#39;week 10&#39;" in page(found, ordered=True)


def test_noise_is_seldom_a_trend():
    rng = np.random.default_rng(0)
    sentences = [trend(pd.Series(rng.lognormal(size=12)), "loss") for _ in range(200)]
    assert sum("no steady trend" in each for each in sentences) >= 180


@pytest.mark.parametrize("calibrated", [True, False])
def test_users_text_stays_text(calibrated, model, page):
    table = draw(1, ["<i>", "$\\y$"])
    table[NAME] *= 1000
    text = page(cs.diagnose(model if calibrated else model.estimator_, table, environment=table.site))
    images = [base64.b64decode(each).decode() for each in re.findall('base64,([^"]+)', text)]
    assert "&lt;script&gt;" in text
    assert "&lt;i&gt;" in images[0]
    assert not re.search('<script|<i>|href=|src="(?!data:)', text)


@pytest.mark.parametrize("others", [[], ["ordinary"]])
def test_a_batch_of_one_row_or_label_shows_only_its_answer(others, model, page):
    table = pd.concat([draw(1, ["alone"], rows=1), draw(2, ["one label", *others])], ignore_index=True)
    y = (table.y + 30 * (table.index < 2)).mask((table.site == "one label") & (table.index > 1))
    found = cs.diagnose(model, table, y, table.site)
    text = page(found)
    assert "of which 2 with an alarm" in text
    for label in ("alone", "one label"):
        assert f"{found.batches.loc[label, 'loss']:.4g}" not in text
        assert "was to be expected" not in text


def test_a_failure_leaves_the_old_page(model, page, tmp_path):
    table = draw(1, ["north", "south"])
    (tmp_path / "page.html").write_text("old")
    with pytest.raises(cs.InputError, match="order in time"):
        page(cs.diagnose(model, table, environment=table.site), ordered=True)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("page.html", "old")]


def test_only_an_alarm_that_was_asked_for_fails_the_job(model, job, tmp_path, capsys):
    table = draw(1, ["new"]).drop(columns="y")
    assert job(table, "--fail-on-alarm").startswith("Like training")
    table["b"] *= 1000
    assert job(table).startswith("A column is at fault")
    report = tmp_path / "page.html"
    arguments = ["diagnose", tmp_path / "model", tmp_path / "new.csv", "--fail-on-alarm", "--json", "--report", report]
    assert main(list(map(str, arguments))) == 3
    printed = json.loads(capsys.readouterr().out)
    assert (printed["alarm"], printed["answers"]) == (True, {"column at fault": 1})
    assert "A column is at fault" in report.read_text("utf-8")


def test_the_command_uses_the_rows_that_have_a_label(job):
    table = draw(1, ["new"])
    assert "over 40 labelled rows" in " ".join(job(table.assign(y=table.y.head(40))).split())


@pytest.mark.parametrize("name", ["model", "new.csv"])
def test_the_report_replaces_no_input(name, job, tmp_path):
    assert "also an input" in job(draw(1, ["new"]), "--report", tmp_path / name, "--fail-on-alarm", status=2)


@pytest.mark.parametrize("rows", [1, 21, 101])
def test_no_finding_quotes_one_row(rows, model, page):
    table = draw(1, ["new"], rows=101)
    table.loc[: rows - 1, "b"] = np.random.default_rng(0).uniform(100, 900, rows)
    text = page(cs.diagnose(model, table))
    assert "A column is at fault" in text
    quoted = re.findall(r"\d+\.\d+", re.search(r"Alarm:.*", text)[0])
    assert not {f"{value:.{digits}g}" for value in table.b[:rows] for digits in (4, 6)} & set(quoted)
