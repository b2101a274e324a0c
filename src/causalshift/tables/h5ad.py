"""AnnData, in a file or in memory: the columns are those of one matrix, and then those of `obs`."""

import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from causalshift.base.errors import InputError, listing, require
from causalshift.base.threads import blocks
from causalshift.tables.header import tidy_names
from causalshift.tables.source import Cells, Piece, Source, numbered

if TYPE_CHECKING:
    from anndata import AnnData

_BATCH_CELLS = 2**22


@dataclass(frozen=True)
class _Matrix:
    values: Any  # dense or sparse, in memory or on disk
    names: list[str]


def is_anndata(value: object) -> "TypeGuard[AnnData]":
    """Tell whether a value is an AnnData object, without importing that optional package."""
    return "anndata" in sys.modules and isinstance(value, sys.modules["anndata"].AnnData)


@contextmanager
def open_h5ad(path: Path, layer: str | None) -> Iterator[Source]:
    """Open a file and leave its matrices on disk, unless its layout is older than anndata 0.7."""
    anndata, h5py = require("anndata", "anndata"), require("h5py", "anndata")
    with h5py.File(path, "r") as file:
        if "obs" not in file or "var" not in file:
            raise InputError(f"{path} has no 'obs' and 'var', so it is not AnnData. Save it with `write_h5ad`.")
        if isinstance(file["obs"], h5py.Dataset):
            with warnings.catch_warnings(action="ignore"):  # they tell of parts that we do not read
                data = anndata.read_h5ad(path)
            yield open_anndata(path, data, layer)
            return
        elements = {key: file[key] for key in ("X", "obs", "var", "raw/X", "raw/var") if key in file}
        for group in ("layers", "obsm"):
            elements |= {f"{group}/{name}": element for name, element in file.get(group, {}).items()}
        yield _source(path, elements, layer)


def open_anndata(path: Path, data: "AnnData", layer: str | None) -> Source:
    """Open an object in memory. `path` is what messages call it."""
    elements = {"X": data.X, "obs": data.obs, "var": data.var}
    if data.raw is not None:
        elements |= {"raw/X": data.raw.X, "raw/var": data.raw.var}
    elements |= {f"layers/{name}": matrix for name, matrix in data.layers.items()}
    elements |= {f"obsm/{name}": matrix for name, matrix in data.obsm.items()}
    return _source(path, {key: element for key, element in elements.items() if element is not None}, layer)


def _source(path: Path, elements: Mapping[str, Any], layer: str | None) -> Source:
    """Join the chosen matrix, whose columns are the predictors, with the columns that can be named beside it."""
    key = _find_matrix(path, elements, layer)
    matrices = [_matrix(elements, key)]
    if key.startswith("obsm/") and "X" in elements:  # the response may still be a gene
        matrices.append(_matrix(elements, "X"))
    obs = _load(elements["obs"])
    obs = obs.assign(obs_names=obs.index)

    in_matrices = tidy_names(path, [name for matrix in matrices for name in matrix.names])
    in_obs = tidy_names(path, list(map(str, obs.columns)))
    ambiguous = {name: f"obs/{name}" for name in set(in_obs).intersection(in_matrices)}
    names = [*in_matrices, *(ambiguous.get(name, name) for name in in_obs)]
    predictors = names[: len(matrices[0].names)]

    def pieces(positions: Sequence[int]) -> Iterator[Piece]:
        slices = list(blocks(0, len(obs), max(_BATCH_CELLS // max(len(in_matrices), 1), 1000)))
        readers, start = [], 0
        for matrix in matrices:
            chosen = sorted({i for i in positions if start <= i < start + len(matrix.names)})
            if chosen:
                readers.append((chosen, _columns_in_blocks(matrix.values, np.array(chosen) - start, slices)))
            start += len(matrix.names)
        for rows in slices:
            columns = {i: pa.Array.from_pandas(obs.iloc[rows, i - start]) for i in positions if i >= start}
            for chosen, reader in readers:
                columns.update(zip(chosen, next(reader), strict=True))
            yield partial(Cells, [columns[i] for i in positions], numbered(rows.start + 1, rows.stop - rows.start))

    not_predictors = frozenset(names).difference(predictors)
    return Source(path, names, pieces, typed_by_hand=False, not_predictors=not_predictors, ambiguous=ambiguous)


def _find_matrix(path: Path, elements: Mapping[str, Any], layer: str | None) -> str:
    """Find the key of the matrix that `layer` names. A layer comes before anything else of the same name."""
    keys = [key for key in elements if key not in ("obs", "var", "raw/var")]
    candidates = ["X"] if layer is None else [f"layers/{layer}", layer, f"{layer}/X", f"obsm/{layer}"]
    for key in candidates:
        if key in keys:
            return key
    choices = listing(key.removeprefix("layers/").removesuffix("/X") for key in keys) or "none"
    raise InputError(f"{path} has no matrix {layer or 'X'!r}. Those that --layer can name are: {choices}.")


def _matrix(elements: Mapping[str, Any], key: str) -> _Matrix:
    values = _load(elements[key])
    if isinstance(values, pd.DataFrame):
        return _Matrix(values, list(map(str, values.columns)))
    if key.startswith("obsm/"):
        values = values if len(values.shape) == 2 else np.reshape(values, (len(values), -1))
        return _Matrix(values, [f"{key.removeprefix('obsm/')}_{j + 1}" for j in range(values.shape[1])])
    genes = _load(elements["raw/var" if key == "raw/X" else "var"]).index
    return _Matrix(values, list(map(str, genes)))


def _load(element: Any) -> Any:
    """Read a data frame from disk, and make a sparse matrix there ready for slicing. Anything else is ready."""
    if not isinstance(element, require("h5py", "anndata").Group):
        return element
    io = require("anndata.io", "anndata")
    with warnings.catch_warnings(action="ignore"):  # of an older layout, which is read correctly
        return (
            io.sparse_dataset(element)
            if "indptr" in element and "_index" not in element.attrs
            else io.read_elem(element)
        )


def _columns_in_blocks(matrix: Any, columns: np.ndarray, slices: Sequence[slice]) -> Iterator[list[pa.Array]]:
    """Yield some columns of a matrix for each slice of rows in turn."""
    if getattr(matrix, "format", None) == "csc":  # rows cannot be read in turn, so keep these columns, sparse
        matrix, columns = matrix[:, columns].tocsr(), np.arange(len(columns))
    for rows in slices:
        if isinstance(matrix, pd.DataFrame):
            yield [pa.Array.from_pandas(matrix.iloc[rows, j]) for j in columns]
        else:
            block = matrix[rows][:, columns]
            dense = block.toarray() if sparse.issparse(block) else block
            yield [pa.array(column) for column in np.ascontiguousarray(dense.T)]
