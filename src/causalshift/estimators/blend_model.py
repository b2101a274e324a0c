"""What the blend of numbers and the blend of classes share."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd

from causalshift.adaptation.model import AdaptableModel
from causalshift.adaptation.summary import HeldOutSummary, calibrate_and_summarise
from causalshift.base.arrays import Floats
from causalshift.base.errors import InputError, counted, listing
from causalshift.base.labels import Label
from causalshift.base.settings import check_choice, check_number, check_seed
from causalshift.base.threads import serial_blas, thread_count
from causalshift.blend.all_rows import AllRows
from causalshift.blend.combiner import REGIMES
from causalshift.blend.extras import check_extras
from causalshift.blend.fitting import fit_stack
from causalshift.blend.mixture import Mixture
from causalshift.blend.training import BlendSettings, Training
from causalshift.calibration.conformal import GUARANTEES
from causalshift.calibration.forecast import Forecast
from causalshift.calibration.ignorance import learn_ignorance
from causalshift.calibration.model import Calibration
from causalshift.data.dataset import Dataset, check_environments, to_exposure
from causalshift.data.estimator import OVERFLOW
from causalshift.data.inventory import Inventory, inventory_of, sample_of
from causalshift.data.matrix import Matrix
from causalshift.data.methods import method_of
from causalshift.data.partitions import Partitions, Stream, Whole, dataset_of
from causalshift.data.protocols import Fact, Summary
from causalshift.data.schema import Columns
from causalshift.data.time_order import time_order
from causalshift.models.linear.statistics import DiagnosableModel, TrainingStatistics, statistics_of
from causalshift.models.linear.tuning import gamma_fact
from causalshift.outcomes.bounds import find_bounds
from causalshift.outcomes.classifier import check_several_classes
from causalshift.outcomes.regressor import times_exposure
from causalshift.validation.cross_fit import CrossFit
from causalshift.validation.drift import moved
from causalshift.validation.plan import FoldPlan
from causalshift.validation.reference import named_reference

_MOST_SHIFT = 1_000
_FEW_ENVIRONMENTS = 4  # below which rows of the seen ones outweigh them
_GATHERED_CELLS, _GATHERED_ROWS = 20_000_000, (2_000, 500_000)  # of the sample that is taken from parts


@dataclass(frozen=True)
class BlendFit:
    """The result of a fit."""

    columns: Columns
    rows: dict[Label, int]
    mixture: Mixture
    weights: dict[str, list[float]]  # of every member that was tried, by name, in each regime
    reference: Label | None
    ordered: bool
    drift: Annotated[Floats | None, "s"]  # added to the raw scores
    calibration: Calibration
    summary: HeldOutSummary | None
    statistics: TrainingStatistics


class BlendModel(AdaptableModel[BlendFit], DiagnosableModel[BlendFit]):
    """A blend, for any outcome."""

    shift: float
    reference: Any
    ordered: bool | str
    random_state: Any
    guarantee: str
    extra: Mapping[str, Any] | None
    bounds: Any = "auto"

    @property
    def weights_(self) -> pd.Series:
        """The weight in an ordinary row of each member that was tried, largest first. They add up to 1."""
        return self.weights_by_regime_[REGIMES[0]].rename("weight")

    @property
    def weights_by_regime_(self) -> pd.DataFrame:
        """Members × kinds of row: ordinary, far from the training rows, and disturbed in an unstable predictor."""
        table = pd.DataFrame(self._fitted.weights).T.rename(columns=dict(enumerate(REGIMES))).rename_axis("member")
        return table.sort_values(REGIMES[0], ascending=False, kind="stable")

    @property
    def unstable_(self) -> list[str]:
        """The numeric predictors that the blend does without in rows where they look disturbed."""
        novelty = self._fitted.mixture.novelty
        return (
            [] if novelty is None else [self.columns_.features.names[j] for j in novelty.positions[novelty.leading :]]
        )

    @property
    def reference_(self) -> Label | None:
        """The reference, if one was named."""
        return self._fitted.reference

    @property
    def ordered_(self) -> bool:
        """Whether later environments were held out from earlier ones."""
        return self._fitted.ordered

    @property
    def caution_(self) -> str | None:
        """A sentence, if there were too few environments to learn the weights from."""
        count = len(self.calibration().conformity.coverage)
        if count >= _FEW_ENVIRONMENTS:
            return None
        return (
            f"Only {counted(count, 'environment')} could be held out, so the blend's weights rest mostly on "
            "held-out rows of environments that it has seen."
        )

    def fit_dataset(self, data: Dataset) -> Self:
        """Fit to rows that are already checked, and return the estimator."""
        self.cross_fit_dataset(data)
        return self

    def fit_partitions(self, parts: Partitions | Stream) -> Self:
        """Fit to rows that stay in their parts, but for a sample from every environment, and return the estimator."""
        inventory: Inventory = parts.sum(inventory_of)
        datasets = parts.map(dataset_of, inventory.columns)
        columns = len(inventory.columns.features.names) + len(inventory.columns.responses.names)
        sample = sample_of(datasets, inventory, int(np.clip(_GATHERED_CELLS // columns, *_GATHERED_ROWS)))
        order = time_order(sample.environments.labels, self.ordered, inventory.declared)
        self._cross_fit(replace(sample, time_order=order), AllRows(datasets, inventory), None)
        return self

    def cross_fit_dataset(self, data: Dataset, plan: FoldPlan | None = None) -> CrossFit:
        """Fit as `fit_dataset` does, on the folds of `plan` if one is given.

        Return means from members and weights that did not see the row's environment.
        """
        return self._cross_fit(data, AllRows(Whole(data), Inventory(data.columns, data.environments.rows)), plan)

    def _cross_fit(self, data: Dataset, everything: AllRows, plan: FoldPlan | None) -> CrossFit:
        check_choice("guarantee", self.guarantee, GUARANTEES)
        settings = self._settings(data.environments.labels)
        data.check_finite(gaps=True)
        check_environments(data.environments.counts)
        check_several_classes(data.columns)
        if self.ordered != "auto" and bool(self.ordered) != (data.time_order is not None):  # rows that a wrapper made
            order = time_order(data.environments.labels, self.ordered, data.environments.declared)
            data = replace(data, time_order=order)
        plan = plan or FoldPlan.of_rows(data, keep=[settings.reference])
        bounds = find_bounds(self.bounds, self.outcome_, data.y.take(), data.exposure)
        with serial_blas:
            training = Training.of(data, everything, plan, settings)
            stack = fit_stack(training, bounds)
        mixture, held_out, outcome = stack.mixture, stack.held_out, self.outcome_
        with serial_blas, ThreadPoolExecutor(min(thread_count(), 2)) as pool:
            calibrating = pool.submit(calibrate_and_summarise, held_out, outcome, bounds, self.guarantee)
            predict = lambda X: mixture.predict(X, bounds)[0]  # noqa: E731
            ignorance = pool.submit(learn_ignorance, held_out, outcome, predict, settings.shift, mixture.novelty)
            statistics = pool.submit(statistics_of, training.given)
        calibration, summary = calibrating.result()
        self._record = BlendFit(
            columns=data.columns,
            rows=everything.inventory.rows,
            mixture=mixture,
            weights=stack.weights,
            reference=settings.reference,
            ordered=plan.ordered,
            drift=stack.drift,
            calibration=replace(calibration, ignorance=ignorance.result()),
            summary=summary,
            statistics=statistics.result(),
        )
        exposure = stack.held_out.exposure
        return CrossFit(stack.positions, stack.held_out.mean / (1 if exposure is None else exposure[:, None]))

    def _settings(self, labels: tuple[Label, ...]) -> BlendSettings:
        reference = None if self.reference is None else labels[named_reference(self.reference, labels)]
        extra = check_extras(self.extra, self.outcome_)
        return BlendSettings(self.outcome_, check_shift(self.shift), reference, check_seed(self.random_state), extra)

    def forecast(self, X: Any, exposure: Any = None) -> Forecast:
        """Return the means for X (n, p) at the `exposure` (n,), with the size of error to expect in each row."""
        matrix = self._design(X)
        mean, spread = (times_exposure(each, exposure, self.outcome_) for each in self._mixed(matrix))
        mean = self.calibration().bounds.clip(mean)
        return self.calibration().forecast(self.outcome_, matrix, mean, spread, to_exposure(exposure, len(mean)))

    def kept_in_training(self) -> list[Label]:
        """Return the label of the reference, if one was named."""
        return [] if self.reference_ is None else [self.reference_]

    def summary(self) -> Summary:
        """Return the fit in words and numbers, with the members' weights."""
        intervals = " ".join(filter(None, (self.promise_, self.caution_)))
        return replace(super().summary(), intervals=intervals, details={"weights": self.weights_.to_dict()})

    def _facts(self) -> dict[str, Fact]:
        used = "; ".join(f"{weight:.0%} {name}" for name, weight in self.weights_.items() if weight)
        facts = {
            "shift": gamma_fact(self.shift, untuned=False),
            "members": Fact(int(np.count_nonzero(self.weights_)), used),
        }
        if self.unstable_:
            facts["unstable"] = Fact(listing(self.unstable_), "left aside in rows where they look disturbed")
        if self.ordered_:
            facts["ordered"] = Fact(True, "later environments were held out from earlier ones")
        return facts | self._bounds_facts()

    def _mixed(self, X: Matrix) -> tuple[Floats, Floats]:
        """The mean (n, k) for an exposure of 1, before any calibration or bound, and the members' disagreement."""
        X.check_finite(self.coef_names_, gaps=True)
        fit = self._fitted
        with np.errstate(over="ignore", invalid="ignore"):
            mean, spread = fit.mixture.predict(X, fit.calibration.bounds)
        if not np.isfinite(spread).all():
            raise InputError(OVERFLOW)
        return moved(self.outcome_, mean, fit.drift), spread

    def record_to_save(self) -> BlendFit:
        """Return the frozen result of the fit, unless a member is another library's."""
        if foreign := [name for name, each in (self.extra or {}).items() if method_of(each) is None]:
            raise InputError(
                f"This blend has another library's estimators as members ({listing(foreign)}), and a model file holds "
                "no code. Use pickle or joblib for it, or fit without extra and save that."
            )
        return self._fitted


def check_shift(shift: Any) -> float:
    """`shift` as a number from 1 up."""
    if (value := check_number("shift", shift)) < 1 or value > _MOST_SHIFT:
        raise InputError(
            f"shift must be from 1 to {_MOST_SHIFT:,}, not {shift!r}. It says how many times stronger, in variance, "
            "than the training shifts a new one may be."
        )
    return value
