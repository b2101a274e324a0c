"""`causalshift demo`."""

import numpy as np
import pandas as pd

from causalshift.adaptation.adapt import adapt
from causalshift.base.display import wrap
from causalshift.cli.compare import show_comparison
from causalshift.cli.printing import say, show_table
from causalshift.comparison.compare import compare
from causalshift.comparison.evaluation import evaluate
from causalshift.datasets import fetch_rpe1
from causalshift.diagnosis.diagnose import diagnose
from causalshift.estimators.blend import BlendRegressor
from causalshift.estimators.calibrated import Calibrated
from causalshift.models.linear.estimators import DRIG, AnchorRegression


def run(study: str) -> None:
    """Run the simulated or the single-cell study."""
    if study == "rpe1":
        _single_cell()
    else:
        _simulated()


def _simulated() -> None:
    patients = _hospitals(13, rows=250)
    known, new = patients[patients["hospital"] < 12], patients[patients["hospital"] == 12]
    new = new.assign(stay=new["stay"] + 1.5)
    predictors = ["age", "creatinine", "pressure", "ward"]
    say("Simulated patients in 12 hospitals, with gaps. The target is the stay in days.")
    say("A 13th hospital is new, and keeps its patients a day and a half longer.")

    say("\n1. compare: each method, in hospitals that it did not see\n")
    result = compare(known[predictors], known["stay"], environment=known["hospital"])
    say(wrap(result.verdict) + "\n")
    show_table(result.table[["mean", "worst"]].sort_values("mean"), digits=3)
    model = result.model
    assert isinstance(model, BlendRegressor | Calibrated)

    say("\n2. predict: three patients of the new hospital, with 90% intervals\n")
    first = new.head(3).reset_index(drop=True)
    low, high = model.predict_interval(first).T
    show_table(first[[*predictors, "stay"]].assign(predicted=model.predict(first), low=low, high=high), digits=3)

    say("\n3. adapt: to that hospital, from 50 labelled patients\n")
    labelled, others = new.iloc[:50], new.iloc[50:]
    models = {"as trained": model, "adapted": adapt(model, labelled, labelled["stay"])}
    scores = {name: evaluate(each, others, others["stay"]).iloc[0] for name, each in models.items()}
    show_table(pd.DataFrame(scores).T[["mse", "coverage", "width"]], digits=3)

    say("\n4. diagnose: three batches of its patients, without labels\n")
    batches = {
        "As they are": new,
        "All 30 years older": new.assign(age=new["age"] + 30),
        "With creatinine in other units": new.assign(creatinine=88.4 * new["creatinine"]),
    }
    for name, batch in batches.items():
        say(f"{name}:\n{wrap(diagnose(model, batch).verdict)}\n")
    say("On your own table: causalshift compare FILE --target COLUMN --environment COLUMN")


def _hospitals(count: int, rows: int) -> pd.DataFrame:
    """Patients whose stay depends on their age, kidneys, blood pressure and ward, and on their hospital's habits."""
    rng, hospital = np.random.default_rng(0), np.repeat(np.arange(count), rows)
    older, habit = rng.normal(size=(2, count))[:, hospital]
    age = rng.normal(62 + 5 * older, 12).round()
    creatinine = np.exp(rng.normal((age - 62) / 80, 0.35)).round(2)
    pressure = rng.normal(130, 20, len(age)).round()
    ward = rng.choice(["medical", "surgical"], len(age))
    stay = (
        6 + habit + 2 * creatinine + ((pressure - 130) / 20) ** 2 + (ward == "surgical") * np.maximum(age - 55, 0) / 6
    )
    stay += rng.normal(0, 0.5 + creatinine / 2)
    pressure[rng.random(len(age)) < 0.1] = np.nan
    columns = {"age": age, "creatinine": creatinine, "pressure": pressure, "ward": ward}
    return pd.DataFrame({"hospital": hospital, **columns, "stay": stay.round(1)})


def _single_cell() -> None:
    train, test, reference = fetch_rpe1()
    rows = {}
    for name, method, gammas in (("DRIG", DRIG, [1, 0, 10, 70]), ("anchor", AnchorRegression, [10, 70])):
        model = method(1, reference, "reference").fit(train.X, train.y, environment=train.environment)
        for fitted in model.path(gammas):
            errors = evaluate(fitted, test.X, test.y, environment=test.environment)["mse"]
            label = "least squares" if fitted.gamma_ == 1 else f"{name}, gamma = {fitted.gamma_:g}"
            rows[label] = {"mean": errors.mean(), "worst": errors.max()}
    say("RPE1 cells (Replogle et al. 2022): nine genes predict a tenth. Trained on controls and 9 knockdowns.\n")
    show_comparison(compare(train.X, train.y, environment=train.environment, reference=reference, test=test))
    say("These test knockdowns are far stronger than the training ones, so errors are larger and coverage is lower.")
    say("\nMean squared error over 50 other knockdowns, centred at the controls as published:\n")
    show_table(pd.DataFrame(rows).T)
