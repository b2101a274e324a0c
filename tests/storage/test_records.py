"""A new record is saved by its declarations alone."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import causalshift as cs
from causalshift.base.arrays import Floats, Integers
from causalshift.base.labels import Label
from causalshift.base.saved import Mark
from causalshift.blend import members
from causalshift.blend.combiner import Combiner
from causalshift.storage.checks import check
from causalshift.storage.hints import records_for
from causalshift.storage.records import flatten, rebuild


@dataclass(frozen=True)
class Subset:
    columns: Annotated[Integers, "n < p"]
    coef: Annotated[Floats, "n + 1, k", Mark.FINITE]
    risks: dict[Label, tuple[str, float]]
    residuals: Annotated[Floats | None, Mark.STATISTICS]
    cache: Annotated[Any, Mark.NOT_SAVED] = None


SUBSET = Subset(np.array([0, 300]), np.ones((3, 1)), {1: ("a", 2.0), "1": ("b", np.inf)}, np.arange(9.0), object())


def reopened(record, statistics=False):
    found = rebuild(flatten(record, type(record), {}, statistics), type(record), {})
    check(found, {"p": 301, "k": 1})
    return found


def test_fields_are_kept_as_declared():
    np.testing.assert_equal(asdict(reopened(SUBSET, True)), asdict(replace(SUBSET, cache=None)))
    np.testing.assert_equal(asdict(reopened(SUBSET)), asdict(replace(SUBSET, cache=None, residuals=None)))


@pytest.mark.parametrize(
    "fault",
    [
        {"columns": np.array([0, 301])},
        {"columns": np.array([-1, 0])},
        {"columns": np.array([0.0, 1.0])},
        {"coef": np.ones((2, 1))},
        {"coef": np.ones(3)},
        {"coef": np.full((3, 1), np.nan)},
        {"coef": None},
    ],
)
def test_a_field_that_breaks_its_declaration_is_refused(fault):
    with pytest.raises((TypeError, ValueError)):
        reopened(replace(SUBSET, **fault))


@pytest.mark.parametrize(("hint", "message"), [(cs.Moments, "Mark its field STATISTICS"), (Any, "cannot be saved")])
def test_an_undeclared_field_cannot_carry_rows_into_a_file(hint, message, sample):
    @dataclass(frozen=True)
    class Careless:
        moments: hint

    with pytest.raises(TypeError, match=message):
        reopened(Careless(cs.Moments.from_data(sample.X, sample.y)))


def test_a_file_can_name_no_other_record():
    with pytest.raises(KeyError):
        rebuild({"record": "Forest"}, members.Member, {})


def test_a_new_member_of_the_blend_needs_no_storage_code(tmp_path, monkeypatch, request):
    @dataclass(frozen=True)
    class Level:
        __module__ = members.__name__
        value: Annotated[Floats, "k"]

        def mean(self, rows):
            return np.tile(self.value, (rows.X.length, 1))

    monkeypatch.setattr(members, "Level", Level, raising=False)
    records_for.cache_clear()
    request.addfinalizer(records_for.cache_clear)
    model = cs.load(Path(__file__).parents[1] / "saved_models" / "2" / "BlendRegressor.model")
    fit, X = model.record_to_save(), pd.DataFrame({"a": [0.0], "b": 1.0, "kind": "p"})
    mixture = replace(fit.mixture, members=[Level(np.array([7.0]))], combiner=Combiner(np.ones((1, 1))))
    cs.save(model.with_record(replace(fit, mixture=mixture)), tmp_path / "model")
    assert_allclose(cs.load(tmp_path / "model").predict(X), 7 * mixture.units)
