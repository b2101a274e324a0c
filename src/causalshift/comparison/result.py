"""What `compare` found."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from causalshift.adaptation.model import AdaptableModel
from causalshift.base.display import Result, Section
from causalshift.base.errors import listing
from causalshift.base.labels import Label
from causalshift.comparison.candidates import BLEND, BOOSTING, CONSTANT
from causalshift.comparison.descriptions import description, tuned_value, tunes_itself
from causalshift.comparison.effects import EFFECT_COLUMNS, Effects
from causalshift.comparison.expectations import coverage_failures, effective_sizes, undercovered
from causalshift.comparison.failures import SamplingErrors, failures_in_test, poor_lead
from causalshift.comparison.subjects import RepeatedSubjects
from causalshift.comparison.verdict import verdict_of
from causalshift.data.protocols import Model, Outcome
from causalshift.diagnosis.result import Diagnosis
from causalshift.outcomes.horizon import Horizon
from causalshift.validation.folds import FEWEST_HELD_OUT
from causalshift.validation.held_out import HeldOut
from causalshift.validation.rule import tail_risks
from causalshift.validation.summary import Validation


@dataclass(frozen=True, repr=False)
class Comparison(Result):
    """What `compare` found. Printing it gives the verdict and the table.

    Attributes
    ----------
    recommended : str or None
        The recommended method; None with too few environments to tell.
    model : a blend, Calibrated or None
        That method, fitted to all rows, with intervals or class sets.
    models : dict
        Every method by name, fitted to all rows or, if `notes` says so, to a sample.
    extra : list of str
        The names of your own estimators.
    pooled : str
        The name of the pooled linear fit, such as least squares, from which changes are measured.
    horizon : Horizon or None
        For a time to event, its `time` is that by which the risks are scored.
    reference : label or None
    held_out : bool
        False where `errors` and `paths` are those of the training environments.
    ordered : bool
        Whether later environments were held out from earlier ones.
    shift : float
        How many times stronger than in training the blend allows a shift to be.
    errors : DataFrame
        The mean loss, environments × methods.
    stronger_errors : DataFrame or None
        The same, had the shifts been stronger. With `shift` above 1 or an unstable predictor, they decide the choice.
    plain_errors : DataFrame or None
        Environments × the recommended method and the constant: the root mean squared error in y's units (in standard
        deviations for several responses) or, for classes, the share of rows whose likeliest class is wrong.
    predictions : HeldOut or None
        The held-out rows' `y`, `environments`, and the recommended method's `mean` for them.
    prediction_table : DataFrame or None
        The same as a plain table, in the order of X and with its index if it has one: the position `row`,
        `environment`, `observed`, and `predicted` or each class's `probability_<class>`, and any `weight`.
    probe : Effects or None
        The sampled rows from which `effects` is worked out.
    paths : dict of DataFrames
        By method, the mean loss, environments × γ or λ.
    coefficients : dict of DataFrames
        By method, the effect of one standard deviation, γ or λ × columns.
    diagnosed : str
        Anchor regression if it is recommended, and otherwise DRIG.
    diagnosis : Diagnosis or None
        Of the training environments, for that method.
    test_errors, test_intervals : DataFrame or None
        With `test=`, its environments × methods, and `evaluate` of `model` on its rows.
    test_predictions, test_prediction_table : HeldOut, DataFrame or None
        As `predictions` and `prediction_table`, from `model` for the test rows.
    test_sampling : SamplingErrors or None
        The standard errors of the recommended method's mean test `loss`, and of its `lead` over the constant.
    test_rows : dict
        The number of rows of each test environment.
    leaks : list of str
        Columns that together give y exactly.
    repeated_subjects : RepeatedSubjects or None
        If the same subjects seem to recur across environments, the `columns` that show it and the `share` of such rows.
    notes : list of str
    """

    recommended: str | None
    model: AdaptableModel | None
    models: dict[str, Model]
    extra: list[str]
    pooled: str
    horizon: Horizon | None
    reference: Label | None
    held_out: bool
    ordered: bool
    shift: float
    errors: pd.DataFrame
    stronger_errors: pd.DataFrame | None
    plain_errors: pd.DataFrame | None
    predictions: HeldOut | None
    prediction_table: pd.DataFrame | None
    probe: Effects | None
    paths: dict[str, pd.DataFrame]
    coefficients: dict[str, pd.DataFrame]
    diagnosed: str
    diagnosis: Diagnosis | None
    test_errors: pd.DataFrame | None
    test_intervals: pd.DataFrame | None
    test_predictions: HeldOut | None
    test_prediction_table: pd.DataFrame | None
    test_sampling: SamplingErrors | None
    test_rows: dict[Label, int]
    leaks: list[str]
    repeated_subjects: RepeatedSubjects | None
    notes: list[str]

    @property
    def outcome(self) -> Outcome:
        """The kind of response."""
        return self.models[self.pooled].outcome_

    @property
    def linear_only(self) -> bool:
        """Whether the blend and the trees were left out."""
        return BLEND not in self.models

    @property
    def loss_name(self) -> str:
        """The measure in `errors`, in words."""
        return (self.horizon or self.outcome).loss_name

    @property
    def table(self) -> pd.DataFrame:
        """One row for each method. `change` is the mean paired change from the pooled fit, as a share of its error."""
        errors, pooled = self.errors, self.errors[self.pooled]
        change = (errors.sub(pooled, axis=0) / (pooled.mean() or 1)).round(9)  # equal fits differ by rounding
        table = pd.DataFrame(
            {
                "setting": [self._setting(name) for name in errors],
                "mean": errors.mean(),
                "worst": errors.max(),
                "change": change.mean(),
                "standard error": change.sem(),
            }
        )
        if self.held_out and len(errors) >= FEWEST_HELD_OUT:
            table.insert(2, "tail", tail_risks(errors.to_numpy(), list(errors).index(self.pooled))[0])
        if self.outcome.quadratic:
            table["root mean"] = errors.mean() ** 0.5
        if self.stronger_errors is not None:
            table["stronger"] = self.stronger_errors.mean()
        if self.test_errors is not None:
            table["test mean"], table["test worst"] = self.test_errors.mean(), self.test_errors.max()
        return table.rename_axis("method")

    @cached_property
    def validation(self) -> Validation | None:
        """The recommended method's metrics in each held-out environment, and their random-effects summary."""
        return self._validation(self.predictions)

    @cached_property
    def test_validation(self) -> Validation | None:
        """As `validation`, for `model` in the test environments."""
        return self._validation(self.test_predictions)

    @property
    def final_settings(self) -> dict[str, str]:
        """By method, its γ, λ or radius when it is fitted to all rows, such as "γ = 5"."""
        plain = (CONSTANT, self.pooled, BOOSTING)
        tuned = {name: tuned_value(model) for name, model in self.models.items() if name not in plain}
        return {name: f"{each[0]} = {each[1]:.3g}" for name, each in tuned.items() if each is not None}

    @property
    def descriptions(self) -> dict[str, str]:
        """One plain sentence for each method."""
        return {
            name: f"Your own {type(model).__name__}." if name in self.extra else description(name, model)
            for name, model in self.models.items()
        }

    @property
    def expected_error(self) -> pd.DataFrame | None:
        """For the recommended method and the constant, the "typical" (median) and "bad" (worst) of `plain_errors`."""
        if self.plain_errors is None:
            return None
        return pd.DataFrame({"typical": self.plain_errors.median(), "bad": self.plain_errors.max()})

    @property
    def coverage_failures(self) -> pd.Series:
        """The 90% coverage in the held-out environments where it is below 85% and chance does not explain that."""
        if self.model is None or self.predictions is None or self.horizon:
            return pd.Series(name="coverage", dtype=float)
        return coverage_failures(self.model, self.predictions)

    @property
    def test_coverage(self) -> pd.Series:
        """The 90% coverage of `model` in each test environment. It is empty without test data."""
        if self.test_intervals is None:
            return pd.Series(name="coverage", dtype=float)
        return self.test_intervals["coverage"]

    @property
    def test_coverage_failures(self) -> pd.Series:
        """As `coverage_failures`, for the test environments."""
        return undercovered(self.test_coverage, effective_sizes(self.test_predictions)[self.test_coverage.index])

    @property
    def failures(self) -> list[str]:
        """The sentences that open the verdict: what failed on the test data, and a poor lead over the constant."""
        return failures_in_test(self) + poor_lead(self)

    @property
    def effects(self) -> pd.DataFrame:
        """The predictors that the recommended model relies on, and whether each one is stable across environments.

        It is worked out on first use. Of more than 40 predictors, those most correlated with the prediction are
        listed, and any that are unstable. It is empty for the constant.

        Returns
        -------
        DataFrame
            One row for each predictor. `importance` is its share of how far the predictions move when predictors are
            set, one at a time, to their median or commonest value. The columns from `verdict` to `p-value` are those
            of `StableSelector.table_`. `median slope` is that of `effect_slopes`. `finding` tells of the training
            environments alone: "holds" if the predictor is stable or was never shifted, "vanishes in some" or
            "reverses in some" if it is unstable, and otherwise "cannot tell".
        """
        return pd.DataFrame(columns=EFFECT_COLUMNS) if self.probe is None else self.probe.table

    @property
    def effect_slopes(self) -> pd.DataFrame:
        """Predictors × environments: 1 where the effect is as overall, 0 where it vanishes, NaN if unknown."""
        return pd.DataFrame() if self.probe is None else self.probe.slopes

    @property
    def verdict(self) -> str:
        """Any `failures`, and then the recommendation, in a few short paragraphs."""
        return verdict_of(self)

    @property
    def scope(self) -> str:
        """What was fitted, in words."""
        model = self.model or self.models[self.pooled]
        rows, names = model.environments_, model.columns_.features.names
        reference = "" if self.reference is None else f", with {self.reference!r} as the reference"
        return (
            f"Trained on {sum(rows.values()):,} rows in {len(rows):,} environments{reference}. "
            f"The predictors are {listing(names, 20)}."
        )

    def sections(self) -> list[Section]:
        """The table, with its title and caption."""
        table = self.table
        caption = [f'"change" is the mean difference from {self.pooled}, as a share of its error: -0.1 is 10% better.']
        if "tail" in table:
            caption.append('"tail" is a steadier stand-in for "worst".')
        if "stronger" in table:
            caption.append('"stronger" is the mean that stronger shifts would give, and decides the choice.')
        if self.held_out:
            caption.append(self._rules())
            final = [f"{name} has {each}" for name, each in self.final_settings.items() if self._is_nested(name)]
            if final:
                caption.append(f"Fitted to all rows, {', '.join(final)}.")
        if self.test_errors is not None:
            caption.append("The test data played no part in the choice.")
        measure = self.loss_name[0].upper() + self.loss_name[1:]
        title = f"{measure} over {'held-out' if self.held_out else 'training'} environments"
        return [Section(title, table, " ".join([*caption, self.scope]))]

    def printed_sections(self) -> list[Section]:
        """The columns of the table that a reader chooses by."""
        table, title = self.table, self.sections()[0].title
        changes = [f"{change:+z.1%} ± {error:.1%}" for change, error in table[["change", "standard error"]].to_numpy()]
        table["change"] = [change.removesuffix(" ± nan%") for change in changes]
        caption = [f'Lower is better. "change" is from {self.pooled}, with its standard error.']
        if "stronger" in table:
            caption.append('"stronger" is the mean that stronger shifts would give, and decides the choice.')
        if not self.linear_only:
            caption.append("The blend was partly tuned on these environments, which flatters it a little.")
        hidden = ["tail", "standard error", "root mean", *(["setting"] if self.held_out else [])]
        return [Section(title, table.drop(columns=hidden, errors="ignore"), " ".join([*caption, self.scope]))]

    def _validation(self, rows: HeldOut | None) -> Validation | None:
        responses = self.models[self.pooled].columns_.responses
        return None if rows is None else Validation.of(rows, self.outcome, responses)

    def _rules(self) -> str:
        if self.linear_only:
            return (
                f"Of the methods that clearly beat {self.pooled}, the one with the lowest tail is recommended. "
                "None was fitted or tuned on the environment it is scored on."
            )
        flattered = "the blend and boosting" if BOOSTING in self.models else "the blend"
        return (
            "No method was fitted on the environment it is scored on, nor did the blend's weights or the linear "
            "methods' tuning see it. The trees' rounds, and the ridges of the blend's members, were chosen on all "
            f"folds together, which flatters {flattered} a little."
        )

    def _is_nested(self, name: str) -> bool:
        return self.held_out and tunes_itself(self.models[name])

    def _setting(self, name: str) -> str:
        """The setting that the errors in the table come from."""
        if name == BLEND and self.shift > 1:
            return f"shift = {self.shift:g}"
        tuned = tuned_value(self.models[name]) if name in self.final_settings else None
        if tuned is not None and self._is_nested(name):
            return f"{tuned[0]} chosen in each fold"
        return self.final_settings.get(name, "")
