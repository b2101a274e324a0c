"""What a diagnosis's page holds."""

from functools import partial

import pandas as pd

from causalshift.base.display import Section
from causalshift.diagnosis.result import LIKE, Diagnosis
from causalshift.report.batch_plots import has_coverage, plot_batch_coverage, plot_batches
from causalshift.report.batches import in_order, latest_answer, trend, without_small_batches
from causalshift.report.rendering import Plot, Plots, render

_MOST_FINDINGS = 50


def diagnosis_page(diagnosis: Diagnosis, ordered: bool | str) -> str:
    """The HTML of a diagnosis's answers, findings, plots and table."""
    every, in_time = in_order(diagnosis, ordered)
    shown = without_small_batches(diagnosis)
    is_shown = every.index.isin(shown.batches.index)
    batches = every[is_shown]
    findings = batches[batches["reason"] != ""].iloc[:: -1 if in_time else 1]
    return render(
        "diagnosis.html",
        _plots(shown, in_time),
        result=shown,
        every=every,
        of_concern=every["alarm"].any() or (every["answer"] != LIKE).any(),
        in_time=in_time,
        over_time=[latest_answer(every), *_trends(shown, batches)] if in_time else [],
        findings=findings.head(_MOST_FINDINGS).to_dict("index"),
        more_findings=max(len(findings) - _MOST_FINDINGS, 0),
        sections=[_table(shown, batches, in_time)] if len(batches) else [],
        small=every.loc[~is_shown, ["n", "answer", "alarm"]],
    )


def _table(shown: Diagnosis, batches: pd.DataFrame, in_time: bool) -> Section:
    """The printed table of these `batches`, in their order and with the answers first."""
    title, printed, caption = shown.sections()[0]
    columns = ["answer", "alarm", *printed.columns.drop(["answer", "alarm"], errors="ignore")]
    return Section("Batches, in time" if in_time else title, batches[columns], caption)


def _trends(shown: Diagnosis, batches: pd.DataFrame) -> list[str]:
    if shown.loss_name is None:
        return [trend(batches["stretch"], "stretch")]
    trends = [trend(batches["expected loss"], f"expected {shown.loss_name}")]
    if "loss" in batches:
        trends.insert(0, trend(batches["loss"], f"actual {shown.loss_name}"))
    return trends


def _plots(shown: Diagnosis, in_time: bool) -> Plots:
    losses: list[Plot] = [partial(plot_batches, shown, ordered=in_time)] if len(shown.batches) else []
    coverage: list[Plot] = [partial(plot_batch_coverage, shown, ordered=in_time)] if has_coverage(shown.batches) else []
    width = min(4.5 + 0.4 * len(shown.batches), 10)
    return {"losses": (losses, (width, 3.8)), "batch_coverage": (coverage, (width, 3.2))}
