"""`Validation`: a model's metrics by environment, and their random-effects summary."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from causalshift.base.arrays import Floats
from causalshift.base.display import Result, Section, number
from causalshift.base.errors import InputError, counted, listing
from causalshift.data.protocols import Outcome
from causalshift.data.schema import Schema
from causalshift.outcomes.metrics import metric_of
from causalshift.validation.held_out import HeldOut
from causalshift.validation.meta_analysis import RandomEffects, linearised, t_interval
from causalshift.validation.metric_table import ERROR_SUFFIX, MetricTable, metric_columns

POOLED_CAPTION = (
    'The estimate is that of a typical environment, by random effects. "next environment" is the 95% prediction '
    "interval for a new one, given three or more. I² is the share of the variation between environments "
    "that is beyond sampling error."
)
_MOST_DECIMALS = 6
_POOLED = ["estimate", "low", "high", "next_low", "next_high", "tau", "i_squared", "scale", "environments"]


@dataclass(frozen=True, repr=False)
class Validation(Result):
    """A model's metrics in each environment, and their random-effects summary.

    Parameters
    ----------
    by_environment : DataFrame
        As `evaluate` returns it: `n`, each metric, and its standard error under a name such as `auc_se`.

    Examples
    --------
    >>> validation = Validation(evaluate(model, X_new, y_new, environment=site_new))
    >>> validation.pooled.loc["auc"], validation.intervals("auc")
    """

    by_environment: pd.DataFrame

    @classmethod
    def of(cls, rows: HeldOut, outcome: Outcome, responses: Schema) -> "Validation":
        """From rows with their predictions."""
        table = MetricTable(rows.horizon or outcome, responses)
        table.add(rows.y, rows.mean, rows.environments, rows.weights, {})
        return cls(table.table())

    @property
    def metrics(self) -> list[str]:
        """The names of the metrics."""
        return metric_columns(self.by_environment)

    def intervals(self, metric: str) -> pd.DataFrame:
        """By environment: `n`, a metric's `estimate`, its `se`, and the ends `low` and `high` of its 95% interval."""
        table = self.by_environment
        centres, errors = self._on_scale(metric)
        with np.errstate(over="ignore"):
            low, high = metric_of(metric).scale.inverse(t_interval(centres, errors, table["n"].to_numpy() - 1.0))
        values = table[metric]
        ends = {"low": np.minimum(low, values), "high": np.maximum(high, values)}
        return pd.DataFrame({"n": table["n"], "estimate": values, "se": table[metric + ERROR_SUFFIX], **ends})

    @cached_property
    def pooled(self) -> pd.DataFrame:
        """One row for each metric, pooled over the `environments` that can tell it.

        `estimate` is the value in a typical environment, with its 95% confidence interval from `low` to `high`.
        `next_low` and `next_high` are the 95% prediction interval for the true value in a new environment, which takes
        three environments. `tau` is the standard deviation of the true values on the `scale` of the pooling, and
        `i_squared` the share of the estimates' variance that chance does not explain.
        """
        rows = [self._pool(name) for name in self.metrics]
        return pd.DataFrame(rows, pd.Index(self.metrics, name="metric"), _POOLED)

    def describe(self, metric: str) -> str:
        """A metric's pooled figures in words, such as "1.03 (95% CI 0.94 to 1.13; next environment 0.81 to 1.25)"."""
        figures = self.pooled[_POOLED[:5]].loc[metric].to_numpy(float)
        if not np.isfinite(figures[:3]).all():
            return "unknown"
        decimals = 2 - int(np.floor(np.log10(np.abs(figures[:3]).max())))
        form = f".{decimals}f" if 0 <= decimals <= _MOST_DECIMALS else ".3g"
        estimate, low, high, next_low, next_high = (format(each, form) for each in figures)
        ahead = "" if np.isnan(figures[3]) else f"; next environment {next_low} to {next_high}"
        return f"{estimate} (95% CI {low} to {high}{ahead})"

    @property
    def verdict(self) -> str:
        """The first metric, in a sentence."""
        first, where = self.metrics[0], counted(len(self.by_environment), "environment")
        return f"In {where}, the {metric_of(first).title} is {self.describe(first)}."

    def sections(self) -> list[Section]:
        """The pooled table, and the metrics by environment."""
        cells = {name: _with_errors(self.intervals(name)) for name in self.metrics}
        return [
            Section(
                "Random-effects summary",
                self.pooled,
                '"low" to "high" is the 95% confidence interval of the estimate, and "next_low" to "next_high" the 95% '
                'prediction interval for a new environment. "tau" is the standard deviation between environments, on '
                'the scale named. "i_squared" is the share of their variation that is beyond sampling error.',
            ),
            Section("By environment", self.by_environment[["n"]].assign(**cells), "Standard errors are in brackets."),
        ]

    def printed_sections(self) -> list[Section]:
        """The same, with each pooled interval in one cell."""
        pooled = self.pooled
        columns = {
            "estimate": ["" if np.isnan(value) else number(value) for value in pooled["estimate"]],
            "95% CI": _ranges(pooled["low"], pooled["high"]),
            "next environment": _ranges(pooled["next_low"], pooled["next_high"]),
            "I²": ["" if np.isnan(share) else f"{share:.0%}" for share in pooled["i_squared"]],
        }
        table = pd.DataFrame({name: cells for name, cells in columns.items() if any(cells)}, pooled.index)
        return [Section("Random-effects summary", table, POOLED_CAPTION), self.sections()[-1]]

    def _on_scale(self, metric: str) -> tuple[Floats, Floats]:
        """The estimates and their standard errors on the metric's scale."""
        if metric not in self.metrics or metric + ERROR_SUFFIX not in self.by_environment:
            raise InputError(
                f"The table lacks {metric!r} or its standard error. It has {listing(list(self.by_environment), 30)}. "
                "Give the whole table from `evaluate`, and name one of its metrics."
            )
        scale = metric_of(metric).scale
        values, errors = self.by_environment[[metric, metric + ERROR_SUFFIX]].to_numpy(float).T
        values = scale.inside(values, errors)
        with np.errstate(all="ignore"):
            return scale.link(values), errors * scale.slope(values)

    def _pool(self, metric: str) -> dict[str, object]:
        scale = metric_of(metric).scale
        centres, errors = self._on_scale(metric)
        usable = np.isfinite(centres) & np.isfinite(errors) & (errors > 0)
        row: dict[str, object] = {"scale": scale.name, "environments": int(usable.sum())}
        if usable.sum() < 2:
            return row | self.intervals(metric)[usable][["estimate", "low", "high"]].mean().to_dict()
        fit = RandomEffects(centres[usable], errors[usable])
        if not scale.own_errors or (scale.skewed and fit.is_biased):
            values, errors, rows = self.by_environment[[metric, metric + ERROR_SUFFIX, "n"]].to_numpy(float)[usable].T
            fit, row["scale"] = linearised(values, errors, rows, scale), f"{scale.name}, linearised"
        prediction = fit.prediction_interval() if usable.sum() > 2 else [np.nan, np.nan]
        with np.errstate(over="ignore"):
            figures = scale.inverse(np.array([fit.mean, *fit.confidence_interval(), *prediction]))
        return row | dict(zip(_POOLED, [*figures, fit.tau, fit.i_squared], strict=False))


def _with_errors(intervals: pd.DataFrame) -> list[str]:
    pairs = intervals[["estimate", "se"]].to_numpy()
    return [
        "" if np.isnan(value) else f"{number(value)} ({'unknown' if np.isnan(error) else number(error, 2)})"
        for value, error in pairs
    ]


def _ranges(lows: pd.Series, highs: pd.Series) -> list[str]:
    return ["" if np.isnan(low) else f"{number(low)} to {number(high)}" for low, high in zip(lows, highs, strict=True)]
