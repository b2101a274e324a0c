"""Neural IPP and DIV on their authors' cases, and how the neural methods grow."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import jax
import numpy as np

from benchmarks.measure import Rows, peak_bytes, timed
from causalshift import DIV, Engression, NeuralIPP, evaluate
from causalshift.datasets import fetch_rpe1, make_instrumental_system, make_linear_system
from causalshift.models.neural import steps
from causalshift.validation.evaluation import overall

jax.config.update("jax_enable_compilation_cache", False)

# Case, binary instrument, strength, and the authors' mean squared error at 10,000 rows.
DIV_CASES = [
    ("linear", True, 1, 0.024),
    ("linear", False, 1, 0.016),
    ("log", True, 1, 0.0068),
    ("log", False, 1, 0.0044),
    ("sine", True, 1, 0.94),
    ("sine", False, 1, 0.77),
    ("softplus", False, 0, 0.0017),
    ("softplus", False, 1, 0.0018),
    ("softplus", False, 5, 0.0024),
]


def seeds(tiny: bool) -> range:
    return range(1 if tiny else 3)


def effort(tiny: bool) -> dict[str, int]:
    return {"steps": 300, "members": 1} if tiny else {}


def forget_compiles() -> None:
    steps._program.cache_clear()
    jax.clear_caches()


def ipp(tiny: bool) -> Rows:
    train, test, _ = fetch_rpe1()
    runs = []
    for seed in seeds(tiny):
        forget_compiles()
        model = NeuralIPP(100, random_state=seed, **effort(tiny))
        seconds, _ = timed(partial(model.fit, train.X, train.y, environment=train.environment), 0)
        scores = overall(evaluate(model, test.X, test.y, environment=test.environment))
        runs.append([seconds, *scores["mse"], *scores["coverage"], scores["width"]["mean"]])
    names = ["fit (s)", "mean MSE", "worst MSE", "mean coverage", "worst coverage", "width"]
    for name, values in [*((f"seed {seed}", run) for seed, run in enumerate(runs)), ("mean", np.mean(runs, axis=0))]:
        yield {"": name} | dict(zip(names, map(float, values), strict=True))
    yield {"": "published"} | dict(zip(names[1:], [0.243, 0.507, 0.901, 0.724, 2.14], strict=True))


def div_means(tiny: bool) -> Rows:
    ratios = []
    for case, binary, strength, published in DIV_CASES[: 1 if tiny else None]:
        system = make_instrumental_system(case, binary_instrument=binary, strength=strength)
        points = system.sample(20 if tiny else 500, 1000).X
        truth, errors = system.mean(points), []
        for seed in seeds(tiny):
            X, y, instruments = system.sample(1000 if tiny else 10_000, seed)
            model = DIV(seed, **effort(tiny)).fit(X, y, instruments=instruments)
            errors.append(np.mean((model.predict(points) - truth) ** 2))
        ratios.append(float(np.mean(errors)) / published)
        detail = f"strength {strength}" if case == "softplus" else "binary Z" if binary else "uniform Z"
        yield {
            "case": f"{case}, {detail}",
            "our MSE": ratios[-1] * published,
            "authors'": published,
            "ratio": ratios[-1],
        }
    yield {"case": "geometric mean", "ratio": float(np.exp(np.mean(np.log(ratios))))}


def div_effects(tiny: bool) -> Rows:
    from linearmodels.iv import IV2SLS

    errors = []
    for seed in range(1 if tiny else 8):
        X, y, Z = make_instrumental_system("binary").sample(1000, seed)
        effect = DIV(seed, **effort(tiny)).fit(X, y, instruments=Z).quantile_effect(1, 0, 0.5)
        errors.append(np.abs(np.array([effect, IV2SLS(y, np.ones(len(y)), X, Z).fit().params.iloc[1]]) - 6))
    ours, linear = np.mean(errors, axis=0).tolist()
    yield {
        "quantity": "median effect, mean absolute error",
        "DIV": ours,
        "two-stage least squares": linear,
        "other": "authors' 0.39",
    }


def _cost(method: str, rows: int, settings: dict[str, int]) -> tuple[float, int]:
    if method == "DIV":
        X, y, Z = make_instrumental_system("sine").sample(rows, 0)
        fit = partial(DIV(0, **settings).fit, X, y, instruments=Z)
    else:
        X, y, labels = make_linear_system(10, 10, random_state=0).sample(rows // 10, 0)
        model = Engression(0, **settings) if method == "Engression" else NeuralIPP(10, random_state=0, **settings)
        fit = partial(model.fit, X, y + np.sin(X[:, 0]), environment=labels)
    return timed(fit, 0)[0], peak_bytes()


def growth(tiny: bool) -> Rows:
    for method in ["Engression"] if tiny else ["Engression", "NeuralIPP", "DIV"]:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
            small, large = (pool.submit(_cost, method, rows, effort(tiny)).result() for rows in (10_000, 100_000))
        yield {
            "method": method,
            "fit on 10,000 rows (s)": small[0],
            "time at ten times the rows": large[0] / small[0],
            "peak memory at ten times the rows": large[1] / small[1],
        }


TABLES = (ipp, div_means, div_effects, growth)
