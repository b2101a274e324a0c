"""A comparison's verdict: what to use, the error to expect, where coverage fails, and why that method."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from causalshift.base.errors import counted, listing
from causalshift.comparison.candidates import BLEND, CONSTANT
from causalshift.comparison.descriptions import is_neural
from causalshift.estimators.blend_model import BlendModel
from causalshift.validation.folds import FEWEST_HELD_OUT

if TYPE_CHECKING:
    from causalshift.comparison.result import Comparison

_MOST_NAMED = 3
_SAME = 1.01  # a ratio of mean errors up to which two methods are called as good


def verdict_of(result: "Comparison") -> str:
    """The recommendation, in a few sentences."""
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
    sentences = [_advice(result, name), _expected_error(result, name), _expected_loss(result, name), _coverage(result)]
    if name != CONSTANT:
        sentences += _among_linear(result, name) if result.linear_only else _against_blend(result, name)
        if name in result.final_settings:
            sentences.append(f"Fitted to all rows, it has {result.final_settings[name]}.")
    return " ".join(filter(None, [*sentences, *_limits(result)]))


def _advice(result: "Comparison", name: str) -> str:
    if name != CONSTANT:
        return "Use the blend." if name == BLEND else f"Use {name}."
    constant = "the share of each class" if result.outcome.categorical else "the average"
    return f"Nothing carries over to a new environment, so predict the constant: {constant} in training."


def _expected_error(result: "Comparison", name: str) -> str:
    assert result.plain_errors is not None
    is_class = result.outcome.categorical
    own, constant = (_typical_and_bad(result.plain_errors[each], share=is_class) for each in (name, CONSTANT))
    amounts = f"{own[0]} of rows" if is_class else own[0]
    amounts += f" in a typical new environment and {own[1]} in a bad one" if own[1:] else " in a new environment"
    if name != CONSTANT:
        amounts += f", against {' and '.join(constant)} for a constant"
    if is_class:
        return f"Expect the likeliest class to be wrong for {amounts}."
    responses = result.models[result.pooled].columns_.responses
    units = f"the units of {responses.names[0] if responses.named else 'y'}"
    if responses.width > 1:
        units = "standard deviations of the responses"
    return f"Expect an error of {amounts} (root mean square, in {units})."


def _expected_loss(result: "Comparison", name: str) -> str:
    """The measure that decided, where it is not the squared error. The plainer one can rank methods otherwise."""
    if result.outcome.quadratic:
        return ""
    own, constant = (" and ".join(_typical_and_bad(result.errors[each])) for each in (name, CONSTANT))
    judged = result.outcome.words.judged
    against = "" if name == CONSTANT else f", against {constant}"
    return f"The {result.loss_name}, which judges {judged} and decides the choice, is {own}{against}."


def _typical_and_bad(errors: pd.Series, *, share: bool = False) -> list[str]:
    """The median and the worst, or the only one."""
    values = [errors.median(), errors.max()][: len(errors)]
    return [f"{value:.1%}" if share else _number(value) for value in values]


def _coverage(result: "Comparison") -> str:
    failures = result.coverage_failures
    kind = "sets of classes" if result.outcome.categorical else "intervals"
    if failures.empty:
        return f"Its 90% {kind} fall clearly short in no held-out environment."
    named = ", ".join(f"{label!r} ({share:.0%})" for label, share in failures.head(_MOST_NAMED).items())
    if len(failures) > _MOST_NAMED:
        named += f" and {len(failures) - _MOST_NAMED:,} more"
    return f"Its 90% {kind} cover too few rows in {counted(len(failures), 'environment')}: {named}."


def _among_linear(result: "Comparison", name: str) -> list[str]:
    errors, pooled = result.errors, result.pooled
    mean, worst, where = errors.mean(), errors.max(), f"On {len(errors):,} held-out environments"
    if name == pooled:
        sentences = [f"{where}, nothing here beats {pooled} clearly."]
    else:
        sentences = [
            f"{where} its worst {result.loss_name} is {worst[name]:.4g}, against {worst[pooled]:.4g} for {pooled}.",
            f"On average it is {mean[name]:.4g} against {mean[pooled]:.4g}.",
        ]
    if mean[name] >= mean[CONSTANT]:
        sentences.append("But on average it is no better than the constant, which ignores the predictors.")
    return sentences


def _against_blend(result: "Comparison", name: str) -> list[str]:
    if name == BLEND:
        return []
    judged = result.errors if result.stronger_errors is None else result.stronger_errors
    mean, worst, when = judged.mean(), judged.max(), "" if judged is result.errors else "under stronger shifts "
    if name in result.extra or is_neural(result.models[name]):
        reason = "clearly beats the blend"
    elif mean[name] > _SAME * mean[BLEND]:
        reason = "is simpler than the blend, and makes up in the harder environments for what it costs on average"
    else:
        reason = "is simpler than the blend and at least as good"
    return [
        f"It {reason}: {when}its {result.loss_name} is {_number(mean[name])} on average and "
        f"{_number(worst[name])} at worst, against {_number(mean[BLEND])} and {_number(worst[BLEND])}."
    ]


def _limits(result: "Comparison") -> list[str]:
    """What the held-out environments can and cannot show."""
    sentences = [_dominant_row(result)]
    if result.repeated_subjects:
        sentences.append(
            "The same subjects recur across environments, so all this holds for them and not for new ones."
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


def _number(value: float) -> str:
    """Three significant digits, without an exponent where one is not needed."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if 1e3 <= rounded < 1e12 else f"{rounded:g}"
