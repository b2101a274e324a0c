"""Two or more classes, scored by log loss."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import entr, expit, softmax

from causalshift.base import limits
from causalshift.base.arrays import Floats, means_by_code, rows_by_code
from causalshift.base.errors import InputError, listing
from causalshift.base.labels import Label, Labelled, encode_labels, label_text, match_labels, plain_label, sorted_labels
from causalshift.data.frames import as_frame, column_keys
from causalshift.data.matrix import Indicators, Matrix
from causalshift.data.protocols import Words
from causalshift.data.schema import Schema
from causalshift.outcomes.class_metrics import area_under_curve, calibration_line

_SMALLEST_PROBABILITY = 1e-15


@dataclass(frozen=True)
class Classes:
    """The `Outcome` of K classes. y is K indicators, and its mean is the K probabilities.

    Two classes have one raw score, the log odds of the second. More have one each, joined by the softmax.
    """

    name = "classes"
    loss_name = "log loss"
    support = (0.0, 1.0)
    quadratic = False
    categorical = True
    counted = False
    words = Words(
        "classes",
        "the probabilities",
        "logistic regression",
        "The usual linear model of the odds of each class, which ignores the environments.",
    )

    def encode(self, y: Any, known: Schema | None = None) -> tuple[Matrix, Schema]:
        """Encode text, booleans or codes as indicators: of their sorted values, or of the `known` classes."""
        frame = as_frame(y, "y")
        names = ["y0"] if frame is None else list(column_keys(frame, "y"))
        if len(names) > 1:
            raise InputError(f"Classes are one column, and y has {len(names)}. Fit one model for each.")
        column = encode_labels(y, "y")
        schema = known or _schema_of(y, column, names[0], named=frame is not None)
        places = match_labels(column.labels, schema.levels[0] or ())
        if unknown := [label for label, place in zip(column.labels, places, strict=True) if place is None]:
            raise InputError(
                f"y has the class {listing(unknown, 3)}, which is not among the model's ({listing(schema.classes)}). "
                "Recode or drop those rows, or fit again with them."
            )
        codes = np.array(places, np.int16)[column.codes]
        return Matrix((Indicators(codes, schema.width),), len(codes)), schema

    def units(self, y: Floats, weights: Floats | None) -> Floats:
        """Indicators have none."""
        return np.ones(self.score_width(y.shape[1]))

    def tree_objective(self, width: int) -> tuple[str | None, float]:
        """LightGBM's log loss."""
        return ("binary", 1.0) if width == 1 else ("multiclass", width / (width - 1))

    def dispersion(self, mean: Floats, scale: Floats) -> Floats:
        """1, since the probabilities fix the variance."""
        return np.ones(mean.shape)

    def expected_loss(self, mean: Floats, scale: Floats) -> Floats:
        """The entropy of each row's probabilities."""
        return entr(mean).sum(axis=1)

    def score_width(self, width: int) -> int:
        """One raw score for two classes, and otherwise one for each."""
        return 1 if width == 2 else width

    def link(self, mean: Floats) -> Floats:
        """The log odds of two classes, or the log probabilities of more."""
        logs = np.log(np.maximum(mean, _SMALLEST_PROBABILITY))
        return logs[:, 1:] - logs[:, :1] if mean.shape[1] == 2 else logs

    def inverse_link(self, score: Floats) -> Floats:
        """The probability (n, K) of each class."""
        return expit(np.hstack([-score, score])) if score.shape[1] == 1 else _softmax(score)

    def loss(self, y: Floats, mean: Floats) -> Floats:
        """Minus the log of the probability that each row's class was given. y may also hold shares."""
        return -np.einsum("nk,nk->n", y, np.log(np.maximum(mean, _SMALLEST_PROBABILITY)))

    def loss_slope(self, y: Floats, mean: Floats) -> Floats:
        """The gradient of each row's loss by its mean."""
        return -y / np.maximum(mean, _SMALLEST_PROBABILITY)

    def negative_log_likelihood(self, y: Floats, score: Floats) -> Floats:
        """The log loss, from the raw scores."""
        if score.shape[1] == 1:
            log_odds = score[:, 0]
            return np.log1p(np.exp(-np.abs(log_odds))) + np.maximum(log_odds, 0) - y[:, 1] * log_odds
        score = np.asfortranarray(score)  # see `_softmax`
        below_top = score - score.max(axis=1, keepdims=True)
        return np.log(np.exp(below_top).sum(axis=1)) - np.einsum("nk,nk->n", y, below_top)

    def derivatives(self, y: Floats, score: Floats) -> tuple[Floats, Floats]:
        """The gradient of the log loss by each raw score, and the diagonal of its curvature."""
        if score.shape[1] == 1:
            probability, y = expit(score), y[:, 1:]
        else:
            probability = _softmax(score)
        return probability - y, probability * (1 - probability)

    def metrics(self, y: Floats, mean: Floats, environments: Labelled, weights: Floats | None) -> dict[str, Floats]:
        """`log_loss`, `brier`, `auc`, `accuracy`, `calibration_slope` and `calibration_intercept`.

        With more than two classes the Brier score is summed over them, and the AUC and the calibration line are
        averaged over each class against the rest. What an environment's classes cannot tell is NaN.
        """
        scored = slice(1, None) if y.shape[1] == 2 else slice(None)
        by_row = {
            "log_loss": self.loss(y, mean),
            "brier": ((y - mean)[:, scored] ** 2).sum(axis=1),
            "accuracy": y[np.arange(len(y)), mean.argmax(axis=1)],
        }
        means = {name: means_by_code(environments.codes, values, weights) for name, values in by_row.items()}
        row_weights = np.ones(len(y)) if weights is None else weights
        auc, slope, intercept = np.transpose(
            [
                _against_the_rest(y[rows, scored], mean[rows, scored], row_weights[rows])
                for rows in rows_by_code(environments.codes)
            ]
        )
        accuracy = means.pop("accuracy")
        return means | {
            "auc": auc,
            "accuracy": accuracy,
            "calibration_slope": slope,
            "calibration_intercept": intercept,
        }


