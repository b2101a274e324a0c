"""Linear instrumental-variable regression."""

import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from causalshift.base.arrays import Floats
from causalshift.base.errors import InputError, listing
from causalshift.base.settings import check_choice
from causalshift.data.dataset import Dataset, covariate_rows
from causalshift.data.inputs import is_lazy
from causalshift.data.partitions import Partitions
from causalshift.data.protocols import Fact, Outcome, Summary
from causalshift.models.iv.classical_sets import ConfidenceSet, anderson_rubin_set, likelihood_ratio_set
from causalshift.models.iv.fitting import IVFit, fit_iv
from causalshift.models.iv.k_class import METHODS, Overidentification, first_stage_f
from causalshift.models.iv.reduced_form import treatment_terms
from causalshift.models.iv.robust_sets import RobustTests
from causalshift.models.iv.wording import WEAK, describe_clusters, describe_set
from causalshift.models.linear.grouping import compact_moments
from causalshift.models.linear.moments import Moments
from causalshift.outcomes.distributions.base import check_level
from causalshift.outcomes.regressor import Regressor
from causalshift.outcomes.yes_no import NUMBER_OR_YES_NO, coding_facts, with_yes_last, yes_last

_TITLES = {"tsls": "two-stage least squares", "liml": "LIML", "fuller": "Fuller's estimator"}


