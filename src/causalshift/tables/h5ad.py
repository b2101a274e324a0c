"""AnnData files, left on disk: the columns are the genes, and then those of `obs`."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from causalshift.base.errors import InputError, listing, require
from causalshift.base.threads import blocks
from causalshift.tables.header import tidy_names
from causalshift.tables.source import Cells, Piece, Source, numbered

_BATCH_CELLS = 2**22


def open_h5ad(path: Path, layer: str | None) -> Source:
    elements, h5py = require("anndata.io", "anndata"), require("h5py", "anndata")
    key = "X" if layer is None else f"layers/{layer}"
    with h5py.File(path, "r") as file:
        if not all(name in file for name in ("obs", "var", key)):
            layers = listing(file.get("layers", ())) or "none"
            raise InputError(f"{path} has no AnnData matrix {key!r}. Its layers, for --layer, are: {layers}.")
        obs, genes = elements.read_elem(file["obs"]), list(map(str, elements.read_elem(file["var"]).index))
    obs = obs.assign(obs_names=obs.index)

    def pieces(positions: Sequence[int]) -> Iterator[Piece]:
        chosen = np.unique([i for i in positions if i < len(genes)]).astype(int)
        with h5py.File(path, "r") as file:
            matrix, columns = file[key], chosen
            if isinstance(matrix, h5py.Group):
                matrix = elements.sparse_dataset(matrix)
                if matrix.format == "csc" and len(chosen):  # rows cannot be read in turn, so keep these genes, sparse
                    matrix, columns = matrix[:, chosen].tocsr(), np.arange(len(chosen))
            for rows in blocks(0, len(obs), max(_BATCH_CELLS // max(matrix.shape[1], 1), 1000)):
                block: Any = matrix[rows][:, columns] if len(chosen) else np.empty((0, 0))
                values = dict(
                    zip(
                        chosen.tolist(),
                        np.ascontiguousarray((block.toarray() if sparse.issparse(block) else block).T),
                        strict=True,
                    )
                )
                cells = [
                    pa.array(values[i]) if i in values else pa.Array.from_pandas(obs.iloc[rows, i - len(genes)])
                    for i in positions
                ]
                yield partial(Cells, cells, numbered(rows.start + 1, rows.stop - rows.start))

    names = tidy_names(path, [*genes, *map(str, obs.columns)])
    return Source(path, names, pieces, typed_by_hand=False, not_predictors=frozenset(names[len(genes) :]))
