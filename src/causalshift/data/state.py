"""The explicit, named state that a model writes to its file.

A state is a dictionary from names to numbers, text, None, arrays, lists, further states and models. The names are part
of the file format, and the classes that hold the values in memory are not. A state comes from a file, so whoever reads
one checks it: a ValueError, TypeError or LookupError is reported as a damaged file.
"""

from typing import Any

import numpy as np

from causalshift.base.labels import Label

State = dict[str, Any]


def read_array(state: State, name: str, shape: tuple[int | None, ...], kind: str = "f") -> np.ndarray:
    """The array `name`, checked for its shape, in which None allows any length, and for NumPy's `kind` of values."""
    array = state[name]
    if not isinstance(array, np.ndarray) or array.dtype.kind not in kind:
        raise TypeError(f"{name} is not an array of the right type")
    lengths = zip(shape, array.shape, strict=True)
    if array.shape != shape and not all(wanted in (None, length) for wanted, length in lengths):
        raise ValueError(f"{name} has shape {array.shape}, not {shape}")
    return array


def read_label(value: Any) -> Label:
    """A checked label."""
    if not isinstance(value, Label):
        raise TypeError("a label must be text or a number")
    return value


def read_optional_label(value: Any) -> Label | None:
    """A checked label, or None."""
    return None if value is None else read_label(value)
