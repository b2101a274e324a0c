"""A fitted model as JSON and as text."""

from typing import Any

import numpy as np
import pandas as pd

from causalshift.cli.printing import say, show_table

_SETTINGS = {
    "gamma": "how many times stronger than in training a shift may be",
    "gamma_max": "from here on there is no fit",
    "radius": "0 is least squares",
    "reference": "the environment that counts as unshifted",
    "penalty": "the weight on equal risks; 0 is the pooled fit",
    "objective": "mean risk plus the penalty",
    "p_value": "Welch's test of equal risks in all environments",
    "single_index": "whether a curve of one weighted sum of the predictors was enough",
    "mismatch": "between generated and observed data",
    "mismatch_tolerance": "the most that is accepted",
}


def summary(model: Any) -> dict[str, Any]:
    result: dict[str, Any] = {"method": type(getattr(model, "estimator_", model)).__name__}
    result |= {name: getattr(model, f"{name}_") for name in _SETTINGS if hasattr(model, f"{name}_")}
    if hasattr(model, "coef_"):
        coefs = [dict(zip(model.coef_names_, row, strict=True)) for row in np.atleast_2d(model.coef_).tolist()]
        for name, values in (("coef", coefs), ("intercept", np.atleast_1d(model.intercept_).tolist())):
            result[name] = (
                values[0] if model.columns_.flat else dict(zip(model.columns_.responses.names, values, strict=True))
            )
    if hasattr(model, "scale_coef_"):
        result["scale_coef"] = dict(zip(model.coef_names_, model.scale_coef_.tolist(), strict=True))
        result["scale_intercept"] = model.scale_intercept_
    if hasattr(model, "risks_"):
        result["risks"] = model.risks_.to_dict()
    return result | {"intervals": about_intervals(model), "environments": model.environments_}


def about_intervals(model: Any) -> str:
    if hasattr(model, "promise_"):
        return model.promise_
    if hasattr(model, "predict_distribution"):
        return "Intervals are the model's own: they are not calibrated on held-out environments."
    return "There are no intervals: calibrating them takes 3 environments besides the reference."


def show_model(model: Any) -> None:
    facts, rows = summary(model), model.environments_
    say(f"{facts['method']} on {sum(rows.values()):,} rows in {len(rows):,} environment{'s' * (len(rows) > 1)}")
    for name, meaning in _SETTINGS.items():
        if (value := facts.get(name)) is not None:
            say(f"{name}: {format(value, 'g' if isinstance(value, float) else '')} ({meaning})")
    say(facts["intervals"])
    if hasattr(model, "coef_"):
        values = np.column_stack([np.atleast_1d(model.intercept_), np.atleast_2d(model.coef_)]).T
        terms = pd.Index(["(intercept)", *model.coef_names_], name="coefficient")
        table = pd.DataFrame(values, terms, list(model.columns_.responses.names))
        if hasattr(model, "scale_coef_"):
            table["log scale"] = [model.scale_intercept_, *model.scale_coef_]
        say()
        show_table(table)
