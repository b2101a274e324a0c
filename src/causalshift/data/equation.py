"""A linear model as it is published: coefficients against reference levels, ratios, and confidence intervals."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from textwrap import fill
from typing import Annotated

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from causalshift.base.arrays import Floats, Mask
from causalshift.data.schema import Columns

EXACT = "{:.10g}".format  # for the numbers that a prediction is computed from
_NO_ERRORS = (
    "There are no standard errors. They come with Calibrated and compare, if the model can be fitted again without "
    "each environment."
)


@dataclass(frozen=True)
class StandardErrors:
    """The errors (1 + p, c) of `Equation.against_references`. One that the environments cannot tell is NaN."""

    values: Annotated[Floats, "1 + p, c"]
    degrees_of_freedom: int
    source: str  # how they were found, as a sentence


@dataclass(frozen=True)
class Equation:
    """Raw scores that are linear in X, and how they become predictions. A wrapper folds its own steps in.

    Attributes
    ----------
    columns : Columns
    coef : ndarray of shape (1 + p, s)
        The intercepts, and then the slopes of every numeric column and every level.
    steps : tuple of str
        What is done to the score to give the prediction, as sentences.
    ratio : str
        What the exponential of a coefficient is called, such as "odds ratio", or "" if it means nothing.
    fill : ndarray of shape (p,) or None
        What stands in for a gap, if the model takes gaps.
    errors : StandardErrors or None
    uncalibrated : Equation or None
        The one that a recalibration made this from. The intervals span its own, as their errors leave that step out.
    has_intercept : bool
        False leaves it out of the table, where something else takes its place.
    beside : dict
        Further coefficients (1 + p,) that the mean does not depend on, by name.
    footnote : str
        What else happens to the scores of extreme rows, laid out for printing.
    reference_class : int
        The class whose score is 0 in the table. It is the first, but of two it is the one that is not the event.
    """

    columns: Columns
    coef: Floats
    steps: tuple[str, ...]
    ratio: str = ""
    fill: Floats | None = None
    errors: StandardErrors | None = None
    uncalibrated: "Equation | None" = None
    has_intercept: bool = True
    beside: dict[str, Floats] = field(default_factory=dict)
    footnote: str = ""
    reference_class: int = 0

    def transformed(self, slope: float, offsets: Floats) -> "Equation":
        """The equation of the raw scores times `slope`, plus `offsets` (s,)."""
        coef, errors = slope * self.coef, self.errors
        coef[0] += offsets
        return replace(self, coef=coef, errors=errors and replace(errors, values=slope * errors.values))

    @cached_property
    def references(self) -> Mask:
        """Marks each category's reference level (1 + p,): the commonest, if `fill` tells which, or else the first."""
        marks = np.zeros(len(self.coef), bool)
        for place in self._categories:
            marks[1 + place.start + (0 if self.fill is None else self.fill[place].argmax())] = True
        return marks

    @cached_property
    def _categories(self) -> list[slice]:
        features = self.columns.features
        return [place for place, levels in zip(features.slices, features.levels, strict=True) if levels]

    def against_references(self, coef: Floats) -> Floats:
        """Coefficients (1 + p, s) as contrasts (1 + p, c) with the reference levels, and with the reference class.

        They give the same predictions. This is treatment coding.
        """
        contrasts = coef.copy()
        for place, of_reference in zip(self._categories, coef[self.references], strict=True):
            contrasts[0] += of_reference
            contrasts[1:][place] -= of_reference
        if len(self.columns.responses.classes) == coef.shape[1]:
            return contrasts[:, 1:] - contrasts[:, :1]
        return 0 - contrasts if self.reference_class else contrasts

    def table(self) -> pd.DataFrame:
        """One row for each term or, of several scores, for each score and term."""
        responses = self.columns.responses
        names = responses.term_names[1:] if responses.classes else responses.term_names
        columns = self._table_columns()
        terms = pd.Index(["(intercept)", *self.columns.features.term_names], name="term")
        tables = []
        for score in range(len(names)):
            table = pd.DataFrame({name: values[:, score] for name, values in columns.items()}, terms)
            if self.fill is not None:
                table["if missing"] = np.append(np.nan, self.fill)
            if self._categories:
                table["reference"] = self.references
            tables.append(table if self.has_intercept else table.iloc[1:])
        return tables[0] if len(tables) == 1 else pd.concat(tables, keys=names, names=["score"])

    def _table_columns(self) -> dict[str, Floats]:
        """Those that differ from score to score, each (1 + p, c)."""
        coef = self.against_references(self.coef)
        columns, estimates = {"coefficient": coef}, {self.ratio: coef} if self.ratio else {}
        if self.errors is not None:
            columns["standard error"] = np.where(self.references[:, None], np.nan, self.errors.values)
            ends = np.concatenate([each._interval() for each in (self, self.uncalibrated) if each is not None])
            estimates |= {"lower 95%": ends.min(axis=0), "upper 95%": ends.max(axis=0)}
        if self.ratio and self.uncalibrated is not None:
            estimates["uncalibrated"] = self.against_references(self.uncalibrated.coef)
        if self.ratio:
            with np.errstate(over="ignore"):
                estimates = {name: np.exp(values) for name, values in estimates.items()}
            for values in estimates.values():
                values[0] = np.nan  # the intercept is no ratio
        beside = {name: self.against_references(values[:, None]) for name, values in self.beside.items()}
        return columns | estimates | beside

    def _interval(self) -> Floats:
        """The two ends (2, 1 + p, c) of each contrast's 95% interval."""
        assert self.errors is not None
        margins = stdtrit(self.errors.degrees_of_freedom, 0.975) * self.errors.values
        margins[self.references] = np.nan
        return self.against_references(self.coef) + np.array([-margins, margins])

    def notes(self) -> list[str]:
        """Paragraphs to print: how the table gives a prediction, what its errors are, and any footnote."""
        recipe = [f"The score is {'the intercept plus ' * self.has_intercept}each term times its coefficient."]
        if self._categories:
            recipe.append("A term column=level is 1 in rows of that level, and otherwise 0.")
        if self.fill is not None:
            recipe.append(
                f'For a gap{" or a new level" if self._categories else ""}, take the values under "if missing".'
            )
        errors = _NO_ERRORS if self.errors is None else self.errors.source
        if self.errors is not None and self.uncalibrated is not None:
            errors += ' "Uncalibrated" is the ratio before recalibration. Each interval spans those before and after.'
        paragraphs = [fill(" ".join([*recipe, *self.steps]), 100), fill(errors, 100)]
        return [*paragraphs, self.footnote] if self.footnote else paragraphs
