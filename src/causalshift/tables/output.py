"""Writing a table, batch by batch and atomically."""

import re
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet

from causalshift.base.atomic import replacing
from causalshift.base.errors import InputError
from causalshift.base.threads import map_ahead
from causalshift.tables.numbers import is_text
from causalshift.tables.parquet import is_parquet

_FORMULA = r"^\s*[=+\-@]"
_NUMBER = r"^\s*[-+]?[\d.,]*([eE][-+]?\d+)?\s*$"


def check_format(path: Path) -> None:
    """Refuse a name whose ending promises a format that is not written."""
    if re.search(r"\.(xls[xmb]?|ods|h5ad|zip|xz)$", path.name.lower()):
        raise InputError(f"Cannot write {path.suffix} files. End the name in .csv, .tsv, .csv.gz or .parquet.")


def write_table(path: Path, batches: Iterable[pa.Table]) -> None:
    """Parquet, TSV or CSV according to the name's ending; text is compressed if that says so."""
    check_format(path)
    name, rest = path.name.lower(), iter(batches)
    with replacing(path) as scratch:
        first = next(rest)
        if is_parquet(path):
            with parquet.ParquetWriter(scratch, first.schema) as writer:
                for batch in chain([first], rest):
                    writer.write_table(batch.cast(first.schema))
            return
        separator = "\t" if re.search(r"\.tsv(\.\w+)?$", name) else ","

        def render(batch: pa.Table) -> pa.Buffer:
            sink = pa.BufferOutputStream()
            names = _as_text(pa.array(batch.column_names)).to_pylist()
            options = csv.WriteOptions(include_header=batch is first, delimiter=separator)
            csv.write_csv(pa.table([_as_text(column) for column in batch.columns], names), sink, options)
            return sink.getvalue()

        with pa.output_stream(str(scratch)) as stream:
            for text in map_ahead(render, chain([first], rest)):
                stream.write(text)


def _as_text(column: pa.Array) -> pa.Array:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if not is_text(column.type.value_type if pa.types.is_dictionary(column.type) else column.type):
        return column
    column = column.cast(pa.string())
    risky = pc.and_not(pc.match_substring_regex(column, _FORMULA), pc.match_substring_regex(column, _NUMBER))
    return pc.if_else(risky, pc.binary_join_element_wise("'", column, ""), column)