def _softmax(score: Floats) -> Floats:
    """NumPy reduces short rows several times faster when the columns lie whole in memory."""
    return softmax(np.asfortranarray(score), axis=1)


def _against_the_rest(y: Floats, mean: Floats, weights: Floats) -> Floats:
    """The AUC, calibration slope and calibration intercept, averaged over the classes that some rows have, not all."""
    found = [
        [area_under_curve(truth, probability, weights), *calibration_line(truth, probability, weights)]
        for truth, probability in zip(y.T, mean.T, strict=True)
        if weights @ truth > 0 and weights @ (1 - truth) > 0
    ]
    return np.ma.masked_invalid(found).mean(axis=0).filled(np.nan) if found else np.full(3, np.nan)


def _schema_of(y: Any, column: Labelled, name: str, *, named: bool) -> Schema:
    fractions = [label for label in column.labels if isinstance(label, float) and not label.is_integer()]
    if fractions and (len(column.labels) > 2 or not np.isfinite(fractions).all()):
        raise InputError(
            f"Unknown label type: y is continuous, with values such as {fractions[0]:g}. Use a regressor, or "
            "group the values into classes."
        )
    if len(column.labels) > limits.CLASSES:
        raise InputError(
            f"y has {len(column.labels):,} classes, past the limit of {limits.CLASSES:,}. Merge the rare ones or, if y "
            "is a measurement, treat it as continuous."
        )
    classes = sorted_labels(_as_given(y, column))  # as np.unique sorts y, which scikit-learn's metrics assume
    levels = tuple(map(label_text, classes))
    if alike := [each for each, level in zip(classes, levels, strict=True) if levels.count(level) > 1]:
        raise InputError(f"y has the classes {listing(alike)}, which are spellings of one label. Spell them alike.")
    return Schema((name,), (levels,), named, classes, orders={name: column.declared} if column.declared else {})


def _as_given(y: Any, column: Labelled) -> tuple[Label, ...]:
    """Each class in the user's own spelling, so that predictions compare equal to y."""
    if not any(isinstance(label, str) for label in column.labels):
        return column.labels
    some_row = np.empty(len(column.labels), int)
    some_row[column.codes] = np.arange(len(column.codes))
    return tuple(map(plain_label, np.asarray(y, dtype=object).ravel()[some_row]))


CLASSES = Classes()
