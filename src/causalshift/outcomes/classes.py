"""Two or more classes, scored by log loss."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import entr, expit, softmax

from causalshift.base import limits
from causalshift.base.arrays import Floats, Ratio
from causalshift.base.errors import InputError, listing
from causalshift.base.labels import Label, Labelled, encode_labels, label_text, match_labels, plain_label, sorted_labels
from causalshift.data.frames import as_frame, column_keys
from causalshift.data.matrix import Indicators, Matrix
from causalshift.data.protocols import Words
from causalshift.data.schema import Schema
from causalshift.outcomes.class_metrics import area_under_curve, averaged, calibration_intercept, calibration_slope
from causalshift.outcomes.metrics import Estimate
from causalshift.outcomes.yes_no import no_then_yes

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
    censored = False
    words = Words(
        "classes",
        "the probabilities",
        "logistic regression",
        "The usual linear model of the odds of each class, which ignores the environments.",
        "odds ratio",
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

    def row_metrics(self, y: Floats, mean: Floats, classes: tuple[Label, ...]) -> dict[str, Floats | Ratio]:
        """`log_loss`, `brier`, `accuracy` and `observed_over_expected`.

        Of two classes, the second is the event. With more, the Brier score is summed over them, and each has its own
        observed over expected, since an excess of one is a lack of another.
        """
        metrics: dict[str, Floats | Ratio] = {
            "log_loss": self.loss(y, mean),
            "brier": ((y - mean)[:, _scored(y)] ** 2).sum(axis=1),
            "accuracy": y[np.arange(len(y)), mean.argmax(axis=1)],
        }
        for k in _scored(y):
            of_class = f"[{classes[k]}]" if len(classes) > 2 else ""
            metrics[f"observed_over_expected{of_class}"] = (y[:, k], mean[:, k])
        return metrics

    def joint_metrics(self, y: Floats, mean: Floats, weights: Floats) -> dict[str, Estimate]:
        """`auc`, `calibration_slope` and `calibration_intercept`.

        With more than two classes they are averaged over each class that some rows have, against the rest.
        """
        present = [k for k in _scored(y) if weights @ y[:, k] > 0 and weights @ (1 - y[:, k]) > 0]
        statistics = {
            "auc": area_under_curve,
            "calibration_slope": calibration_slope,
            "calibration_intercept": calibration_intercept,
        }
        return {
            name: averaged([statistic(y[:, k], mean[:, k], weights) for k in present])
            for name, statistic in statistics.items()
        }


def event_of(responses: Schema) -> int:
    """Of two classes, the position of the one that is a yes, such as "died" beside "survived"; usually the second."""
    labels = [label_text(each) for each in responses.classes]
    return labels.index(no_then_yes(labels)[1])


def event_scope(responses: Schema) -> str:
    """Which of two classes the metrics take for the event, as a sentence, unless they are 0 and 1."""
    if len(responses.classes) != 2 or responses.classes == (0, 1):
        return ""
    event = responses.classes[event_of(responses)]
    return f"Observed over expected and the calibration intercept are those of the class {event!r}."


def _softmax(score: Floats) -> Floats:
    """NumPy reduces short rows several times faster when the columns lie whole in memory."""
    return softmax(np.asfortranarray(score), axis=1)


def _scored(y: Floats) -> range:
    """The classes that are scored against the rest: the second of two, or else all."""
    return range(1 if y.shape[1] == 2 else 0, y.shape[1])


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
