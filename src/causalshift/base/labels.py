"""Labels of any type, as sorted distinct values and a small integer code for each row."""

import datetime
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any
from unicodedata import normalize

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from causalshift.base.arrays import Integers, Mask
from causalshift.base.canonical import canonical_text, number_text, with_decimal_point, without_widening
from causalshift.base.errors import InputError, listing, suggest

Label = str | int | float
ALL_ROWS = "all"  # the one label of data that came without environments


@dataclass(frozen=True)
class Labelled:
    """Row i has the label `labels[codes[i]]`, and every label has a row."""

    labels: tuple[Label, ...]
    codes: Integers
    counts: Integers  # rows for each label
    declared: tuple[Label, ...] = ()  # the categories of an ordered type, lowest first, with or without rows

    @property
    def rows(self) -> dict[Label, int]:
        return dict(zip(self.labels, self.counts.tolist(), strict=True))

    def subset(self, rows: Integers) -> "Labelled":
        return replace(_tidy(self.codes[rows], self.labels), declared=self.declared)


def plain_label(value: Any) -> Label:
    """A value as a built-in string or number, the same from every library. Dates become ISO text."""
    if isinstance(value, np.datetime64 | datetime.date):
        return canonical_text(pd.Timestamp(value).isoformat())
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Decimal):
        return int(value) if value.is_finite() and value == int(value) else float(value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return value if isinstance(value, str | int | float) else str(value)


def canonical_label(value: Any) -> Label:
    """The label that a value stands for. Numbers stay numbers, and text takes its canonical spelling."""
    label = value if type(value) is str else plain_label(value)  # np.str_ is a subclass
    if isinstance(label, str):
        return canonical_text(label)
    return without_widening(label) if isinstance(label, float) else label


def label_text(value: Any) -> str:
    """A label as it is read from any file: canonical text, with accents composed and no surrounding spaces."""
    label = value if isinstance(value, str) else plain_label(value)
    if isinstance(label, str):
        return canonical_text(normalize("NFC", label).strip())
    return number_text(label) if isinstance(label, float) else str(label)


def sorted_labels(labels: Iterable[Label]) -> tuple[Label, ...]:
    """Each label once, with numbers before text."""
    return tuple(sorted(set(labels), key=lambda label: (isinstance(label, str), label)))


def match_labels(wanted: Sequence[Label], known: Sequence[Label]) -> list[int | None]:
    """The position in `known` of each wanted label, or else of another spelling of it, or else None.

    Letter case and spacing do not count, unless they are all that tells two of the `known` labels apart. A number
    finds the one known code that has it after leading zeros, since readers drop those.
    """
    exact = {label: i for i, label in enumerate(known)}
    if all(label in exact for label in wanted):
        return [exact[label] for label in wanted]

    def meaning(label: Label) -> str:
        return with_decimal_point(label_text(label))

    def caseless(label: Label) -> str:
        return " ".join(meaning(label).casefold().split())

    key = caseless if len(set(map(caseless, known))) == len(set(map(meaning, known))) else meaning
    unpadded = [text.lstrip("0") or "0" if text.isdecimal() else text for text in map(key, known)]
    counts = Counter(unpadded)
    respelt = {text: i for i, text in enumerate(unpadded) if counts[text] == 1}
    respelt |= {key(label): i for i, label in enumerate(known)}
    return [exact[label] if label in exact else respelt.get(key(label)) for label in wanted]


def check_one_spelling(labels: Iterable[Label], role: str) -> None:
    """Refuse merged labels among which one value is spelt in two ways, such as 1 in one part and "1.0" in another."""
    seen: dict[str, Label] = {}
    for label in labels:
        if (other := seen.setdefault(label_text(label), label)) != label:
            raise InputError(
                f"{role} is {other!r} in one part and {label!r} in another, which would count as two. "
                "Give it one type and spelling in all parts, and compute their moments again."
            )


def find_label(wanted: Any, labels: Sequence[Label], role: str) -> int:
    """The position of the environment that the user named for `role`, in any spelling."""
    label = plain_label(wanted)
    (position,) = match_labels([label], labels)
    if position is None:
        raise InputError(
            f"The {role} {wanted!r} is not among the environments ({listing(labels)}). " + suggest(label, labels)
        )
    return position


def encode_labels(values: Any, role: str) -> Labelled:
    """Encode a list, array, series or one-column frame. A missing label is an error."""
    codes, distinct = _factorize(values, role)
    if len(codes) and codes.min() < 0:
        raise InputError(
            f"{role} is missing in row {int(codes.argmin())} (counting from 0). "
            "Give every row a label, or drop the rows without one."
        )
    return replace(_tidy(codes, [canonical_label(value) for value in distinct]), declared=declared_order(values))


def declared_order(values: Any) -> tuple[Label, ...]:
    """The categories of an ordered pandas or Arrow column, or of a polars Enum, lowest first. Others have none."""
    column = _native_column(values)
    kind = getattr(column, "dtype", None)
    if isinstance(kind, pd.CategoricalDtype) and kind.ordered:
        categories = kind.categories
    elif isinstance(column, pa.DictionaryArray) and column.type.ordered:
        categories = column.dictionary.to_pylist()
    else:
        return ()
    return tuple(dict.fromkeys(map(canonical_label, categories)))


def is_ordered(kind: pa.DataType) -> bool:
    """Whether an Arrow type is that of categories with a declared order."""
    return bool(pa.types.is_dictionary(kind) and kind.ordered)


def encode_labels_with_gaps(values: Any, role: str) -> tuple[Labelled, Mask]:
    """The labels of the rows that have one, and which rows (n,) those are."""
    codes, distinct = _factorize(values, role)
    present = codes >= 0
    return _tidy(codes[present], [canonical_label(value) for value in distinct]), present


def _native_column(values: Any) -> Any:
    """A series or one-column frame as a pandas or Arrow column. Anything else is returned as it is."""
    if isinstance(values, np.ndarray | pd.Series):  # wrapping takes longer than encoding a thousand labels
        return values
    native = nw.from_native(values, pass_through=True, allow_series=True)
    if isinstance(native, nw.DataFrame) and native.shape[1] == 1:
        native = native[:, 0]
    if isinstance(native, nw.Series):
        return native.to_native() if native.implementation.is_pandas() else native.to_arrow()
    return values


def _factorize(values: Any, role: str) -> tuple[Integers, Iterable[Any]]:
    """Codes, with -1 where a value is missing, and the values they stand for."""
    if isinstance(values, np.ma.MaskedArray):
        codes, distinct = _factorize(values.data, role)
        return np.where(np.ma.getmaskarray(values).ravel(), -1, codes.astype(np.int64)), distinct
    values = _native_column(values)
    if isinstance(values, pa.Array):
        if not (pa.types.is_floating(values.type) or pa.types.is_integer(values.type)):
            return factorize_arrow(values)
        values = values.to_numpy(zero_copy_only=False)  # a null becomes NaN, and NaN counts as missing
    if isinstance(values, pd.Series | pd.Index):
        # `values` would move date-times to UTC, and with that to another day.
        values = values.array if isinstance(values.dtype, pd.DatetimeTZDtype) else values.values
    if not isinstance(values, pd.api.extensions.ExtensionArray):
        # A list keeps its objects, or NumPy would turn 1 and "1" into one label.
        values = np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)
        if values.ndim == 2 and values.shape[1] == 1:
            values = values[:, 0]
        if values.ndim != 1:
            raise InputError(
                f"{role} must hold one label for each row, but has shape {values.shape}. "
                "Pass the column itself, not its name; join several columns into one label first."
            )
        if values.dtype.kind in "US":
            return _factorize_fixed_width(values)
        if values.dtype.kind == "i" and len(values) and values.min() >= 0 and (top := values.max()) < 256:
            return values, range(int(top) + 1)  # small integers are codes already
    # The default hint makes a hash table as long as the column.
    return pd.factorize(values, size_hint=1024)


