"""A comparison's verdict: what failed, what to use, the error to expect, and why that method."""

from typing import TYPE_CHECKING

import numpy as np

from causalshift.base.disclosure import FEWEST_ROWS
from causalshift.base.display import number
from causalshift.base.errors import counted, listing
from causalshift.comparison.candidates import BLEND, CONSTANT
from causalshift.comparison.descriptions import is_neural
from causalshift.comparison.failures import failures_in_test
from causalshift.comparison.wording import environment_listing, intervals_or_sets, subject
from causalshift.estimators.blend_model import BlendModel
from causalshift.outcomes.classes import event_scope
from causalshift.outcomes.metrics import metric_of
from causalshift.validation.folds import FEWEST_HELD_OUT
from causalshift.validation.summary import Validation

if TYPE_CHECKING:
    from causalshift.comparison.result import Comparison

_SAME = 1.01  # a ratio of mean errors up to which two methods are called as good
_FAR_OFF = 1.25  # times more or fewer than expected


def verdict_of(result: "Comparison") -> str:
    """What failed and the recommendation, in a few short paragraphs."""
    if result.leaks:
        return (
            f"The response is an exact linear function of {listing(result.leaks)}, so there is nothing to compare. "
            "Unless that is known when you predict, leave it out of the predictors."
        )
    name = result.recommended
    if name is None:
        return (
            f"No recommendation: choosing takes at least {FEWEST_HELD_OUT} environments to hold out, besides the "
            "reference. Look at the paths, and set γ yourself: how many times stronger, in variance, than the "
            "training shifts should the model withstand?"
        )
    choice = [_advice(result, name)]
    if name != CONSTANT:
        choice += _among_linear(result, name) if result.linear_only else _against_blend(result, name)
        if name in result.final_settings:
            choice.append(f"Fitted to all rows, it has {result.final_settings[name]}.")
    paragraphs = [
        result.failures,
        [*choice, _expected_loss(result, name), _coverage(result) if result.horizon is None else ""],
        [_performance(result, result.validation)],
        [_passed_test(result, name)],
        [_performance(result, result.test_validation)],
        _limits(result),
    ]
    return "\n\n".join(" ".join(filter(None, sentences)) for sentences in paragraphs if any(sentences))


def _advice(result: "Comparison", name: str) -> str:
    constant = "the share of each class" if result.outcome.categorical else "the average"
    constant = "the survival curve of all rows" if result.outcome.censored else constant
    if failures_in_test(result):
        choice = f"predict the constant: {constant} in training" if name == CONSTANT else f"use {subject(name)}"
        return (
            "Before you rely on the model in such environments, adapt it to labelled rows from them, or train on some. "
            f"What follows holds only for environments like the training ones. There, {choice}."
        )
    if name != CONSTANT:
        return f"If you need a model all the same, use {subject(name)}." if result.failures else f"Use {subject(name)}."
    return f"Nothing carries over to a new environment, so predict the constant: {constant} in training."


def _performance(result: "Comparison", validation: Validation | None) -> str:
    """Discrimination and calibration, pooled over the held-out environments or the test ones."""
    if validation is None or result.outcome.quadratic or result.recommended == CONSTANT:
        return ""
    where = "in held-out environments" if validation is result.validation else "on the test data"
    figures: dict[str, list[str]] = {}
    for name in validation.metrics:
        if (metric := metric_of(name)).aspect:
            ideal = f", where {metric.ideal:g} is right" if metric.aspect == "calibration" else ""
            if ideal and result.outcome.categorical and validation is result.validation:
                ideal = f", before the final recalibration{ideal}"
            figures.setdefault(f"{metric.aspect.capitalize()} {where}{ideal}", []).append(
                f"- the {metric.title} is {validation.describe(name)}"
            )
    lines = [line for start, each in figures.items() for line in (f"{start}:", *each)]
    return "\n".join(filter(None, [*lines, _miscalibrated(validation)]))


def _miscalibrated(validation: Validation) -> str:
    """The environments whose whole interval for observed over expected is far from 1, which an average can hide."""
    if "observed_over_expected" not in validation.metrics:
        return ""
    ratios = validation.intervals("observed_over_expected")
    far = (ratios["low"] > _FAR_OFF) | (ratios["high"] < 1 / _FAR_OFF)
    found = ratios["estimate"][far & (ratios["n"] >= FEWEST_ROWS)]
    if found.empty:
        return ""
    found = found.sort_values(key=lambda ratio: np.minimum(ratio, 1 / ratio))  # the furthest first
    return f"That ratio is far from 1 in {environment_listing(found, '.2f')}. Adapt the model to such an environment."


