"""Model files: safetensors with a JSON description. Loading runs no code from the file.

docs/formats.md describes the format. A change to a saved record's fields needs a new version and a migration.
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
from causalshift.data import limits
from causalshift.data.atomic import replacing
from causalshift.data.errors import InputError
from causalshift.data.estimator import Estimator
from causalshift.linear.moments import Moments
from causalshift.storage.description import decode, encode, foreign

FORMAT = "causalshift"
VERSION = 1


def save(model: Any, path: str | PathLike[str]) -> None:
    """Write a fitted causalshift estimator, or `Moments`, to one file. A failure leaves `path` as it was."""
    if not isinstance(model, Estimator | Moments):
        raise foreign(model)
    if isinstance(model, Estimator):
        model.columns_  # noqa: B018  (raises unless fitted)
    arrays: dict[str, np.ndarray] = {}
    description = json.dumps(encode(model, arrays), allow_nan=False)
    _check_size(len(description) + sum(array.nbytes for array in arrays.values()), "The model")
    arrays["description"] = np.frombuffer(description.encode(), np.uint8)
    header = {"format": FORMAT, "version": str(VERSION), "written_by": __version__, "sha256": _digest(arrays)}
    with replacing(Path(path)) as scratch:
        scratch.touch()
        mode = scratch.stat().st_mode
        try:
            save_file(arrays, scratch, header)
        except SafetensorError as error:
            raise OSError(f"Could not write {path}: {error}") from None
        scratch.chmod(mode)  # safetensors leaves its files readable by their owner alone


def load(path: str | PathLike[str]) -> Any:
    """Read what `save` wrote."""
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
        model = decode(json.loads(arrays["description"].tobytes()), arrays)
    except InputError:
        raise
    except (SafetensorError, LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise damaged from error
    if not isinstance(model, Estimator | Moments):
        raise damaged
    return model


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