def factorize_arrow(column: pa.Array | pa.ChunkedArray) -> tuple[Integers, list[Any]]:
    """Codes, with -1 for a null or a NaN, and the Python values they stand for."""
    if isinstance(column.type, pa.ExtensionType):  # periods and intervals, whose storage is not their meaning
        codes, distinct = pd.factorize(column.to_pandas())
        return codes, list(distinct)
    if pa.types.is_string_view(column.type):  # Arrow would encode its nulls as empty text
        column = column.cast(pa.large_string())
    encoded = pc.dictionary_encode(column)
    if isinstance(encoded, pa.ChunkedArray):
        encoded = encoded.combine_chunks()
    codes, dictionary = encoded.indices.cast(pa.int32()).fill_null(-1).to_numpy(), encoded.dictionary
    if dictionary.null_count or pa.types.is_floating(dictionary.type):
        is_missing = dictionary.is_null(nan_is_null=True).to_numpy(zero_copy_only=False)
        codes = np.where(np.isin(codes, np.flatnonzero(is_missing)), -1, codes)
    if isinstance(dictionary.type, pa.ExtensionType):
        return codes, list(dictionary.to_pandas())
    return codes, dictionary.to_pylist()


def _factorize_fixed_width(values: np.ndarray) -> tuple[Integers, Iterable[Any]]:
    """Hash NumPy strings as raw bytes, which is several times faster than making an object of each."""
    width = max(values.dtype.itemsize, 1)
    raw = pa.py_buffer(np.ascontiguousarray(values).view(np.uint8))
    encoded = pa.Array.from_buffers(pa.binary(width), len(values), [None, raw]).dictionary_encode()
    distinct = np.frombuffer(b"".join(encoded.dictionary.to_pylist()), dtype=values.dtype)
    return encoded.indices.to_numpy(), distinct


def _tidy(codes: Integers, distinct: Sequence[Label]) -> Labelled:
    """Sort the labels and drop unused ones, so that the result does not depend on row order."""
    seen = np.bincount(codes, minlength=len(distinct))
    used = np.flatnonzero(seen).tolist()
    labels = sorted_labels(distinct[i] for i in used)
    place = {label: i for i, label in enumerate(labels)}
    # NumPy sorts codes of up to 16 bits by radix, in linear time.
    recode = np.zeros(len(distinct), np.min_scalar_type(len(labels)))
    recode[used] = [place[distinct[i]] for i in used]
    return Labelled(labels, recode.take(codes), np.bincount(recode, seen).astype(np.int64))
