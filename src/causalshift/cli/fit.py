"""`causalshift fit`."""

from collections import deque
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
from sklearn.base import clone

from causalshift.cli.cluster import fit_on_cluster
from causalshift.cli.describe import show_model, summary
from causalshift.cli.methods import build, side_columns
from causalshift.cli.options import Method, Reading, Roles
from causalshift.cli.printing import note, show_json
from causalshift.cli.streaming import Arguments, Digest, digest
from causalshift.cli.tables import read_all, report_dropped, training_arguments, training_table
from causalshift.data.atomic import check_output
from causalshift.data.dataset import Dataset, prepare
from causalshift.data.errors import ConvergenceError, InputError
from causalshift.data.files.table import Table, concatenate
from causalshift.robustness.calibrated import Calibrated, held_out_labels
from causalshift.selection.folds import FEWEST_HELD_OUT
from causalshift.storage.files import save

_SMALL_CELLS = 2**22
_WIDEST_STREAM = 2_000


def run(
    files: list[Path],
    roles: Roles,
    settings: Method,
    reading: Reading,
    output: Path | None,
    guarantee: str,
    scheduler: str | None,
    json: bool,
) -> None:
    model = build(settings, roles.reference)
    sides = side_columns(settings, bool(roles.environment or reading.environment_from_filename))
    beside = [name for names in sides.values() for name in names]
    table = training_table(files, roles, reading, beside, unlabelled=settings.adapt_to is not None)
    if output:
        check_output(output, table.paths)
    arguments = partial(training_arguments, table=table, roles=roles, sides=sides)
    if scheduler is not None:
        found = fit_on_cluster(model, table, arguments, scheduler)
        report_dropped(found.dropped)
        model = _from_digest(model, found, arguments, guarantee)
    elif settings.method == "div":
        model.fit(**arguments(read_all(table)))
    else:
        model = _locally(model, table, arguments, guarantee)
    if output:
        save(model, output)
        note(f"Saved the model to {output}.")
    if json:
        show_json(summary(model))
    else:
        show_model(model)


def _locally(model: Any, table: Table, arguments: Arguments, guarantee: str) -> Any:
    """Streams where the method needs only moments, unless the table is small, or so wide that they are the larger."""
    streams = hasattr(model, "fit_moments") and len(table.features) <= _WIDEST_STREAM
    frames, head = iter(table), deque[pa.Table]()
    for frame in frames:
        head.append(frame)
        if streams and sum(len(frame) * frame.num_columns for frame in head) > _SMALL_CELLS:
            found = digest(chain((head.popleft() for _ in range(len(head))), frames), arguments)
            report_dropped(table.dropped)
            if found is None:
                raise InputError("All the sample weights are zero.")
            return _from_digest(model.fit_moments(found.moments), found, arguments, guarantee)
    report_dropped(table.dropped)
    data = prepare(**arguments(concatenate(head.popleft() for _ in range(len(head)))))
    return _calibrated(model._fit(data), data, guarantee)


def _from_digest(model: Any, found: Digest, arguments: Arguments, guarantee: str) -> Any:
    return _calibrated(model, prepare(**arguments(found.sample), known=model.columns_), guarantee)


def _calibrated(model: Any, data: Dataset, guarantee: str) -> Any:
    if len(held_out_labels(model, data.environments.labels)) < FEWEST_HELD_OUT:
        return model
    try:
        return Calibrated(clone(model), guarantee)._calibrate(model, data)
    except (InputError, ConvergenceError) as error:
        note(f"Could not calibrate intervals, as a fit without some environments failed: {error}")
        return model
