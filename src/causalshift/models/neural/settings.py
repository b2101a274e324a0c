"""The checked settings that every neural fit trains with."""

import copy
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class TrainingSettings:
    """The estimator's settings of the same names, with `random_state` turned into a generator."""

    members: int
    width: int
    steps: int | None  # None to follow the number of rows
    learning_rate: float
    rng: np.random.Generator
    verbose: bool | None

    def step_count(self, rows: int, usual: int) -> int:
        """The steps that were set, or else `usual` for 10,000 rows, growing with the root of the rows within bounds."""
        if self.steps is not None:
            return self.steps
        growth = float(np.clip(np.sqrt(rows / 10_000), 0.4, 8))
        return 50 * round(usual * growth / 50)

    def streams(self, count: int) -> list[np.random.Generator]:
        """Independent random streams that are the same on every call, so that a path repeats itself."""
        return copy.deepcopy(self.rng).spawn(count)
