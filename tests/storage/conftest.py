import json
from pathlib import Path

import pandas as pd
import pytest

from causalshift import DRIG, Moments, adapt, diagnose


@pytest.fixture(scope="session")
def uses():
    """What a user may ask of a loaded model, by name. Each gives numbers, from a batch of new rows."""
    behaviour = json.loads((Path(__file__).parents[1] / "saved_models" / "3" / "behaviour.json").read_text())
    X = pd.DataFrame(behaviour["chunk"])
    rows = X[:3]

    def labels(model):
        event = {"event": X.died} if model.outcome_.censored else {}
        return {"y": X[model.columns_.responses.names[0]], **event}

    def answer(model):
        return getattr(model, "predict_proba", model.predict)(rows)

    return {
        "predict": lambda model: answer(DRIG(1).fit_moments(model) if isinstance(model, Moments) else model),
        "predict_interval": lambda model: model.predict_interval(rows),
        "predict_set": lambda model: model.predict_set(rows),
        "predict_quantiles": lambda model: model.predict_quantiles(rows, [0.1, 0.6]),
        "predict_risk": lambda model: model.predict_risk(rows, [0.2, 1.5]),
        "mean_band": lambda model: model.mean_band(rows),
        "confidence_set": lambda model: model.confidence_set(0.9, "clr"),
        "standard_errors_": lambda model: model.standard_errors_,
        "summary": lambda model: model.summary().coefficients,
        "path": lambda model: model.path([0, 0.5]).coefs,
        "adapt": lambda model: answer(adapt(model, X)),
        "diagnose": lambda model: diagnose(model, X, **labels(model)).batches.select_dtypes("number"),
        "adapt with labels": lambda model: answer(adapt(model, X, **labels(model))),
    }
