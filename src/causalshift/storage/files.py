"""Model files: safetensors with a JSON description. Loading runs no code from the file.

docs/formats.md describes the format. Renaming a record's field needs a new version and a migration.
"""

import hashlib
import json
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from causalshift import __version__
from causalshift.base import limits
from causalshift.base.atomic import replacing
from causalshift.base.errors import InputError
from causalshift.data.estimator import Estimator
from causalshift.data.protocols import Model
from causalshift.models.linear.disclosure import check_shareable
from causalshift.models.linear.moments import Moments
from causalshift.storage.description import Encoder, decode, foreign
from causalshift.storage.version_1 import read_version_1

FORMAT = "causalshift"
VERSION = 3


def save(
    model: Model | Moments, path: str | PathLike[str], statistics: bool = False, *, allow_small: bool = False
) -> None:
    """Write a fitted causalshift estimator, or `Moments`, to one file.

    By default a model's file holds what predictions, intervals and `diagnose` need, and no training row can be
    solved from it.

    Parameters
    ----------
    model : fitted estimator or Moments
    path : path
        A file that exists keeps its permissions, and a failure leaves it as it was.
    statistics : bool
        Also keep each environment's means and covariances, and all of X after a fit with more columns than rows.
        `path`, `partial_fit` and `moments_` need them. Guard such a file as you guard the data.
    allow_small : bool
        Save `Moments` even if fewer than five rows form an environment, or a category within one. Whoever has
        the file can then work those rows out.

    Examples
    --------
    >>> save(model, "model")
    >>> load("model").predict(X_new)
    """
    if isinstance(model, Moments) and not allow_small:
        check_shareable(model)
    write_file(model, Path(path), statistics=statistics, reading={})


def write_file(model: Model | Moments, path: Path, *, statistics: bool, reading: dict[str, str]) -> None:
    """`save`, with the options that the training files were read by."""
    if isinstance(model, Estimator):
        model.columns_  # noqa: B018  (raises unless fitted)
    elif not isinstance(model, Moments):
        raise foreign(model)
    encoder = Encoder(statistics)
    description = json.dumps(encoder.encode(model, "model"), allow_nan=False)
    arrays = encoder.arrays | {"description": np.frombuffer(description.encode(), np.uint8)}
    _check_size(sum(array.nbytes for array in arrays.values()), "The model")
    header = {"format": FORMAT, "version": str(VERSION), "written_by": __version__, "sha256": _digest(arrays)}
    header |= {f"reading.{name}": value for name, value in reading.items()}
    with replacing(path) as scratch:
        try:
            save_file(arrays, scratch, header)
        except SafetensorError as error:
            raise OSError(f"Could not write {path}: {error}") from None


def load(path: str | PathLike[str]) -> Any:
    """Read what `save` wrote, in this release or an earlier one. No code from the file is run.

    Parameters
    ----------
    path : path

    Returns
    -------
    fitted estimator or Moments
    """
    path = Path(path)
    if not path.is_file():
        raise InputError(f"There is no model file {path}. Check the name, or fit and save a model first.")
    _check_size(path.stat().st_size, str(path))
    damaged = InputError(f"{path} is damaged or is not a causalshift model. Copy it again, or fit again.")
    try:
        with safe_open(path, framework="numpy") as file:
            header = file.metadata() or {}
            if header["format"] != FORMAT:
                raise damaged
            if int(header["version"]) > VERSION:
                raise InputError(
                    f"{path} was saved by a newer causalshift (file format {header['version']}; this one "
                    f"reads up to {VERSION}). Upgrade causalshift to open it."
                )
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if _digest(arrays) != header["sha256"]:
            raise damaged
        description, version = arrays["description"].tobytes(), int(header["version"])
        model = read_version_1(description, arrays) if version == 1 else decode(description, arrays, version)
    except InputError:
        raise
    except (
        SafetensorError,
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
        RecursionError,
        ArithmeticError,
    ) as error:
        raise damaged from error
    if not (isinstance(model, Moments) or (isinstance(model, Estimator) and model.__sklearn_is_fitted__())):
        raise damaged
    return model


def reading_options(path: Path) -> dict[str, str]:
    """The options that `write_file` noted in a file that `load` has accepted."""
    with safe_open(path, framework="numpy") as file:
        header = file.metadata()
    return {key.removeprefix("reading."): value for key, value in header.items() if key.startswith("reading.")}


def _check_size(size: int, subject: str) -> None:
    if size > limits.MODEL_BYTES:
        raise InputError(
            f"{subject} takes {size / 2**30:.1f} GiB, past the limit of {limits.MODEL_BYTES // 2**30} GiB for "
            "a model file. Fit on fewer columns."
        )


def _digest(arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.name} {array.shape}".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()
