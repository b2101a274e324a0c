"""The choice of γ, calibrated intervals and adaptive DRIG, on splits of real and simulated environments."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeCV

from benchmarks import real
from benchmarks.measure import Rows
from causalshift import DRIG, IPP, AdaptiveDRIG, AnchorRegression, Calibrated, Moments, evaluate
from causalshift.datasets import Sample, fetch_rpe1, make_linear_system
from causalshift.models.linear.objective import group_risks
from causalshift.validation.rule import HeldOutRisks

Split = tuple[Moments, Moments, object]  # training, test, reference
REAL = ("rpe1", "bike", "bike by day", "light tunnel")
SIMULATED = ("confounded", "not confounded")


@cache
def real_data(name: str, variant: int = 0) -> tuple[Sample, object, int]:
    """The rows, the reference, and how many other environments to train on."""
    if name == "rpe1":
        return real.rpe1(), "non-targeting", 10
    if name == "bike":
        return real.bike("temp atemp hum windspeed"), None, 12
    if name == "bike by day":
        return real.bike("temp atemp hum windspeed", daily=True), None, 100
    features = ("ir_2 vis_2 ir_3 vis_3 current", "red green vis_1")[variant]
    return real.tunnel(features, "ir_1"), "uniform_reference", 3 + variant


@cache
def real_moments(name: str, variant: int) -> Moments:
    X, y, labels = real_data(name, variant)[0]
    return replace(Moments.from_data(X, y, environment=labels), time_order=None)  # the splits are at random


def training_labels(name: str, seed: int) -> list[object]:
    _, reference, count = real_data(name)
    others = [label for label in real_moments(name, 0).labels if label != reference]
    count += name == "light tunnel" and seed // 2 % 2
    return [*np.random.default_rng(seed).permutation(others)[:count].tolist(), *filter(None, [reference])]


def split(name: str, seed: int) -> Split:
    if name in REAL:
        moments = real_moments(name, seed % 2 if name == "light tunnel" else 0)
        chosen = np.isin(moments.labels, training_labels(name, seed))
        return moments.select(np.flatnonzero(chosen)), moments.select(np.flatnonzero(~chosen)), real_data(name)[1]
    # 3 to 100 shifted training environments; 50 new ones whose shifts have four times the variance.
    count, confounded = (3, 5, 10, 30, 100)[seed % 5], name == "confounded"
    system = make_linear_system(5, count + 51, confounding=confounded, response_shift=0.1, random_state=seed)
    shifts = list(system.interventions.items())
    X, y, labels = system.under(dict(shifts[: count + 1])).sample(200, seed)
    new = system.under({label: shift.stronger(4) for label, shift in shifts[count + 1 :]})
    return Moments.from_data(X, y, environment=labels), new.moments(), 0


def worst_risks(path: object, test: Moments) -> np.ndarray:
    residuals = np.vstack([-path.coefs.T, np.ones(len(path))])
    return group_risks(test, residuals, np.zeros(len(residuals)), path.intercepts).max(axis=0)


def rivals(held_out: HeldOutRisks) -> Iterator[float]:
    """The lowest worst held-out risk; and the lowest mean paired change plus one standard error."""
    table = held_out.summary()
    yield table["worst"].idxmin()
    yield (table["change"] + table["standard_error"]).idxmin()


def choice(tiny: bool) -> Rows:
    for name in REAL + SIMULATED:
        for method in (AnchorRegression, DRIG):
            ratios = []
            for seed in range(2 if tiny else 200):
                train, test, reference = split(name, seed)
                model = method(reference=reference).fit_moments(train)
                grid = [gamma for gamma in model.held_out_.values if gamma < 0.99 * model.gamma_max_]
                worst = worst_risks(model.path([1, model.gamma_, *rivals(model.held_out_), *grid]), test)
                ratios.append(np.append(worst[1:4], worst[4:].min()) / worst[0])
            means, tails = np.exp(np.log(ratios).mean(axis=0)), np.quantile(ratios, 0.95, axis=0)
            names = ['`"auto"`', "lowest worst risk", "mean + 1 SE", "hindsight"]
            cells = {key: f"{mean:.3f}, {tail:.2f}" for key, mean, tail in zip(names, means, tails, strict=True)}
            yield {"data": name, "method": "DRIG" if method is DRIG else "anchor", **cells}


def coverage(tiny: bool) -> Rows:
    for name, wrapped in (("rpe1", DRIG()), ("rpe1", IPP(10)), ("bike", DRIG()), ("light tunnel", DRIG())):
        (X, y, labels), reference, _ = real_data(name)
        wrapped = wrapped.set_params(reference=reference) if isinstance(wrapped, DRIG) else wrapped
        tables = {"average": [], "each": []}
        for seed in range(1 if tiny else 20 if isinstance(wrapped, IPP) else 100):
            train = labels.isin(training_labels(name, seed))
            for guarantee, found in tables.items():
                with warnings.catch_warnings(action="ignore"):  # of the light tunnel's few environments
                    model = Calibrated(wrapped, guarantee, ordered=False).fit(
                        X[train], y[train], environment=labels[train]
                    )
                found.append(evaluate(model, X[~train], y[~train], environment=labels[~train]))
        average, each = map(pd.concat, tables.values())
        yield {
            "data": name,
            "model": type(wrapped).__name__,
            '"average": coverage': average["coverage"].mean(),
            "its width": average["width"].mean(),
            '"each": share that reach 90%': (each["coverage"] >= 0.9).mean(),
            "at width": each["width"].mean(),
        }


def published_split(tiny: bool) -> Rows:
    train, test, reference = fetch_rpe1()
    for wrapped in (DRIG(reference=reference), IPP())[: 1 if tiny else 2]:
        for guarantee in ("average", "each"):
            model = Calibrated(wrapped, guarantee).fit(train.X, train.y, environment=train.environment)
            table = evaluate(model, test.X, test.y, environment=test.environment)
            yield {
                "model": f'{type(wrapped).__name__}, "{guarantee}"',
                "mean coverage": table["coverage"].mean(),
                "worst": table["coverage"].min(),
                "share that reach 90%": (table["coverage"] >= 0.9).mean(),
                "width": table["width"].mean(),
            }
    yield {"model": "published: neural IPP", "mean coverage": 0.901, "worst": 0.724, "width": 2.14}
    yield {"model": "published: weighted robust conformal", "share that reach 90%": 0.74, "width": 1.87}
    yield {"model": "published: robust conformal", "share that reach 90%": 1.0, "width": 3.2}


def adaptive(tiny: bool) -> Rows:
    train, test, reference = fetch_rpe1()
    drig = DRIG(10, reference, "reference").fit(train.X, train.y, environment=train.environment)
    codes = train.environment.factorize()[0]
    base = codes[(train.environment == reference).to_numpy().argmax()]
    for count in (10,) if tiny else (10, 20, 50):
        errors = []
        for seed, (_, cells) in enumerate(list(test.X.groupby(test.environment))[: 2 if tiny else None] * 3):
            X, y = cells.to_numpy(), test.y[cells.index].to_numpy()
            known = np.random.default_rng(seed).permutation(len(y)) < count
            joined = np.vstack([train.X, X]), np.append(train.y, np.where(known, y, np.nan))
            labels = np.append(codes, np.full(len(y), 99))
            models = [AdaptiveDRIG(99, base, exact).fit(*joined, environment=labels) for exact in (False, True)]
            models += [drig, RidgeCV(np.logspace(-2, 4, 13)).fit(X[known], y[known])]
            predictions = [model.predict(X[~known]) for model in models] + [y[known].mean()]
            errors.append([np.mean((y[~known] - predicted) ** 2) for predicted in predictions])
        names = ["AdaptiveDRIG", "`exact=True`", "DRIG, γ = 10", "ridge on those cells", "their mean"]
        yield {"labelled cells": count} | {
            key: f"{value:.4f}" for key, value in zip(names, np.mean(errors, axis=0), strict=True)
        }


TABLES = (choice, coverage, published_split, adaptive)
