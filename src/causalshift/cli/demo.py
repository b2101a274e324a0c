"""`causalshift demo`."""

import pandas as pd

from causalshift.cli.compare import show_comparison
from causalshift.cli.printing import say, show_table
from causalshift.datasets import fetch_rpe1, make_linear_system
from causalshift.linear.estimators import DRIG, AnchorRegression
from causalshift.robustness.comparison.compare import compare
from causalshift.robustness.evaluation import evaluate


def run(study: str) -> None:
    """Run the simulated or the single-cell study."""
    if study == "rpe1":
        _single_cell()
    else:
        _simulated()


def _simulated() -> None:
    system = make_linear_system(5, 40, random_state=0)
    X, y, environment = system.sample(500, random_state=0)
    say("Simulated data: 5 predictors, hidden confounding, 40 environments of 500 rows.\n")
    show_comparison(compare(X, y, environment=environment, reference=0))
    path = DRIG(1, reference=0).fit(X, y, environment=environment).path([1, 2, 5, 20])
    worst = {}
    for strength in (0, 1, 4, 16, 64):
        shifted = system.under({label: shift.stronger(strength) for label, shift in system.interventions.items()})
        worst[f"shift x{strength}"] = [max(shifted.risks(model).values()) for model in path]
    names = ["least squares" if gamma == 1 else f"DRIG, gamma = {gamma:g}" for gamma in path.values]
    say("\nThat choice is for shifts like those in training. Worst mean squared error as they grow in variance:\n")
    show_table(pd.DataFrame(worst, names), digits=3)
    say("\nA larger gamma costs accuracy when nothing shifts, and keeps it when shifts grow.")
    say("To ask for that protection, give compare a --shift above 1.")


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
