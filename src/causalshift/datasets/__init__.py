"""Simulators that know their own truth, and two real studies."""

from causalshift.datasets.instrumental import InstrumentalSystem, make_instrumental_system
from causalshift.datasets.light_tunnel import fetch_light_tunnel
from causalshift.datasets.linear import Intervention, LinearSystem, make_linear_system
from causalshift.datasets.location_scale import LocationScaleSystem, make_location_scale_system
from causalshift.datasets.preadditive import PreadditiveSystem, make_preadditive_system
from causalshift.datasets.rpe1 import fetch_rpe1
from causalshift.datasets.sample import Sample, Study

__all__ = [
    "InstrumentalSystem",
    "Intervention",
    "LinearSystem",
    "LocationScaleSystem",
    "PreadditiveSystem",
    "Sample",
    "Study",
    "fetch_light_tunnel",
    "fetch_rpe1",
    "make_instrumental_system",
    "make_linear_system",
    "make_location_scale_system",
    "make_preadditive_system",
]
