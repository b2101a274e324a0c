"""A table that Dask's workers read themselves. They must see its files at the same paths."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from operator import itemgetter

import pyarrow as pa

from causalshift.base.errors import InputError, require
from causalshift.base.threads import map_ahead
from causalshift.data.partitions import Partitions
from causalshift.data.protocols import Model
from causalshift.estimators.large_tables import Arguments, TableSummary, summarise, takes_moments
from causalshift.tables.formats import Part
from causalshift.tables.gaps import GapCounts
from causalshift.tables.screening.screen import Screen
from causalshift.tables.table import Table, concatenate


@dataclass(frozen=True)
class PartsRead:
    """What workers found in some parts. Even one in which no row counts has rows to report and to screen."""

    summary: TableSummary
    dropped: Counter[str]
    gaps: GapCounts
    screen: Screen

    def __add__(self, other: "PartsRead") -> "PartsRead":
        summary = self.summary + other.summary
        return PartsRead(summary, self.dropped + other.dropped, self.gaps + other.gaps, self.screen + other.screen)


def read_on_workers(
    table: Table, model: Model, arguments: Arguments, report: Callable[[Counter[str], GapCounts], None]
) -> tuple[Partitions, TableSummary]:
    """The table's parts, each as one batch, and their summary. There are no batches for a model that takes moments.

    `report` is told what was dropped. Then come the checks that need the whole table, which no worker has seen.
    """
    delayed, hold = require("dask", "dask").delayed, not takes_moments(model)
    parts = Partitions([delayed(numbered, traverse=False) for numbered in enumerate(table.parts())])
    read = partial(_read, table=table, arguments=arguments, with_moments=not model.allows_missing(), hold=hold)
    found: PartsRead
    if hold:
        held = parts.map(read)
        found, batches = held.sum(itemgetter(0)), held.map(itemgetter(1))
    else:
        found, batches = parts.sum(lambda part: read(part)[0]), Partitions([])
    report(found.dropped, found.gaps)
    if found.summary.rows:
        found.screen.check()
        for name in table.spellings.names:
            table.spellings.see("The files", name, _labels_of(name, found.summary, table))
    elif found.dropped:
        raise InputError(
            "Every row has a missing value or a weight of zero. Leave out the columns that are mostly empty."
        )
    return batches, found.summary


def _read(
    numbered: tuple[int, Part], table: Table, arguments: Arguments, with_moments: bool, hold: bool
) -> tuple[PartsRead, pa.Table | None]:
    """What one part holds and, with `hold`, its rows."""
    number, part = numbered
    dropped, gaps, screen = Counter[str](), GapCounts(), table.new_screen()
    batches: Iterable[pa.Table] = table.frames(part, dropped, gaps, screen)
    whole = None
    if hold and (batches := list(batches)):
        batches = [whole := concatenate(batches)]

    def summarise_batch(batch: tuple[int, pa.Table]) -> TableSummary:
        return summarise(batch[1], arguments, with_moments, seed=(number, batch[0]))

    summary = sum(map_ahead(summarise_batch, enumerate(batches)), TableSummary())
    return PartsRead(summary.thinned() if summary.rows else summary, dropped, gaps, screen), whole


def _labels_of(name: str, summary: TableSummary, table: Table) -> Iterable[str]:
    """A column's labels in all parts or, where there are no moments to tell, in the sample."""
    if name == table.environment:
        return map(str, summary.rows)
    if summary.moments is None:
        return summary.sample[name].unique().drop_null().to_pylist()
    schemas = summary.moments.columns.schemas
    return [level for schema in schemas for column, level in schema.terms if column == name and level is not None]
