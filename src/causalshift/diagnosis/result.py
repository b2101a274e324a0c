"""What `diagnose` found, and its verdict."""

from dataclasses import dataclass
from decimal import ROUND_CEILING, Context

import numpy as np
import pandas as pd

from causalshift.base.display import Result, Section, number
from causalshift.base.errors import counted, listing

UNUSUAL = 0.95  # the share of training environments that an unusual batch lies beyond
LIKE, BEYOND, AT_FAULT, NOT_CHECKED = "like training", "beyond training", "column at fault", "not checked"
_HEADINGS = {  # the most pressing first
    AT_FAULT: "A column is at fault",
    BEYOND: "Beyond training",
    NOT_CHECKED: "Not checked",
    LIKE: "Like training",
}
_MOST_REASONS = 30
_UNCOVERED = ("uncovered share", "uncovered direction")
_UNSEEN = "No check of unlabelled rows can see a shift in y alone."
_CALIBRATE = "For the loss to expect, fit the model inside Calibrated."


@dataclass(frozen=True, repr=False)
class Diagnosis(Result):
    """What `diagnose` found. docs/diagnose.md explains the tables' columns.

    Attributes
    ----------
    gamma : float or None
        The model's, if it has one.
    batches : DataFrame
        One row for each batch. Its `answer` is "like training", "beyond training", "column at fault" or "not checked".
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
    loss_name : str or None
        The measure of the expected loss, in words. None for a model that was not checked on held-out environments,
        whose expected loss is NaN, and whose alarm only says that a batch lies far out.
    unchecked : str
        What the answers leave out, in whole sentences.
    """

    gamma: float | None
    batches: pd.DataFrame
    directions: pd.DataFrame
    loadings: pd.DataFrame
    differences: pd.DataFrame
    compared: str
    with_response: bool
    has_exposure: bool = False
    loss_name: str | None = None
    unchecked: str = ""

    @property
    def verdict(self) -> str:
        """The answer for the batch of most concern, the loss to expect there, and what was not checked."""
        if self.loss_name is not None:
            unseen = "" if self._is_labelled.all() else _UNSEEN
            sentences = [self._answers(), self._losses(), self._alarms(), unseen, self.unchecked]
        else:
            unseen = "" if self.with_response else "Without y, a shift in y itself cannot be seen."
            if self.has_exposure:
                unseen = (
                    "Only X is compared, since y depends on the exposure or follow-up. Evaluate the model to check y."
                )
            sentences = [self._how_far(), self.guarantee, unseen, self.unchecked, _CALIBRATE]
            if AT_FAULT in list(self.batches.get("answer", [])):
                sentences = [self._answers(), self._by_concern["reason"].iloc[0], *sentences]
        return " ".join(filter(None, sentences))

    def _answers(self) -> str:
        counts = self.batches["answer"].value_counts()
        if len(self.batches) == 1:
            return f"{_HEADINGS[counts.index[0]]}."
        tally = ", ".join(f"{counts[answer]:,} {answer}" for answer in _HEADINGS if answer in counts)
        tally, first = tally.replace(AT_FAULT, f"with a {AT_FAULT}"), listing(self._by_concern.index[:1].tolist())
        return f"Of {len(self.batches):,} batches: {tally}. The one of most concern is {first}."

    def _losses(self) -> str:
        worst = self._by_concern.iloc[0]
        where = " there" if len(self.batches) > 1 else ""
        expected = number(worst["expected loss"])
        if worst["answer"] == LIKE:
            expected += f" (90% range {number(worst['low'])} to {number(worst['high'])})"
        usual = f"the usual one is {number(worst['usual loss'])}"
        if not worst.get("labels"):
            if worst["answer"] == LIKE:
                return f"Expect a {self.loss_name} of {expected}{where}; {usual}."
            return f"The expected {self.loss_name}{where} is {expected}, but that is a guess; {usual}."
        over = "" if worst["labels"] == worst["n"] else f" over {counted(worst['labels'], 'labelled row')}"
        covered = "" if np.isnan(worst["coverage"]) else f" At a level of 90%, the coverage is {worst['coverage']:.0%}."
        actual = f"The {self.loss_name} is {number(worst['loss'])}{where}{over}"
        return f"{actual}, against an expected {expected}; {usual}.{covered}"

    def _alarms(self) -> str:
        worst, alarms = self._by_concern.iloc[0], self.batches["alarm"].sum()
        first = f"{worst['reason']} {worst['advice']}".strip()
        if not alarms:
            return first if worst["answer"] == NOT_CHECKED else f"{first} No alarm.".strip()
        if len(self.batches) == 1:
            return f"Alarm: {first}"
        where = listing(self._by_concern.index[:1].tolist())
        return f"Alarms in {alarms:,} of the {len(self.batches):,}. In {where}: {first}"

    @property
    def _is_labelled(self) -> pd.Series:
        return self.batches.get("labels", pd.Series([0])) > 0

    @property
    def _by_concern(self) -> pd.DataFrame:
        """Alarms first, then by the answer, and then the highest loss first."""
        batches = self.batches
        losses = batches.get("loss", batches["expected loss"]).fillna(batches["expected loss"])
        ranks = batches["answer"].map(list(_HEADINGS).index)
        return batches.iloc[np.lexsort([-losses, ranks, ~batches["alarm"]])]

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

    @property
    def guarantee(self) -> str:
        """Whether γ bounds the error in each batch, in a few sentences. Ordinary batches often lie outside it."""
        if "gamma" not in self.batches:
            return "The model keeps no moments of its training rows, so no bound on the error can be given."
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
        if self.loss_name is None:
            return self.shift_sections()
        table = self._by_concern.loc[:, "n":"alarm"]
        caption = (
            f'"low" to "high" holds the {self.loss_name} in nine of ten batches like the training environments, and '
            '"usual loss" is the median of those. In any other batch the expected loss is a guess.'
        )
        if "loss" in table:
            caption += (
                ' "offset share" is the part of the actual "loss" that moving all predictions alike would remove.'
            )
        sections = [Section("Batches, those of most concern first", table, caption)]
        if (alarms := self._by_concern.query("alarm")).shape[0] > 1:
            sections.append(
                Section("Alarms", alarms[["reason"]], 'What to do about each is in "advice", in `batches` and in JSON.')
            )
        return sections

    def printed_sections(self) -> list[Section]:
        """The main columns of the batches, and the reasons for the first alarms."""
        if self.loss_name is None:
            return self.shift_sections()
        title, table, _ = self.sections()[0]
        table = table.filter(["n", "expected loss", "low", "high", "loss", "coverage", "answer", "alarm"])
        lines = [f'"low" to "high" holds the {self.loss_name} in nine of ten batches like training.']
        if len(reasons := self._by_concern.query("alarm")["reason"].head(_MOST_REASONS)) > 1:
            lines += [f"- {listing([batch])}: {reason}" for batch, reason in reasons.items()]
        return [Section(title, table.dropna(axis=1, how="all"), "\n".join(lines))]

    def shift_sections(self) -> list[Section]:
        """The tables on how far each batch lies and on what γ protects, where the model keeps what they need."""
        if "gamma" not in self.batches:
            return []
        batches = self.batches[["n", "stretch", "along", "rank", "covered", "gamma", *_UNCOVERED]]
        shifted = self.directions[
            (self.directions["shifted share"] > 0) | (self.directions["variance tolerated"] < 1)
        ].drop(columns="protected")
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
