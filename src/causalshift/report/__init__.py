"""Plots and the HTML report. Each plot takes `ax=` and returns its axes."""

from causalshift.report.batch_plots import plot_batch_coverage, plot_batches
from causalshift.report.model_plots import (
    plot_coverage_by_prediction,
    plot_effects,
    plot_importance,
    plot_label_plan,
    plot_weights,
)
from causalshift.report.page import write_report
from causalshift.report.plots import plot_coefficients, plot_coverage, plot_directions, plot_errors, plot_path
from causalshift.report.validation_plots import plot_forest, plot_net_benefit, plot_predictions

__all__ = [
    "plot_batch_coverage",
    "plot_batches",
    "plot_coefficients",
    "plot_coverage",
    "plot_coverage_by_prediction",
    "plot_directions",
    "plot_effects",
    "plot_errors",
    "plot_forest",
    "plot_importance",
    "plot_label_plan",
    "plot_net_benefit",
    "plot_path",
    "plot_predictions",
    "plot_weights",
    "write_report",
]
