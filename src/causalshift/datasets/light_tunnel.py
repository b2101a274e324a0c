"""The light tunnel: one light sensor is predicted while the exposure times of five others are cut.

Data: Gamella, Peters and Bühlmann 2025, Causal Chambers, CC BY 4.0, as split by Gu, Fang, Bühlmann and Fan 2025.
"""

from pathlib import Path

import pandas as pd

from causalshift.datasets.download import published_files
from causalshift.datasets.sample import Sample, Study

SOURCE = (
    "https://raw.githubusercontent.com/wmyw96/FAIR/f3a7ec1849022d172f9a5ce2ade52af7075ceaec/"
    "dataset/lightchamber/lt_interventions_standard_v1/"
)
_HASHES = {
    "uniform_reference.csv": "dabfabf99e7919941a761335c813063b243f35e0302eb53cfdf69d7c9368719f",
    "uniform_t_ir_1_strong.csv": "d40bb49503495d3e72ae3282ddcb6811a65fcfab75da7ff63f87c7eaaac18fd4",
    "uniform_t_ir_1_weak.csv": "e375dcf470f4bc36ca7659f4a9d4d6548cca077c8c0e934ba5b696dd8ebf0267",
    "uniform_t_ir_2_strong.csv": "73a301af86c112adb1bd6a09edacf95e1aba1666a20010b47b8fda0d00f73849",
    "uniform_t_ir_2_weak.csv": "09ebcff81edbf5da1115b310ee1fa9e23d6650c4fa97447adaaffbe2ee55eea7",
    "uniform_t_vis_1_strong.csv": "f9e1cd1f1540c29cb2580928c774fcf59c7b13eadab80e248dcc383ccf9d455b",
    "uniform_t_vis_1_weak.csv": "fad2a46801875d582741a5329eb39396e31686fe3d1ac6387fea02ff3a531c94",
    "uniform_t_vis_2_strong.csv": "252e85215cda1c01e74f54e27a71ab3ff8714a915f641d4be387f4a0c74b39b9",
    "uniform_t_vis_2_weak.csv": "9d6c6f3f91c9d94f6dbd03c328ab032cb9af4f804a29ab306a5edec23f857f58",
    "uniform_t_vis_3_strong.csv": "b828877f317dc16fc2689eccd7cca96a4b6e553d6856899a8c29aed21a03d181",
    "uniform_t_vis_3_weak.csv": "da2fc16f2cf0b57ee6fa9f4081dd70c2915a4cd764ac5dcc23a43f080953d447",
}
_TARGET = "ir_3"
_SENSORS = ["ir_1", "ir_2", "vis_1", "vis_2", "vis_3"]
_PREDICTORS = ["red", "green", "blue", "pol_1", "pol_2", "current", *_SENSORS]
_REFERENCE = "reference"
_MOST_ROWS = 3000  # the reference has 10,000, and would outweigh the other environments together


def fetch_light_tunnel() -> Study:
    """Load measurements of a physical device, in which the causes are known and a test shift is a stronger rerun.

    y is the infrared sensor `ir_3`. Its causes are the lamp's `red`, `green` and `blue` and the angles `pol_1` and
    `pol_2` of two polarisers. The lamp's `current` and five other light sensors cause nothing. Each environment but the
    reference cuts the exposure time of one of those sensors: to a half in training, and to an eighth in the test.

    The files are taken from `$CAUSALSHIFT_DATA/light_tunnel_exposure` if there, and otherwise downloaded once (5 MB).

    Returns
    -------
    Study
        8,000 training rows (the reference's first 3,000, and five environments such as "t_ir_1_weak"), 5,000 test rows
        (five such as "t_ir_1_strong") and the reference's label. X is a frame, and y and the environment are series.

    Examples
    --------
    >>> train, test, reference = fetch_light_tunnel()
    """
    paths = published_files("light_tunnel_exposure", SOURCE, _HASHES)
    train = _read(paths, [_REFERENCE, *(f"t_{sensor}_weak" for sensor in _SENSORS)])
    test = _read(paths, [f"t_{sensor}_strong" for sensor in _SENSORS])
    return Study(train, test, _REFERENCE)


def _read(paths: dict[str, Path], experiments: list[str]) -> Sample:
    tables = [
        pd.read_csv(paths[f"uniform_{name}.csv"], nrows=_MOST_ROWS).assign(experiment=name) for name in experiments
    ]
    table = pd.concat(tables, ignore_index=True)
    return Sample(table[_PREDICTORS], table[_TARGET], table["experiment"])
