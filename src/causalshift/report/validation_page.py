"""What a page holds of a model's validation: the whole of `evaluate`'s, and a part of a comparison's."""

from functools import partial
from typing import NamedTuple

from causalshift.base.disclosure import FEWEST_ROWS
from causalshift.base.errors import InputError
from causalshift.comparison.external_validation import ExternalValidation
from causalshift.outcomes.metrics import METRICS
from causalshift.report.forest import forest_height
from causalshift.report.pooling import without_small_environments
from causalshift.report.rendering import Plot, Plots, render
from causalshift.report.validation_plots import has_two_classes, plot_forest, plot_net_benefit, plot_predictions

_MOST_RESPONSES = 4
_SAID_BY_OTHERS = ("accuracy", "calibration_intercept")  # by the AUC, and by observed over expected


class ValidationPart(NamedTuple):
    """A validation as validation.html shows it. `name` starts the names of its plots."""

    name: str
    whole: ExternalValidation

    @property
    def shown(self) -> ExternalValidation:
        """Without the environments of under five rows."""
        return without_small_environments(self.whole)

    def plots(self) -> Plots:
        """Observed against predicted, net benefit and the forest plots."""
        whole, shown = self.whole, self.shown
        rows = whole.predictions.y
        curves: list[Plot] = []
        if len(rows) >= FEWEST_ROWS:
            responses = 1 if whole.model.outcome_.categorical else min(whole.predictions.mean.shape[1], _MOST_RESPONSES)
            curves += [partial(plot_predictions, whole, response=place) for place in range(responses)]
            curves += [partial(plot_net_benefit, whole)] if has_two_classes(whole) else []
        environments = len(shown.by_environment)
        forests: list[Plot] = [partial(plot_forest, shown, name) for name in _plotted(shown) if environments > 1]
        return {
            f"{self.name} curves": (curves, (5, 4.4)),
            f"{self.name} forests": (forests, (5.3, forest_height(environments))),
        }


def _plotted(validation: ExternalValidation) -> list[str]:
    """The loss, and the metrics that have an ideal value. Those of single classes are left to the tables."""
    loss, *others = [name for name in validation.metrics if name in METRICS and name not in _SAID_BY_OTHERS]
    metrics = [loss, *(name for name in others if METRICS[name].ideal is not None)]
    return [name for name in metrics if validation.by_environment[name].notna().any()]


def validation_page(validation: ExternalValidation) -> str:
    """The HTML of a model's metrics and plots on new data."""
    if len(validation.predictions.y) < FEWEST_ROWS:
        raise InputError("There are under five rows, so a report would show single rows. Give more, or write none.")
    part = ValidationPart("new", validation)
    shown = part.shown
    findings = {METRICS[name].title: shown.describe(name) for name in _plotted(shown)[1:]}
    return render("evaluation.html", part.plots(), part=part, result=validation, findings=findings)
