"""The regression of one response on the treatments, their control variables and the covariates."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit

from causalshift.base.arrays import Floats
from causalshift.models.iv.control.bases import TermBlock, additive
from causalshift.models.iv.control.breaks import best_break
from causalshift.models.iv.control.smoothing import Smoothing, regress
from causalshift.models.iv.control.terms import Product, TreatmentTerms
from causalshift.models.iv.control.uneven import Uneven
from causalshift.numerics.ridge import Posterior

_ROUNDS, _BINARY_ROUNDS = 3, 5
_MOST_BREAKS = 4  # in one curve
_WORTH_A_BREAK = 5.0  # in log marginal likelihood, which pays for the search for its place
_STIFFER = 0.01  # the waves hide a kink, so it is sought with their variances this much smaller


@dataclass(frozen=True)
class Design:
    """The standardised treatments and their controls (n, p), and the terms that are made of them."""

    treatments: Floats
    controls: Floats
    uneven: tuple[Uneven | None, ...]
    of_covariates: TermBlock  # with the intercept
    terms: tuple[TreatmentTerms, ...]

    @cached_property
    def products(self) -> list[list[Product]]:
        """The terms that hold each treatment."""
        columns = zip(self.terms, self.treatments.T, self.controls.T, strict=True)
        return [terms.products(x, v) for terms, x, v in columns]

    @cached_property
    def places(self) -> list[slice]:
        """The columns of each treatment in `block`, and last those that hold none."""
        ends = np.cumsum([0, *(sum(product.width for product in own) for own in self.products)]).tolist()
        return [slice(start, stop) for start, stop in zip(ends, [*ends[1:], None], strict=True)]

    def block(self) -> TermBlock:
        """All columns."""
        own = [product.block() for products in self.products for product in products]
        return TermBlock.join([*own, self.others])

    @cached_property
    def others(self) -> TermBlock:
        """The terms that hold no treatment."""
        blocks = [self.of_covariates]
        for terms, uneven, v in zip(self.terms, self.uneven, self.controls.T, strict=True):
            line, parabola = TermBlock.free(v[:, None]), TermBlock.shrunk(v[:, None] ** 2)
            curve = TermBlock.join([line, parabola, terms.control_waves.at(v)])
            blocks.append(curve if uneven is None else uneven.centred(curve))
        changes = [uneven.changes(v) for uneven, v in zip(self.uneven, self.controls.T, strict=True) if uneven]
        return TermBlock.join(blocks + changes)

    def confounding(self, coef: Floats) -> Floats:
        """The part (n,) of the fit with these coefficients that is no curve of a treatment or a covariate."""
        curves = [terms.curve(x) for terms, x in zip(self.terms, self.treatments.T, strict=True)]
        plain = zip([*curves, self.of_covariates], self.places, strict=True)
        explained = sum(each.columns @ coef[own][: each.columns.shape[1]] for each, own in plain)
        return self.block().columns @ coef - explained


@dataclass(frozen=True)
class SecondStage:
    """A weighted regression, with the sizes of its prior's profiles."""

    design: Design
    block: TermBlock
    target: Floats  # for a binary response, the working response on the scale of the log odds
    precision: Floats
    smoothing: Smoothing
    sizes: Floats

    @classmethod
    def fit(cls, design: Design, target: Floats, precision: Floats) -> "SecondStage":
        """Fit the sizes."""
        block = design.block()
        smoothing = Smoothing.of(block, target, precision)
        return cls(design, block, target, precision, smoothing, smoothing.best_sizes())

    @cached_property
    def posterior(self) -> Posterior:
        """The distribution of the coefficients."""
        return self.smoothing.posterior(self.sizes)

    def with_breaks(self, j: int) -> "SecondStage":
        """The fit with whatever jumps and kinks in the curve of treatment j are worth their price."""
        best = self
        while len((terms := best.design.terms[j]).breaks) < _MOST_BREAKS:
            design, trials = best.design, []
            own = best.block.profiles[:, design.places[j]].sum(axis=1) > 0
            is_wave = own & (np.count_nonzero(best.block.profiles, axis=1) > 1)
            stiff = best.smoothing.posterior(np.where(is_wave, _STIFFER, 1) * best.sizes)
            for jump, posterior in ((True, best.posterior), (False, stiff)):
                found = best_break(
                    design.treatments[:, j],
                    jump=jump,
                    factor=1 + terms.gain * design.controls[:, j],
                    design=best.block.columns,
                    residual=self.target - best.block.columns @ posterior.mean,
                    precision=self.precision,
                    covariance=posterior.covariance,
                )
                if found is not None:
                    wider = list(design.terms)
                    wider[j] = replace(terms, breaks=(*terms.breaks, found))
                    trials.append(SecondStage.fit(replace(design, terms=tuple(wider)), self.target, self.precision))
            better = [each for each in trials if each.posterior.evidence > best.posterior.evidence + _WORTH_A_BREAK]
            if not better:
                break
            best = max(better, key=lambda each: each.posterior.evidence)
        return best


def fit_second_stage(
    *,
    treatments: Floats,
    controls: Floats,
    uneven: tuple[Uneven | None, ...],
    covariates: Floats,
    response: Floats,
    weights: Floats,
    binary: bool,
) -> SecondStage:
    """Fit in rounds, each of which renews the rows' precisions, the breaks and the gains. A binary response is 0/1."""
    terms = tuple(map(TreatmentTerms.over, treatments.T, controls.T))
    design = Design(treatments, controls, uneven, additive(covariates, 32), terms)
    if binary:
        share = np.average(response, weights=weights)
        fitted = np.full(len(response), np.log(share / (1 - share)))
    else:
        block = design.block()
        fitted = block.columns @ regress(block, response, weights, prune=False).mean
    for_spread = additive(np.hstack([treatments, controls, covariates]), 16)
    for _ in range(_BINARY_ROUNDS if binary else _ROUNDS):
        if binary:
            chance = expit(fitted).clip(1e-4, 1 - 1e-4)
            variance = chance * (1 - chance)
            stage = SecondStage.fit(design, fitted + (response - chance) / variance, weights * variance)
        else:
            stage = SecondStage.fit(design, response, _precision(response - fitted, for_spread, weights))
        for j in range(treatments.shape[1]):
            stage = stage.with_breaks(j)
        coef = stage.posterior.mean
        fitted = stage.block.columns @ coef
        stepped = [each.stepped(coef[own]) for each, own in zip(stage.design.terms, stage.design.places, strict=False)]
        design = replace(design, terms=tuple(stepped))
    return stage


def _precision(residual: Floats, for_spread: TermBlock, weights: Floats) -> Floats:
    """Each row's weight over the variance of its noise, from a regression of the absolute residuals."""
    distance = np.abs(residual) + 1e-3  # or a response without noise would make the sums singular
    spread = for_spread.columns @ regress(for_spread, distance / distance.mean(), weights).mean
    precision = weights / np.maximum(spread, 0.3) ** 2
    return precision / np.mean(precision * distance**2)
