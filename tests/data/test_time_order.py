import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from causalshift import InputError
from causalshift.data.dataset import prepare
from causalshift.outcomes.continuous import CONTINUOUS

DAYS = pd.date_range("2019-11-03", periods=20, freq="37D")
SEASON = ["Oct", "Nov", "Dec", "Jan"]


def order_of(labels, ordered="auto"):
    ones = np.ones(len(labels))
    with warnings.catch_warnings(action="error"):
        return prepare(ones[:, None], ones, outcome=CONTINUOUS, environment=labels, ordered=ordered).time_order


@pytest.mark.parametrize(
    "form",
    [
        *("%b %Y", "%B %Y", "%Y %b", "%b-%Y", "%m/%Y", "%Y/%m", "%Y.%m.%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y"),
        *("%d-%m-%Y", "%m/%d/%y", "%d %B %Y", "%B %d, %Y", "%d-%b-%y", "%d%b%Y", "%m/%d/%Y %I:%M %p", "%G-W%V"),
    ],
)
def test_dates_are_in_time_however_they_are_written(form):
    labels = DAYS.strftime(form).tolist()
    assert order_of(labels[::-1]) == tuple(labels)


@pytest.mark.parametrize(
    "labels",
    [
        ["Q3 2020", "Q4 2020", "Q1 2021"],
        ["Sept 2020", "OCT 2020", "January 2021"],
        ["9/30/2020", "10/1/2020", "1/2/2021"],
        ["05.02.2021", "04.03.2021"],
        ["1/13/2020 9:00 AM", "1/13/2020 11:00 AM", "1/13/2020 1:00 PM"],
        ["11/01/2020", "12/01/2020", "01/01/2021"],  # months, or days of January: the order is the same
    ],
)
def test_these_labels_are_in_time(labels):
    assert order_of(labels[::-1]) == tuple(labels)


@pytest.mark.parametrize(
    "labels",
    [
        ["May", "June"],
        ["1", "2"],
        ["2019", "2020"],
        ["A1", "A2"],
        ["1001-01", "1001-02"],
        ["3-4", "5-6"],
        ["10-11", "11-12"],
        ["1.2.10", "1.2.11"],
        ["1/2000", "1/4000"],
        ["MARCH1", "SEPT2"],
        ["Mar 2020", "Marseille 2020"],
        ["2011 / 3", "2011 / 4"],
        ["today", "now"],
        ["Jan 2020", 3],
    ],
)
def test_other_labels_are_not(labels):
    assert order_of(labels) is None


@pytest.mark.parametrize(
    ("labels", "cause"),
    [(["01/02/2020", "02/01/2020"], "1 February 2020 or 2 January 2020"), (["Dec-20", "Jan-21"], "a year or a day")],
)
def test_an_ambiguous_order_gets_a_message(labels, cause):
    with pytest.raises(UserWarning, match=f"{cause}.*year first"):
        order_of(labels)
    with pytest.raises(InputError, match=f"{cause}.*year first"):
        order_of(labels, ordered=True)
    assert order_of(labels, ordered=False) is None
    assert order_of(pd.Categorical(labels, labels[::-1], ordered=True), ordered=True) == tuple(labels[::-1])


@pytest.mark.parametrize("library", ["pandas", "pandas frame", "arrow", "polars"])
def test_a_declared_order_is_read_from_every_library(library):
    series = pd.Series(pd.Categorical(["Jan", "Oct", "Dec"], SEASON, ordered=True), name="month")
    labels = {
        "pandas": series,
        "pandas frame": series.to_frame(),
        "arrow": pa.chunked_array([pa.array(series[:1]), pa.array(series[1:])]),
        "polars": pl.Series(series.tolist(), dtype=pl.Enum(SEASON)),
    }[library]
    assert order_of(labels, ordered=True) == ("Oct", "Dec", "Jan")
    assert order_of(labels) is None
