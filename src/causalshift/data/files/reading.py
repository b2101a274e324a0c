"""`read_table`: the command line's reader, for Python."""

from collections.abc import Sequence

import pandas as pd

from causalshift.data.categories import sorted_levels
from causalshift.data.files.paths import Paths
from causalshift.data.files.selection import Selection
from causalshift.data.files.source import Dialect
from causalshift.data.files.table import Table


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

    The options are those of the commands; docs/formats.md describes them. Numbers come back as floats and labels as
    categorical text. With `environment_from_filename` the labels are in a column "filename". `attrs["dropped"]`
    counts, by environment, the rows that `drop_missing` left out.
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
