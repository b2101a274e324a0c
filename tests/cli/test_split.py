"""`compare --split`."""

import json

import numpy as np
import pandas as pd
import pytest

from causalshift import InputError, load
from causalshift.cli.split import split_rows
from causalshift.tables.source import Dialect

OPTIONS = ("--target", "y", "--environment", "site", "--methods", "linear", "--json")


@pytest.fixture
def labels_tested(tmp_path):
    def labels_tested(option, labels):
        pd.DataFrame({option.partition("=")[0]: labels, "y": 1}).to_csv(tmp_path / "table.csv", index=False)
        return list(split_rows(option, [tmp_path / "table.csv"], Dialect(), ["y"])[1].labels)

    return labels_tested


@pytest.mark.parametrize(
    ("option", "labels", "expected"),
    [
        ("split", ["train", "Train", "TEST", "test "], ["TEST", "test"]),
        ("set", ["Training set", "Hold-out"], ["Hold-out"]),
        ("cohort", ["development", "validation"], ["validation"]),
        ("split", ["train", "dev"], ["dev"]),
        ("is_test", [0.0, 1.0], ["1"]),
        ("Train", [True, False], ["False"]),
        ("validation", ["yes", "No"], ["yes"]),
        ("split=Validation,test", ["train", "validation", "test"], ["test", "validation"]),
        ("fold=3", [1.0, 2.0, 3.0], ["3"]),
    ],
)
def test_the_test_rows_are_found_as_people_spell_them(option, labels, expected, labels_tested):
    assert labels_tested(option, labels) == expected


@pytest.mark.parametrize(
    ("option", "labels", "message"),
    [
        ("split", [0, 1], '--split "split=1"'),
        ("not_test", [0, 1], "leaves open"),
        ("split", ["train", "validation", "test"], '--split "split=test"'),
        ("split", ["train", "test", "tset"], "leaves open"),
        ("split", ["train", "Train"], "splits nothing off"),
        ("split", ["train", None, "test"], "row 3, column 'split'.*missing"),
        ("split=tset", ["train", "test"], "No row has 'tset'"),
        ("split=a,b", ["a", "b"], "no rows to train on"),
    ],
)
def test_a_split_that_is_not_clear_is_refused(option, labels, message, labels_tested):
    with pytest.raises(InputError, match=message):
        labels_tested(option, labels)


def test_a_split_equals_two_files_and_is_no_predictor(frame, cli, tmp_path):
    is_test = frame.site == "s5"
    frame.loc[is_test, "a"] *= 1000  # in training rows, this would be refused as other units
    whole, train, test, model = (tmp_path / name for name in ("whole.csv", "train.csv", "test.csv", "model"))
    frame.assign(part=np.where(is_test, "Test", "Training")).to_csv(whole, index=False)
    frame[~is_test].to_csv(train, index=False)
    frame[is_test].to_csv(test, index=False)
    printed = cli("compare", whole, *OPTIONS, "--split", "part", "--output", model)
    assert "150 rows where 'part' is 'Test'" in cli.stderr
    assert json.loads(printed) == json.loads(cli("compare", train, *OPTIONS, "--test", test))
    assert list(load(model).feature_names_in_) == list("abcd")
    assert "may flatter" not in cli.stderr
    frame.assign(test=np.arange(len(frame)) > 800).to_csv(train, index=False)
    cli("compare", train, *OPTIONS, "--split", "test", "--trust-values")
    assert "'s5' may flatter" in cli.stderr
    assert "Remove one" in cli("compare", whole, *OPTIONS, "--split", "part", "--test", test, status=2)
    assert "another role" in cli("compare", whole, *OPTIONS, "--split", "part", "--features", "a,part", status=2)
