"""`read_table`: the command line's reader, for Python."""

from collections.abc import Sequence

import pandas as pd

from causalshift.base.categories import sorted_levels
from causalshift.tables.paths import Paths
from causalshift.tables.selection import Selection
from causalshift.tables.source import Dialect
from causalshift.tables.table import Table


def read_table(
    files: Paths,
    *,
    target: str | Sequence[str] = (),
    environment: str | None = None,
    features: Sequence[str] | None = None,
    exclude: Sequence[str] = (),
    categorical: Sequence[str] = (),
    environment_from_filename: bool = False,
    drop_missing: bool = False,
    decimal: str | None = None,
    sheet: str | None = None,
    layer: str | None = None,
    exact_labels: bool = False,
) -> pd.DataFrame:
    """Read CSV, TSV, Parquet, workbook or .h5ad files, or a glob of them, joined by column name.

    docs/formats.md describes how cells are read.

    Parameters
    ----------
    files : path, pattern, or a list of them
    target : str or list of str
        Columns that must be numbers.
    environment : str, optional
        The column of labels, or several separated by commas.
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
    decimal : "." or ",", optional
        The decimal mark, where a number such as 1,234 leaves it open.
    sheet : str, optional
        The sheet of a workbook.
    layer : str, optional
        The layer of an .h5ad file to read in place of X.
    exact_labels : bool
        Keep apart labels that differ only in case or spacing.

    Returns
    -------
    DataFrame
        Numbers are floats, and labels are categorical text.
    """

    def names(given: str | Sequence[str]) -> list[str]:
        return [given] if isinstance(given, str) else list(given)

    selection = Selection(
        numbers=names(target),
        features=None if features is None else names(features),
        exclude=names(exclude),
        environment=environment,
        categorical=names(categorical),
    )
    table = Table(
        files, selection, Dialect(decimal, drop_missing, environment_from_filename, sheet, layer, exact_labels)
    )
    frame = table.read().to_pandas()
    for name, column in frame.select_dtypes("category").items():
        frame[name] = column.cat.set_categories(sorted_levels(column.unique()))
    frame.attrs["dropped"] = dict(table.dropped)
    return frame
