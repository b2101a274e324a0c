"""`AnchorCox` and `BlendSurvival` against lifelines' Cox model, and scikit-survival's forest."""

import io
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import chdir, redirect_stderr, redirect_stdout
from functools import partial

import numpy as np
import pandas as pd
from lifelines import CoxPHFitter, KaplanMeierFitter
from sksurv.ensemble import RandomSurvivalForest
from sksurv.util import Surv

import causalshift as cs
from benchmarks.measure import Rows, timed
from benchmarks.real import folder
from causalshift import AnchorCox, BlendSurvival
from causalshift.cli import main

TABLE_NAMES = ("dialysis_centres", "ovarian_studies", "rotterdam_gbsg", "support_diseases")
_FIRST_PREDICTOR = 4


def _standardised(train: pd.DataFrame, test: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    both = pd.get_dummies(pd.concat([train, test]).iloc[:, _FIRST_PREDICTOR:], drop_first=True, dtype=float)
    own = both[: len(train)]
    both = ((both - own.mean()) / own.std()).fillna(0).loc[:, own.std() > 0]
    return both[: len(train)], both[len(train) :]


def _lifelines(train: pd.DataFrame, test: pd.DataFrame, horizons: np.ndarray) -> np.ndarray:
    X, new = _standardised(train, test)
    model = CoxPHFitter(penalizer=0.01 if X.shape[1] <= 60 else 0.5)
    with warnings.catch_warnings(action="ignore"):
        model.fit(X.join(train[["time", "event"]]), "time", "event")
    return 1 - model.predict_survival_function(new, horizons).to_numpy().T


def _forest(train: pd.DataFrame, test: pd.DataFrame, horizons: np.ndarray) -> np.ndarray:
    X, new = _standardised(train, test)
    model = RandomSurvivalForest(min_samples_leaf=15, n_jobs=-1, random_state=0)
    model.fit(X, Surv.from_dataframe("event", "time", train))
    return 1 - np.array([curve(horizons) for curve in model.predict_survival_function(new)])


def _ours(build: Callable, train: pd.DataFrame, test: pd.DataFrame, horizons: np.ndarray) -> np.ndarray:
    X = train.iloc[:, _FIRST_PREDICTOR:]
    model = build().fit(X, train["time"], event=train["event"], environment=train["environment"])
    return model.predict_risk(test, horizons)


MODELS = {
    "lifelines": _lifelines,
    "blend": partial(_ours, BlendSurvival),
    "AnchorCox": partial(_ours, AnchorCox),
    "survival forest": _forest,
}


def _brier_scores(test: pd.DataFrame, horizons: np.ndarray, risks: np.ndarray) -> Iterator[float]:
    for rows in test.groupby("environment").indices.values():
        if len(rows) >= 30:
            time, event = test[["time", "event"]].to_numpy(float)[rows].T
            followed = KaplanMeierFitter().fit(time, 1 - event).survival_function_at_times
            at_event, at_horizon = (np.maximum(followed(each).to_numpy(), 0.05) for each in (time - 1e-9, horizons))
            ended = (event / at_event)[:, None] * (1 - risks[rows]) ** 2
            yield float(np.where(time[:, None] <= horizons, ended, risks[rows] ** 2 / at_horizon).mean())


def _splits(table: pd.DataFrame) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    labels = sorted(table["environment"].unique())
    folds = [table["environment"].isin(labels[start::3]) for start in range(3)]
    for tested in [table["split"] == "test"] if (table["split"] == "test").any() else folds:
        yield table[~tested], table[tested]


def _against_cox(name: str, splits: list[tuple[pd.DataFrame, pd.DataFrame]]) -> dict[str, object]:
    losses: dict[str, list[float]] = {model: [] for model in MODELS}
    seconds = dict.fromkeys(MODELS, 0.0)
    for train, test in splits:
        horizons = np.percentile(train["time"][train["event"] == 1], [15, 30, 45, 60, 75])
        for model, predict in MODELS.items():
            taken, risks = timed(partial(predict, train, test, horizons), 0)
            losses[model] += _brier_scores(test, horizons, risks)
            seconds[model] += taken
    ratios = {model: f"{np.mean(losses[model]) / np.mean(losses['lifelines']):.3f}" for model in list(MODELS)[1:]}
    return {"table": name, **ratios, "forest's time ÷ blend's": seconds["survival forest"] / seconds["blend"]}


def tables(tiny: bool) -> Rows:
    """The weighted Brier score in new environments, over that of lifelines' Cox model."""
    for name in () if tiny else TABLE_NAMES:
        table = pd.read_parquet(folder() / "survival" / f"{name}.parquet")
        text = table.iloc[:, _FIRST_PREDICTOR:].select_dtypes(exclude="number").columns
        yield _against_cox(name, list(_splits(table.astype(dict.fromkeys(text, "category")))))
    for seed, (name, turn) in enumerate({"proportional": 0.0, "crossing": 0.8}.items()):
        table = _simulated(300 if tiny else 6000, 6, turn, seed)
        yield _against_cox(f"simulated, {name} hazards", list(_splits(table))[: 1 if tiny else 3])


def _simulated(rows: int, columns: int, turn: float, seed: int) -> pd.DataFrame:
    """Twelve sites, or three. The first column's log hazard ratio is `turn` up to time 0.5, and then −`turn`."""
    rng, site = np.random.default_rng(seed), np.arange(rows) % (12 if rows > 1000 else 3)
    X = rng.normal(size=(rows, columns)) + 0.3 * rng.normal(size=(12, columns))[site]
    scores = X[:, 1:] @ rng.normal(size=columns - 1) / np.sqrt(columns) + 0.1 * rng.normal(size=12)[site]
    early, late = np.exp(scores + turn * X[:, 0]), np.exp(scores - turn * X[:, 0])
    drawn, censoring = rng.exponential(size=rows), rng.uniform(0, 5, rows)
    time = np.where(drawn < 0.5 * early, drawn / early, 0.5 + (drawn - 0.5 * early) / late)
    roles = {
        "environment": site,
        "split": "train",
        "time": np.minimum(time, censoring),
        "event": 1 * (time <= censoring),
    }
    return pd.DataFrame(roles).join(pd.DataFrame(X).add_prefix("x"))


def speed(tiny: bool) -> Rows:
    """Whole fits. lifelines also finds standard errors, which `AnchorCox` leaves to `Calibrated`."""
    for rows, step in [(300, 0.01)] if tiny else [(1000, 0), (100_000, 0), (100_000, 0.002)]:
        table = _simulated(rows, 20, 0, seed=2)
        table["time"] = np.ceil(table["time"] / step) if step else table["time"]
        X, budget = table.iloc[:, _FIRST_PREDICTOR:], 0 if tiny else 2
        given = {"X": X, "y": table["time"], "event": table["event"], "environment": table["environment"]}
        plain, model = timed(partial(AnchorCox(1, 0).fit, **given), budget)
        tuned = timed(partial(AnchorCox().fit, **given), budget)[0]
        theirs, peer = timed(partial(CoxPHFitter().fit, table.iloc[:, 2:], "time", "event"), budget)
        yield {
            "rows × columns": f"{rows:,} × 20",
            "distinct times": f"{table['time'].nunique():,}",
            "seconds at γ = 1, α = 0": plain,
            "lifelines' time ÷ ours": theirs / plain,
            'the same, with "auto"': theirs / tuned,
            "largest difference in a coefficient": float(np.abs(model.coef_ - peer.params_).max()),
        }


def interfaces(tiny: bool) -> Rows:
    """Seconds for a study's steps on 4,000 rows of 8 columns, and on ten times the rows. Commands run in process."""
    seconds: dict[str, dict[str, float]] = {}
    for rows in () if tiny else (4000, 40_000):
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            for name, tasks in _steps(_simulated(rows, 8, 0.3, seed=3).drop(columns="split")).items():
                for form, task in zip(("arrays", "frames", "command"), tasks, strict=True):
                    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
                        seconds.setdefault(name, {})[f"{form}, {rows:,}"] = timed(task, 0.2)[0]
    yield from ({"step": name, **found} for name, found in seconds.items())


def _steps(table: pd.DataFrame) -> dict[str, list[Callable[[], object]]]:
    """Each step from arrays, from frames and as a command, which also reads and writes its files."""
    table.to_csv("all.csv", index=False)
    frames = {"X": table.iloc[:, 3:], "y": table["time"], "event": table["event"], "environment": table["environment"]}
    forms = [{name: values.to_numpy() for name, values in frames.items()}, frames]
    model, roles = BlendSurvival().fit(**frames), "all.csv --target time --event event --environment environment"
    cs.save(model, "model")
    steps = {
        "calibrated `AnchorCox`": (cs.Calibrated(AnchorCox()).fit, f"fit {roles}"),
        "`compare`": (cs.compare, f"compare {roles}"),
        "`StableSelector`": (cs.StableSelector().fit, f"stable {roles}"),
        "`predict_risk`": (lambda X, **_: model.predict_risk(X, 1), "predict model all.csv --horizon 1 --output p.csv"),
        "`validate`": (lambda **given: cs.validate(model, **given).pooled, "evaluate model all.csv"),
        "`adapt`": (lambda environment, **given: cs.adapt(model, **given), "adapt model all.csv --output local"),
        "`diagnose`": (partial(cs.diagnose, model), "diagnose model all.csv"),
    }
    return {
        name: [*(partial(step, **given) for given in forms), partial(_command, line)]
        for name, (step, line) in steps.items()
    }


def _command(line: str) -> None:
    if main(line.split()):
        raise RuntimeError(f"causalshift {line} failed")


TABLES = (tables, speed, interfaces)
