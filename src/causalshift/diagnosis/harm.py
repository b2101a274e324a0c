"""For each batch: the loss to expect, the answer, why, and what to do."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from causalshift.adaptation.model import AdaptableModel
from causalshift.adaptation.summary import HeldOutSummary
from causalshift.base.arrays import Floats, Integers, Mask, effective_rows, rows_by_code, shares_by_code
from causalshift.base.disclosure import FEWEST_ROWS
from causalshift.base.errors import counted
from causalshift.calibration.forecast import Forecast
from causalshift.calibration.predictors import MOST_WATCHED
from causalshift.data.altered import altered
from causalshift.data.dataset import Dataset
from causalshift.data.sampling import unweighted
from causalshift.diagnosis.far_values import FarColumn, far_columns
from causalshift.diagnosis.faults import USED, Assessment, assess
from causalshift.diagnosis.findings import BatchColumns, far_finding
from causalshift.diagnosis.labels import MEASURES, LabelledRows, balance
from causalshift.diagnosis.result import AT_FAULT, BEYOND, LIKE, NOT_CHECKED

_WATCHED_ROWS, _MENDED_ROWS = 2_000, 200
_MOST_NAMED = 3
_CLEARLY_WORSE = 1.5  # times the expected loss
_MOSTLY = 0.5  # of the excess loss
_SIGNIFICANCE = 0.01
_ADAPT = "Adapt the model on these labelled rows, which mends an offset"


@dataclass(frozen=True)
class Checkup:
    """A calibrated model and new rows."""

    model: AdaptableModel
    data: Dataset
    labels: Floats | None  # (n, k), NaN in a row that has none

    def table(self) -> pd.DataFrame:
        """One row for each batch; docs/diagnose.md explains the columns."""
        data, loss_forecast = self.data, self._summary.loss_forecast
        codes = data.environments.codes
        expected = loss_forecast.expected(self.model.outcome_, self._forecast, codes, data.weights)
        margins = loss_forecast.margins(effective_rows(codes, shares_by_code(codes, data.weights)))
        batches = zip(rows_by_code(codes), expected, margins, strict=True)
        found = [self._batch(rows, loss, margin) for rows, loss, margin in batches]
        return pd.DataFrame(found, pd.Index(data.environments.labels, name="batch"))

    def unchecked(self) -> str:
        """What the answers leave out, in whole sentences."""
        if self._summary.baseline is None:
            return "The model keeps no summary of its columns, so they were checked for far values only. Fit it again."
        sentences, columns = [], len(self.data.columns.features.names)
        if columns > MOST_WATCHED:
            watched = len(self._summary.predictors.positions)
            sentences.append(f"Of {columns:,} columns, {columns - watched:,} were checked for far values only.")
        if self.data.environments.counts.min() < FEWEST_ROWS:
            sentences.append(f"Under {FEWEST_ROWS} rows, a batch's spread and ties are not checked.")
        if self.labels is not None and self._summary.loss_forecast.offset_variance is None:
            sentences.append("Calibration was not tested: that takes a model fitted by this version.")
        return " ".join(sentences)

    def _batch(self, rows: Integers, expected: float, margin: float) -> dict[str, Any]:
        found, at_stake = self._assessed(rows, expected)
        needed = min(self._summary.loss_forecast.labels_to_measure(_CLEARLY_WORSE), len(rows))
        # An odd column may be real and harmless, so it leaves the low end where it was.
        row: dict[str, Any] = {
            "expected loss": expected + at_stake,
            "low": expected / margin,
            "high": expected * margin + 2 * at_stake,
            "usual loss": self._summary.loss_forecast.usual,
        }
        answer, alarm = found.answer, found.answer in (BEYOND, AT_FAULT)
        findings = list(found.findings.values())[:_MOST_NAMED]
        reasons = [each.text for each in findings]
        advice = [each.remedy for each in findings] if answer == AT_FAULT else []
        if answer == LIKE and reasons:
            reasons.append("that hardly moves the predictions")
        if answer == BEYOND:
            advice.append("This may be a real change, such as an intervention")

        labelled, harm = self._labelled(rows), None
        count = 0 if labelled is None else len(labelled.y)
        if self.labels is not None:
            row |= {"labels": count} | (labelled.measures() if labelled else dict.fromkeys(MEASURES, np.nan))
        if labelled is not None:
            harm = self._harm(labelled, expected, suspected=alarm)
        if harm is not None:
            answer, alarm = AT_FAULT if answer == AT_FAULT else BEYOND, True
            reasons, advice = [harm[0], *reasons], [*advice, harm[1]]
        elif alarm and count >= needed:
            alarm, reasons, advice = (
                False,
                [*reasons, "the labels show no clear rise in the loss"],
                advice if answer == AT_FAULT else [],
            )
        elif alarm:
            start = "If the values are right, label" if answer == AT_FAULT else "Label"
            advice.append(f"{start} {counted(needed, 'row')} at random to settle what the loss is")
        if harm is None and labelled and labelled.p_value_of_no_bias < _SIGNIFICANCE and labelled.offset_share >= USED:
            reasons.append(f"the predictions are off, as in some training environments: {labelled.bias()}")
            advice.append(_ADAPT)
        reason = "; ".join(reasons)
        return row | {
            "answer": answer,
            "alarm": alarm,
            "labels needed": max(needed - count, 0),
            "reason": reason and f"{reason[0].upper()}{reason[1:]}.",
            "advice": " ".join(f"{each}." for each in dict.fromkeys(advice)),
        }

    def _harm(self, labelled: LabelledRows, expected: float, *, suspected: bool) -> tuple[str, str] | None:
        """The reason and the advice, if the labels show a loss or a bias that no ordinary batch would have."""
        codes = np.zeros(len(labelled.y), int)
        (margin,) = self._summary.loss_forecast.margins(effective_rows(codes, shares_by_code(codes, labelled.weights)))
        loss, share = labelled.balanced_loss(labelled.mean), labelled.offset_share
        if loss >= expected * (_CLEARLY_WORSE if suspected else max(_CLEARLY_WORSE, margin**1.2)):
            worse = f"the loss is {loss / expected:.3g} times what was to be expected"
            if (labelled.factors != 1).any():
                worse += ", with the responses on one scale"
            if share * loss + max(labelled.noise_ratio - 1, 0) * expected > _MOSTLY * (loss - expected):
                return f"{worse}; most of that is an offset: {labelled.bias()}", _ADAPT
            refitting = "Adapting may mend a part. Check y, or add these rows to the training data and fit again"
            return f"{worse}; an offset does not explain it", refitting
        if labelled.p_value < _SIGNIFICANCE and share >= USED:
            return f"the model is miscalibrated here: {labelled.bias()}", _ADAPT
        return None

    def _assessed(self, rows: Integers, expected: float) -> tuple[Assessment, float]:
        """The answer from X alone, and what the columns behind it add to the `expected` loss."""
        found, at_stake = self._against_baseline(rows, expected)
        faults = found.findings if found.answer == AT_FAULT else {}
        for column in self._far:
            far = rows[column.marked[rows]]
            if not len(far):
                continue
            few, share = far[:_MENDED_ROWS], len(far) / len(rows)
            plain, balanced = share * self._stakes(few, {column.position: np.full(len(few), column.center)})
            values = column.values(self.data.X.subset(far))
            # Where most of a column is far out, the baseline can tell other units from a swap.
            explained = column.name in faults and share > _MOSTLY and len(np.unique(values)) > 1
            if balanced >= USED * expected and not explained:
                faults = faults | {column.name: far_finding(column.name, values, column.center, len(rows))}
                found, at_stake = Assessment(AT_FAULT, faults), max(at_stake, plain)
        return found, at_stake

    def _against_baseline(self, rows: Integers, expected: float) -> tuple[Assessment, float]:
        baseline = self._summary.baseline
        if baseline is None:
            return Assessment(NOT_CHECKED), 0.0
        rng = np.random.default_rng(0)
        rows = rng.permutation(unweighted(rows, self.data.weights, rng))[:_WATCHED_ROWS]
        positions = baseline.predictors.positions

        def stakes(mended: dict[int, Floats]) -> Floats:
            return self._stakes(rows[:_MENDED_ROWS], {positions[j]: each[:_MENDED_ROWS] for j, each in mended.items()})

        names = [self.data.columns.features.names[position] for position in positions]
        columns = BatchColumns(baseline, baseline.predictors.values(self.data.X.subset(rows)), names)
        found = assess(columns, lambda mended: stakes(mended)[1] / expected, self._shifted)
        return found, stakes(found.mended)[0] if found.mended else 0.0

    def _stakes(self, rows: Integers, mended: dict[int, Floats]) -> Floats:
        """The excess loss of these rows if the predictors at some positions really had other values.

        It is given (2,) in the units of y, and with the responses on one scale.
        """
        outcome, before, X = self.model.outcome_, self._forecast.subset(rows), self.data.X.subset(rows)
        for position, values in mended.items():
            X = altered(X, self.data.columns.features, position, values)
        after = self.model.forecast(X, before.exposure).mean
        pairs = [(after, before.mean), (after * self._balance, before.mean * self._balance)]
        return np.array([np.mean(outcome.loss(true, given) - outcome.loss(true, true)) for true, given in pairs])

    def _labelled(self, rows: Integers) -> LabelledRows | None:
        if self.labels is None or not len(rows := rows[~np.isnan(self.labels[rows, 0])]):
            return None
        weights = None if self.data.weights is None else self.data.weights[rows]
        forecast = self._forecast.subset(rows)
        return LabelledRows(self.model, forecast, self.labels[rows], self._mean[rows], weights, self._balance)

    @cached_property
    def _mean(self) -> Floats:
        if self.model.outcome_.categorical:
            return self._forecast.mean
        return self.data.expected(self.model.predict_mean(self.data.X))

    @cached_property
    def _forecast(self) -> Forecast:
        return self.model.forecast(self.data.X, self.data.exposure)

    @cached_property
    def _balance(self) -> Floats:
        return balance(self.model, self._forecast)

    @cached_property
    def _far(self) -> list[FarColumn]:
        return far_columns(self.model, self.data.X)

    @cached_property
    def _shifted(self) -> Mask:
        assert self._summary.baseline is not None
        return self._summary.baseline.shifted(float(np.median(list(self.model.environments_.values()))))

    @property
    def _summary(self) -> HeldOutSummary:
        return self.model.held_out_summary()
