# /// script
# dependencies = ["autogluon.tabular[lightgbm,catboost]>=1.4"]
# ///
"""AutoGluon, bagged over four folds of environments. It pins old libraries, so it runs in an environment of its own.

The folder that is named holds train.parquet and test.parquet, and gets predictions.npy and seconds.txt.
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from autogluon.tabular import TabularPredictor

SECONDS = 20  # over ten times what a blend takes

folder, problem = Path(sys.argv[1]), sys.argv[2]
train, test = pd.read_parquet(folder / "train.parquet"), pd.read_parquet(folder / "test.parquet")
metric = "mean_squared_error" if problem == "regression" else "log_loss"
start = time.perf_counter()
predictor = TabularPredictor("y", problem, metric, path=str(folder / "models"), groups="fold", verbosity=0)
predictor.fit(
    train,
    hyperparameters={
        "GBM": [{}, {"extra_trees": True, "ag_args": {"name_suffix": "XT"}}],
        "CAT": {},
        "XT": {},
        "LR": {},
    },
    ag_args_ensemble={"fold_fitting_strategy": "sequential_local"},
    time_limit=SECONDS,
)
predicted = predictor.predict(test) if problem == "regression" else predictor.predict_proba(test)
np.save(folder / "predictions.npy", predicted.to_numpy(float))
(folder / "seconds.txt").write_text(str(time.perf_counter() - start))