class IVRegression(Regressor[IVFit]):
    """The linear effects of treatments on y, from instruments that move them and reach y in no other way.

    With the covariates partialled out, and M taking out the instruments, the effects are [Xᵀ(I − κM)X]⁻¹Xᵀ(I − κM)y.
    Report `confidence_set`, which stays valid when the instruments are weak. The standard errors do not.

    Parameters
    ----------
    method : "tsls", "liml" or "fuller"
        Two-stage least squares has κ = 1. The other two are less biased where instruments are many or weak.
    covariance : "robust" or "classical"
        "robust" allows for unequal variances, and for clusters if `fit` is given any. "classical" needs only moments.

    Attributes
    ----------
    coef_, standard_errors_ : ndarrays of shape (p,)
        `coef_names_` names the treatments. A categorical one's first level has the effect 0, and the error NaN.
    covariate_coef_ : ndarray of shape (r,)
    intercept_, kappa_ : float
    first_stage_f_, robust_first_stage_f_ : ndarrays of shape (p,)
        The F statistic of the instruments for each treatment: classical, and as `covariance` asks.
    cragg_donald_ : float
        The classical F statistic for the combination of treatments that the instruments move least.
    overidentification_ : (statistic, freedom, p_value) or None

    Examples
    --------
    >>> model = IVRegression().fit(schooling, wage, instruments=near_college, covariates=background)
    >>> print(model.summary())
    >>> model.confidence_set(0.95)
    """

    __metadata_request__fit = {"environment": False, "instruments": True, "covariates": True, "cluster": True}  # noqa: RUF012

    def __init__(self, method: str = "tsls", covariance: str = "robust") -> None:
        self.method = method
        self.covariance = covariance

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        instruments: Any = None,
        covariates: Any = None,
        cluster: Any = None,
        sample_weight: Any = None,
        environment: Any = None,
    ) -> Self:
        """Estimate the effects. A warning says so if the instruments are weak.

        Parameters
        ----------
        X : array, frame or Dask collection of shape (n, p)
            The treatments alone.
        y : array of shape (n,)
            Numbers, or two labels such as yes and no. The summary says which counts as 1, in y and in a treatment.
        instruments : array or frame of shape (n,) or (n, q)
            Numeric or categorical, and at least as many as the treatments.
        covariates : array or frame of shape (n,) or (n, r), optional
            Numeric or categorical variables to adjust for. There is always an intercept.
        cluster : labels of shape (n,), optional
            Rows with one label may have correlated errors.
        sample_weight : array of shape (n,), optional
            As in weighted least squares: a weight of 2 does not count as two rows.
        environment : labels of shape (n,), optional
            It is recorded, and has no effect on the fit. To adjust for it, make it a covariate too.

        Returns
        -------
        self
        """
        if cluster is not None and is_lazy(X):
            raise InputError("Clustered errors need the rows in memory. Call .compute() on the Dask collections.")
        roles = {"instruments": instruments, "covariates": covariates, "cluster": cluster}
        return self._fit_inputs(X, y, **roles, environment=environment, sample_weight=sample_weight)

    def fit_dataset(self, data: Dataset) -> Self:
        """Fit to rows that are already checked and that have instruments, and return the estimator."""
        if data.clusters is not None and self.takes_moments():
            raise InputError('Clusters need covariance="robust", the default. Remove one of the two.')
        data = with_yes_last(data)
        return self._fit(compact_moments(data), data)

    def fit_partitions(self, parts: Partitions) -> Self:
        """Fit to Dask partitions that stay on their workers, and return the estimator."""
        return self._fit(compact_moments(parts), parts)

    def fit_moments(self, moments: Moments) -> Self:
        """Fit to `Moments` that were computed with `instruments=`, and return the estimator."""
        if not self.takes_moments():
            raise InputError('Robust errors need the rows. To fit from moments, set covariance="classical".')
        return self._fit(moments, None)

    def takes_moments(self) -> bool:
        """Return whether moments are enough for these settings."""
        check_choice("covariance", self.covariance, ("robust", "classical"))
        return self.covariance == "classical"

    def _fit(self, moments: Moments, data: Dataset | Partitions | None) -> Self:
        check_choice("method", self.method, METHODS)
        if (columns := yes_last(moments.columns)) != moments.columns:
            order = columns.positions_in(moments.columns)
            scatter = moments.scatter[:, order][:, :, order]
            moments = replace(moments, columns=columns, means=moments.means[:, order], scatter=scatter)
        self._record = fit_iv(moments, self.method, data, robust=not self.takes_moments())
        if (weakest := min(self.cragg_donald_, np.nanmin(self.robust_first_stage_f_))) < WEAK:
            warnings.warn(
                f"The instruments are weak (first-stage F = {weakest:.3g}), so the estimate and its standard error "
                "may mislead. Report the Anderson-Rubin confidence set.",
                stacklevel=2,
            )
        return self

    def confidence_set(
        self, level: float = 0.95, test: str = "ar", treatment: str | int | None = None
    ) -> ConfidenceSet:
        """Find the values of one effect that a test does not reject.

        Parameters
        ----------
        level : float
        test : "ar", "clr" or "wald"
            Anderson-Rubin and the conditional likelihood ratio stay valid with weak instruments. The second is
            narrower where instruments outnumber treatments; with robust errors it takes a single treatment. Wald is
            the estimate plus or minus so many standard errors.
        treatment : str or int, optional
            Where there are several: its name or position in `coef_names_`.

        Returns
        -------
        list of (low, high)
            Usually one interval. Ends are infinite where the instruments are too weak to bound the effect, and the
            list is empty where they contradict each other.
        """
        check_choice("test", test, ("ar", "clr", "wald"))
        fit, level, place = self._fitted, check_level(level), self._place_of(treatment)
        estimate, error = float(fit.coef[place]), float(fit.standard_errors[place])
        if test == "wald":
            margin = error * float(stdtrit(fit.freedom[place], (1 + level) / 2))
            return [(estimate - margin, estimate + margin)]
        if fit.scores is None:
            return (anderson_rubin_set if test == "ar" else likelihood_ratio_set)(fit.form, place, level)
        robust = RobustTests(fit.form, fit.scores, fit.coef, place, error)
        if test == "ar" or fit.form.instruments == fit.form.treatments:  # the two tests are then one
            return robust.anderson_rubin_set(level)
        if fit.form.treatments > 1:
            raise InputError(
                'With several treatments, test="clr" needs covariance="classical". Use test="ar", which is robust.'
            )
        return robust.likelihood_ratio_set(level)

    def predict(self, X: Any, covariates: Any = None) -> Floats:
        """Predict the mean of y if the treatments were set to each row of X.

        Parameters
        ----------
        X : array or frame of shape (n, p)
        covariates : array or frame of shape (n,) or (n, r), optional
            Those of each row. By default, the mean is over their distribution in training.

        Returns
        -------
        ndarray of shape (n,)
        """
        fit, design = self._fitted, self._design(X)
        design.check_finite(self.coef_names_)
        mean = design.times(self.coef_[:, None]) + fit.intercept
        if covariates is None:
            return self._like_y(mean + fit.covariate_mean @ fit.covariate_coef)
        given = covariate_rows(fit.columns, X, covariates, design.length)
        return self._like_y(mean + given.times(fit.covariate_coef[:, None]))

    @property
    def outcome_(self) -> Outcome:
        """The kind of response: numbers, or two labels that count as 0 and 1."""
        return NUMBER_OR_YES_NO

    @property
    def coef_(self) -> Floats:
        """The effect (p,) of each treatment."""
        return self._by_term(self._fitted.coef, baseline=0)

    @property
    def standard_errors_(self) -> Floats:
        """Those of the effects (p,), which if robust are corrected for leverage (HC2, or CR2 for clusters)."""
        return self._by_term(self._fitted.standard_errors)

    @property
    def covariate_coef_(self) -> Floats:
        """The coefficients (r,) of the covariates, which need not be effects."""
        return self._fitted.covariate_coef

    @property
    def intercept_(self) -> float:
        """The mean of y where all treatments and covariates are 0, or at their first level."""
        return self._fitted.intercept

    @property
    def kappa_(self) -> float:
        """The κ that the method chose."""
        return self._fitted.kappa

    @property
    def first_stage_f_(self) -> Floats:
        """The classical F statistic (p,) of the instruments for each treatment."""
        return self._by_term(first_stage_f(self._fitted.form))

    @property
    def robust_first_stage_f_(self) -> Floats:
        """The same (p,) under the fit's own `covariance` and clusters: Montiel Olea and Pflueger's effective F."""
        scores = self._fitted.scores
        return self.first_stage_f_ if scores is None else self._by_term(scores.first_stage_f)

    @property
    def cragg_donald_(self) -> float:
        """The classical F statistic for the combination of treatments that the instruments move least."""
        form = self._fitted.form
        return float(form.roots(slice(-1))[0] * form.freedom / form.instruments)

    @property
    def overidentification_(self) -> Overidentification | None:
        """Basmann's test or, with robust errors, Hansen's J. None unless instruments outnumber treatments."""
        return self._fitted.overidentification

    def summary(self) -> Summary:
        """Return each effect's 95% Anderson-Rubin set in words, and then the estimates and the checks."""
        fit, terms = self._fitted, treatment_terms(self.columns_)
        names = [self.coef_names_[term] for term in terms]
        sets = {name: self.confidence_set(treatment=int(term)) for name, term in zip(names, terms, strict=True)}
        columns = {
            "estimate": self.coef_,
            "standard error": self.standard_errors_,
            "first-stage F": self.robust_first_stage_f_,
        }
        table = pd.DataFrame(columns, pd.Index(self.coef_names_, name="treatment")).iloc[terms]
        details = {
            "confidence_sets": {name: list(map(list, found)) for name, found in sets.items()},
            "coef": table["estimate"].to_dict(),
            "standard_errors": table["standard error"].to_dict(),
            "first_stage_f": table["first-stage F"].to_dict(),
            "covariate_coef": dict(zip(fit.columns.covariates.term_names, fit.covariate_coef.tolist(), strict=True)),
            "intercept": fit.intercept,
        }
        clusters = None if fit.scores is None else fit.scores.clusters
        strength = min(self.cragg_donald_, table["first-stage F"].min())
        sentences = [describe_set(name, sets[name], table["estimate"][name], strength, clusters) for name in names]
        return Summary(
            method=type(self).__name__,
            intervals="All this assumes that the instruments reach y only through the treatments.",
            facts=self._facts(),
            coefficients=table,
            details=details,
            headline=" ".join(sentences) + describe_clusters(clusters),
        )

    def _facts(self) -> dict[str, Fact]:
        check_choice("method", self.method, METHODS)
        fit = self._fitted
        facts = coding_facts(fit.columns) | {"kappa": Fact(fit.kappa, _TITLES[self.method])}
        if fit.scores is None:
            facts["covariance"] = Fact("classical", "all errors are taken to have one variance")
        elif fit.scores.clusters is None:
            facts["covariance"] = Fact("robust", "errors may have unequal variances")
        else:
            facts["covariance"] = Fact("clustered", f"errors may be correlated within {fit.scores.clusters:,} clusters")
        if fit.form.treatments > 1:
            facts["cragg_donald"] = Fact(self.cragg_donald_, "the F for the treatments' weakest combination")
        if (test := self.overidentification_) is not None:
            facts["overidentification_p"] = Fact(test.p_value, "if small, the instruments disagree about the effects")
        return facts

    def _by_term(self, values: Floats, baseline: float = np.nan) -> Floats:
        result = np.full(self.columns_.features.width, float(baseline))
        result[treatment_terms(self.columns_)] = values
        return result

    def _place_of(self, treatment: str | int | None) -> int:
        """A treatment's position among the effects."""
        terms = treatment_terms(self.columns_).tolist()
        names = [self.coef_names_[term] for term in terms]
        if treatment is None and len(terms) == 1:
            return 0
        for known in (names, terms):
            if treatment in known:
                return known.index(treatment)
        raise InputError(f"Say which effect with treatment=, one of {listing(names)}.")
