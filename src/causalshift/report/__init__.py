"""Plots and the HTML report. Each plot takes `ax=` and returns its axes."""

from causalshift.report.page import write_report
from causalshift.report.plots import plot_coefficients, plot_coverage, plot_directions, plot_errors, plot_path

__all__ = ["plot_coefficients", "plot_coverage", "plot_directions", "plot_errors", "plot_path", "write_report"]
