"""Perturb-seq in RPE1 cells: nine genes predict a tenth, under gene knockdowns.

Data: Replogle et al. 2022, Cell 185(14), CC BY 4.0, as prepared by Shen, Bühlmann and Taeb and by
Henzi, Shen, Law and Bühlmann.
"""

import numpy as np
import pandas as pd

from causalshift.datasets.download import published_files
from causalshift.datasets.sample import Sample, Study

SOURCE = "https://raw.githubusercontent.com/AlexanderHenzi/IPP/bc7578316d876f02e62b13b3bb8dcd8996b642ae/data/"
_HASHES = {
    "cp_training_pooled.csv": "714e65c484a8a155dad4fbdcb7083b4f743117728babb251619de342041539c6",
    "cp_test.csv": "7b78140762ce60398ca6e5774be8249f7c036e4e951d0e3178c4317fb80b74e4",
}
_TARGET = "ENSG00000173812"
_REFERENCE = "non-targeting"
# The training file has no labels. Its rows come in these blocks.
_BLOCKS = {
    "ENSG00000075624": 229,
    _REFERENCE: 11485,
    "ENSG00000187514": 180,
    "ENSG00000133112": 552,
    "ENSG00000172757": 139,
    "ENSG00000067225": 159,
    "ENSG00000110700": 121,
    "ENSG00000125691": 101,
    "ENSG00000147604": 116,
    "ENSG00000108518": 122,
}


def fetch_rpe1() -> Study:
    """Load the single-cell data, in which nine genes predict a tenth under gene knockdowns.

    The two files are taken from `$CAUSALSHIFT_DATA/rpe1` if there, and otherwise downloaded once (3 MB).
    The test knockdowns were picked as the most shifted, so they are not exchangeable with training.

    Returns
    -------
    Study
        13,204 training cells (controls and 9 knockdowns), 17,118 test cells (50 other knockdowns) and the
        controls' label. X is a frame, and y and the environment are series.

    Examples
    --------
    >>> train, test, reference = fetch_rpe1()
    """
    paths = published_files("rpe1", SOURCE, _HASHES)
    train, test = (pd.read_csv(path, sep=";", float_precision="round_trip") for path in paths.values())
    test = test.rename(columns={"env": "knockdown", "Y_vl": _TARGET})
    genes = list(test.columns[1:])
    train = train.set_axis(genes, axis=1).assign(knockdown=np.repeat(list(_BLOCKS), list(_BLOCKS.values())))
    first, second = (Sample(table[genes[:-1]], table[_TARGET], table["knockdown"]) for table in (train, test))
    return Study(first, second, _REFERENCE)
