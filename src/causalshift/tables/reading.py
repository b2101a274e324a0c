"""`read_table`: the command line's reader, for Python."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from causalshift.base.categories import sorted_levels
from causalshift.base.names import split
from causalshift.tables.formats import Readable
from causalshift.tables.selection import Selection
from causalshift.tables.source import Dialect
from causalshift.tables.table import Table
from causalshift.tables.target import holds_labels


def read_table(
    files: Readable,
    *,
    target: str | Sequence[str] = (),
    environment: str | None = None,
    features: Sequence[str] | None = None,
    exclude: Sequence[str] = (),
    categorical: Sequence[str] = (),
    environment_from_filename: bool = False,
    drop_missing: bool = False,
    keep_missing: bool = False,
    decimal: str | None = None,
    sheet: str | None = None,
    layer: str | None = None,
    exact_labels: bool = False,
    missing: str | float | Sequence[str | float] = (),
    trust_values: bool = False,
) -> pd.DataFrame:
    """Read CSV, TSV, Parquet, workbook or .h5ad files, or a glob of them, joined by column name.

    docs/formats.md describes how cells are read.

    Parameters
    ----------
    files : path, pattern, Parquet folder, a list of them, or AnnData
    target : str or list of str
        Columns that must be complete. One alone may hold labels, which are classes; otherwise they are numbers.
    environment : str, optional
        The column of labels, or several separated by commas. "date:week", "date:month" and "date:quarter" group a
        column of dates. The frame has the labels under this same name.
    features : list of str, optional
        The other columns to read; by default all.
    exclude : list of str
        Columns to leave out.
    categorical : list of str
        Columns that hold groups although they look like numbers.
    environment_from_filename : bool
        Add a column "filename" of labels.
    drop_missing : bool
        Leave out rows with a missing value. `attrs["dropped"]` counts them by environment.
    keep_missing : bool
        Keep gaps in the other columns than the target and the environment, as NaN, for the estimators that take them.
        `attrs["missing"]` counts them by column. `drop_missing` then drops only rows that lack one of those two.
    decimal : "." or ",", optional
        The decimal mark, where a number such as 1,234 leaves it open.
    sheet : str, optional
        The sheet of a workbook.
    layer : str, optional
        The matrix of AnnData to read in place of X: a layer, "raw", or an `obsm` entry such as "X_pca".
    exact_labels : bool
        Keep apart labels that differ only in case or spacing.
    missing : code or list of codes
        Values that stand for a missing one, such as -999. "stage=99" applies to one column only.
    trust_values : bool
        Do not refuse what looks like a missing-value code, other units, a row number or a subtotal.

    Returns
    -------
    DataFrame
        Numbers are floats, and labels are categorical text, in the file's order if it declares one.
    """

    def names(given: str | Sequence[str]) -> list[str]:
        return [given] if isinstance(given, str) else list(given)

    dialect = Dialect(
        decimal=decimal,
        drop_missing=drop_missing,
        environment_from_filename=environment_from_filename,
        sheet=sheet,
        layer=layer,
        exact_labels=exact_labels,
        missing=tuple(map(str, np.atleast_1d(np.array(missing, dtype=object)))),
        trust_values=trust_values,
    )
    if isinstance(files, Iterator):  # such as Path.glob's, which could be gone through only once
        files = list(files)
    targets, others = names(target), split(environment) + ([] if features is None else names(features))
    is_text = len(targets) == 1 and holds_labels(files, targets[0], dialect, others)
    selection = Selection(
        numbers=() if is_text else targets,
        classes={targets[0]: ()} if is_text else {},
        keep_missing=keep_missing,
        features=None if features is None else names(features),
        exclude=names(exclude),
        environment=environment,
        categorical=names(categorical),
        screening="training",
    )
    table = Table(files, selection, dialect)
    frame = table.read().to_pandas()
    for name, column in frame.select_dtypes("category").items():
        used = column.cat.remove_unused_categories()
        frame[name] = used if used.cat.ordered else used.cat.set_categories(sorted_levels(used.cat.categories))
    frame.attrs["dropped"] = dict(table.dropped)
    if keep_missing:
        frame.attrs["missing"] = dict(table.gaps.missing)
    return frame
