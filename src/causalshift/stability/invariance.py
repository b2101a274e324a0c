"""Tests of whether adding one predictor to a set makes the regression differ between environments."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, fdtrc, stdtr

from causalshift.base.arrays import Floats
from causalshift.stability.regression import Subset, SubsetRegression
from causalshift.stability.sample import Sample

_TINY = 1e-12
K=dict(agg="max",s=30,level=.05,theta=.5,omni=1,rel=.01,mat=1,omf=1)

def departures(sample: Sample, residuals: Floats, fitted: Floats) -> Floats:
    """How each environment's `residuals` (n, c) differ from the others': in mean, slope on `fitted`, and spread.

    The result (3, m, c) is scaled so that chance gives each figure a variance of one over the environment's size.
    """
    pooled = sample.sizes / sample.sizes.sum()
    means = sample.means(residuals)
    centred = residuals - means[sample.codes]
    variance = sample.weights @ centred**2 + _TINY
    products = centred * sample.within(fitted)
    slopes = sample.means(products) / np.sqrt(sample.means(products**2) + _TINY**2)
    spreads = sample.means(np.abs(centred))
    typical = pooled @ spreads
    spreads = (spreads - typical) / np.sqrt(variance - typical**2 + _TINY)
    return np.stack([(means - pooled @ means) / np.sqrt(variance), slopes, spreads * sample.outcome.quadratic])


def excess(sample: Sample, found: Floats) -> Floats:
    sizes = sample.sizes
    return np.maximum(sizes @ found**2 - (len(sizes) - 1) - K.get('z',0)*np.sqrt(2*(len(sizes)-1)), 0) / (sizes.sum() - sizes @ sizes / sizes.sum())


@dataclass(frozen=True)
class Trial:
    p: float
    theta: float
    pd: float
    po: float
    prel: float
    mat: float
    gain: float


def try_predictor(regression, others, j):
    t = _try(regression, others, j)
    if t.p > K["level"] and K.get("alone",1) and (t.prel > K["rel"] or t.gain < K.get("gain",.02)) and others:
        u = _try(regression, frozenset(), j) if K.get("alone",1)==1 else _try(regression, others, j, True)
        if u.mat > K.get("amat",3) and u.p*K.get("ap",5) < K["level"] and u.gain>K.get("ag",.05): return u
    return t


def _try(regression: SubsetRegression, others: Subset, j: int, proxy=False) -> Trial:
    sample = regression.sample
    sizes, m, k = sample.sizes[:, None], len(sample.sizes), sample.y.shape[1]
    before, after = regression.mean(others), regression.mean(others | {j})
    v = regression.variance(before)
    scale = np.sqrt(v + .01 * (sample.weights @ v) + _TINY)
    r, d = (sample.y - before) / scale, (after - before) / scale
    if proxy:
        first=_try(regression, frozenset(), j); gain=first.gain
        d = regression.mean(frozenset({j})); T=sample.terms[:,np.isin(sample.owners,list(others))]; Tw=sample.within(T)
        d = (d - T@np.linalg.solve(Tw.T@Tw+1e-2*np.eye(T.shape[1]),Tw.T@d))/scale; d=d-d.mean(0)
    left = r - d
    rc, dc = sample.within(r), sample.within(d)
    lc = rc - dc
    R, L = sample.weights @ rc**2 + _TINY, sample.weights @ lc**2 + _TINY
    q = np.count_nonzero(sample.owners == j)
    prel = chdtrc(q * k, max(sizes.sum() * (R / L - 1).sum(), 0))
    if proxy: prel=first.prel
    parts = excess(sample, departures(sample, r, before / scale)).mean(axis=1)
    tau = {"max": parts.max(), "mean": parts.mean(), "sum": parts.sum()}[K["agg"]]
    het = tau * R / L
    noise = 1 / sizes + het
    share = np.mean(het / noise)
    df = (m - 1) / max(share**2, 1e-6) * K.get("dfm",1)
    vd = sample.means(dc**2)
    a = np.stack([sample.means(d), vd])
    b = np.stack([sample.means(left), sample.means(dc * lc)])
    w = 1 / (noise * np.stack([np.broadcast_to(L, vd.shape), np.maximum(sample.means((dc * lc) ** 2), np.maximum(vd, .1*vd.mean(0)) * L) + _TINY**2]))
    a = a - (w * a).sum(1, keepdims=True) / w.sum(1, keepdims=True)
    b = b - (w * b).sum(1, keepdims=True) / w.sum(1, keepdims=True)
    info = (w * a * a).sum() + _TINY
    slope = (w * a * b).sum() / info
    pd = stdtr(df, slope * np.sqrt(info))
    dep = departures(sample, left, d)
    G = (dep**2 / noise).sum()
    dfo = (m - 1) * k * (2 + sample.outcome.quadratic)
    po = fdtrc(dfo, df, G / dfo / K["omf"])
    mat = (excess(sample, dep).mean(1).sum() * L.mean()) / (parts.sum() * R.mean() + _TINY)
    p = min(pd if 1 + slope < K["theta"] else 1, po * 5 if K["omni"] else 1)
    if prel > K["rel"] or mat < K["mat"]: p = 1
    return Trial(p, 1 + slope, pd, po, prel, mat, float((R/L-1).mean()) if not proxy else gain)