def _expected_loss(result: "Comparison", name: str) -> str:
    """The figures of the table's columns "mean", "worst" and "root mean"."""
    errors = result.errors
    own, constant = (
        [number(errors[each].mean()), number(errors[each].max())][: len(errors)] for each in (name, CONSTANT)
    )
    amounts = f"{own[0]} on average and {own[1]} in a bad one" if own[1:] else own[0]
    if name != CONSTANT:
        amounts += f", against {' and '.join(constant)} for a constant"
    sentence = f"In a new environment, expect a {result.loss_name} of {amounts}."
    if not result.outcome.quadratic:
        return sentence
    responses = result.models[result.pooled].columns_.responses
    units = f"the units of {responses.names[0] if responses.named else 'y'}"
    if responses.width > 1:
        units = "standard deviations of the responses"
    return (
        f"{sentence} That is a typical error (root mean square) of {number(np.sqrt(errors[name].mean()))}, in {units}."
    )


def _coverage(result: "Comparison") -> str:
    failures, kind = result.coverage_failures, intervals_or_sets(result.outcome)
    if failures.empty:
        return f"No held-out environment shows its 90% {kind} to cover too few rows."
    return f"Its 90% {kind} cover too few rows in {environment_listing(failures)}."


def _passed_test(result: "Comparison", name: str) -> str:
    """The figures of a test that did not open the verdict."""
    if result.test_errors is None or failures_in_test(result):
        return ""
    test, held_out = result.test_errors[name].mean(), result.errors[name].mean()
    sentence = f"On the test data its {result.loss_name} is {number(test)} ({number(held_out)} held out)"
    if len(result.test_coverage):
        sentence += f", and its coverage is {result.test_coverage.mean():.0%}"
    if len(failures := result.test_coverage_failures):
        sentence += f", but too low in {environment_listing(failures)}"
    return f"{sentence}."


def _among_linear(result: "Comparison", name: str) -> list[str]:
    errors, pooled = result.errors, result.pooled
    mean, worst, where = errors.mean(), errors.max(), f"On {len(errors):,} held-out environments"
    if name == pooled:
        return [f"{where}, nothing here beats {pooled} clearly."]
    return [
        f"{where} its worst {result.loss_name} is {worst[name]:.4g}, against {worst[pooled]:.4g} for {pooled}.",
        f"On average it is {mean[name]:.4g} against {mean[pooled]:.4g}.",
    ]


def _against_blend(result: "Comparison", name: str) -> list[str]:
    if name == BLEND:
        return []
    judged = result.errors if result.stronger_errors is None else result.stronger_errors
    mean, when = judged.mean(), "It" if judged is result.errors else "Under stronger shifts it"
    if name in result.extra or is_neural(result.models[name]):
        reason = "clearly beats the blend"
    elif mean[name] > _SAME * mean[BLEND]:
        reason = "is simpler than the blend, and makes up in the harder environments for what it costs on average"
    else:
        reason = "is simpler than the blend and at least as good"
    return [f"{when} {reason}."]


def _limits(result: "Comparison") -> list[str]:
    """What the held-out environments can and cannot show."""
    responses = result.models[result.pooled].columns_.responses
    sentences = [event_scope(responses) if result.horizon is None else result.horizon.scope, _dominant_row(result)]
    if result.repeated_subjects:
        sentences.append(
            "The same subjects seem to recur across environments, so these figures may be too hopeful for new ones."
        )
    if result.ordered:
        sentences.append("The environments are in time, so later ones were held out from earlier ones.")
    if len(result.errors) < FEWEST_HELD_OUT:
        sentences.append(f"All this rests on {counted(len(result.errors), 'held-out environment')}: a rough guide.")
    blend = result.models.get(BLEND)
    if isinstance(blend, BlendModel) and blend.unstable_:
        sentences.append(
            f"Some environments disturb the link of {listing(blend.unstable_)} to the response, so the choice allows "
            "for that to grow stronger."
        )
    if result.shift > 1:
        sentences.append(
            f"You asked for shifts {result.shift:g} times as strong as in training, and the methods were judged on "
            "that. The errors to expect are still those for shifts like the ones seen."
        )
    return sentences


def _dominant_row(result: "Comparison") -> str:
    """A row that decides the comparison alone. Screening lets it pass if it is trusted, or ends a heavy tail."""
    rows = result.predictions
    if rows is None or result.outcome.categorical or rows.y.shape[1] > 1:
        return ""
    losses = result.outcome.loss(rows.y, rows.mean) * rows.shares
    row = int(np.argmax(losses))
    if losses[row] <= losses.sum() / 2:
        return ""
    # The verdict goes into reports, which are shared, so it does not give the row's value.
    label = rows.environments.labels[rows.environments.codes[row]]
    return (
        f"But one row of the environment {label!r} holds {losses[row] / losses.sum():.0%} of the held-out "
        f"{result.loss_name}, so all this says little about the others. Check the most extreme values there."
    )
