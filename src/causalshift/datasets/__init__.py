"""Simulators that know their own truth, and the single-cell data."""

from causalshift.datasets.linear import Intervention, LinearSystem, make_linear_system
from causalshift.datasets.rpe1 import Study, fetch_rpe1
from causalshift.datasets.sample import Sample

__all__ = ["Intervention", "LinearSystem", "Sample", "Study", "fetch_rpe1", "make_linear_system"]
