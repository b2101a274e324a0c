"""What `diagnose` found, and its verdict."""

from dataclasses import dataclass
from decimal import ROUND_CEILING, Context

import numpy as np
import pandas as pd

from causalshift.base.errors import listing
from causalshift.robustness.display import Result, Section

UNUSUAL = 0.95  # the share of training environments that an unusual batch lies beyond


@dataclass(frozen=True, repr=False)
class Diagnosis(Result):
    """What `diagnose` found. docs/diagnose.md explains the tables' columns.

    Attributes
    ----------
    gamma : float or None
        The model's, if it has one.
    batches : DataFrame
        One row for each batch.
    directions : DataFrame
        One row for each direction of X, the most shifted first.
    loadings : DataFrame
        How each column (rows) moves along each direction.
    differences : DataFrame
        How the environments differ in each column.
    compared : "training" or "given"
        The environments that `differences` is about.
    with_response : bool
        Whether y was compared too.
    has_exposure : bool
        Whether the model was fitted with an exposure, in which case y is never compared.
    """

    gamma: float | None
    batches: pd.DataFrame
    directions: pd.DataFrame
    loadings: pd.DataFrame
    differences: pd.DataFrame
    compared: str
    with_response: bool
    has_exposure: bool = False

    @property
    def verdict(self) -> str:
        """Whether any batch is unusual, and whether its error is bounded, in a few sentences."""
        unseen = "" if self.with_response else " Without y, a shift in y itself cannot be seen."
        if self.has_exposure:
            unseen = " Only X is compared, since counts depend on their exposure. To check y, evaluate the model."
        return f"{self._how_far()} {self._guarantee()}{unseen}"

    def _how_far(self) -> str:
        unusual = self.batches[self.batches["unusual"]]
        if unusual.empty:
            return "No batch lies unusually far from the training data, by the standard of the training environments."
        furthest = unusual.iloc[[int(unusual["stretch"].argmax())]]
        return (
            f"Batches further from the training data than {UNUSUAL:.0%} of the training environments: "
            f"{len(unusual):,} of {len(self.batches):,}. "
            f"The furthest is {listing(furthest.index)}, along {furthest['along'].iloc[0]}."
        )

    def _guarantee(self) -> str:
        batches, needed = self.batches, self.batches["gamma"]
        setting = "γ = 1, as the model has none" if self.gamma is None else f"the model's γ = {self.gamma:g}"
        parts = [
            f"A bound on the error asks for more, and is judged at {setting}.",
            f"Batches covered: {batches['covered'].sum():,} of {len(batches):,}.",
        ]
        if (reachable := ~batches["covered"] & np.isfinite(needed)).any():
            enough = float(Context(3, ROUND_CEILING).create_decimal(needed[reachable].max()))
            fit = "DRIG" if self.gamma is None else "A fit"
            parts.append(f"{fit} with γ = {enough:g} would cover {listing(batches.index[reachable], 3)}.")
        if np.isinf(needed).any():
            parts.append(
                f"No γ covers {listing(batches.index[np.isinf(needed)], 3)}: training never shifted that way, so "
                "the error there has no bound. Label some of those rows and evaluate the model on them."
            )
        return " ".join(parts)

    def sections(self) -> list[Section]:
        """The tables that have any rows, with their titles and captions."""
        batches = self.batches.drop(columns=["gamma for the protected part", "unusual"])
        shifted = self.directions[self.directions["shifted share"] != 0].drop(columns="protected")
        sections = [
            Section(
                "Batches, the furthest first",
                batches.sort_values("stretch", ascending=False, kind="stable"),
                '"stretch" is the largest factor by which a batch\'s mean square exceeds that of the training data, '
                '"along" some columns; "rank" is the share of training environments with less. "gamma" is the '
                'smallest γ that covers the batch, and "uncovered" the part of its shift that no γ covers.',
            ),
            Section(
                "Directions of X in which training shifted",
                shifted,
                '"shifted share" is the part of the variance that comes from shifts, and "variance tolerated" the '
                "multiple of the training variance that γ allows for. No γ protects any other direction.",
            ),
            self.differing,
        ]
        return [section for section in sections if len(section.table)]

    @property
    def differing(self) -> Section:
        """The columns in which the environments differ."""
        differing = self.differences[self.differences["differs in"] != "none"]
        return Section(
            f"Columns in which the {self.compared} environments differ",
            differing.sort_values("mean", ascending=False, kind="stable").dropna(axis=1, how="all"),
            '"mean" is the share of a column\'s variance that lies between environments, "variance" the typical '
            'factor between their variances, and "shape" the typical gap that remains once each is standardised.',
        )
