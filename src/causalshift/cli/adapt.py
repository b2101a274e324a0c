"""`causalshift adapt`, and the models behind `predict --adapt`."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from causalshift.adaptation.adapt import adapt, general_model
from causalshift.adaptation.adapted import Adapted
from causalshift.adaptation.model import AdaptableModel
from causalshift.base.arrays import Integers, rows_by_code
from causalshift.base.atomic import check_output
from causalshift.base.display import wrap
from causalshift.base.errors import InputError, counted, listing
from causalshift.base.labels import ALL_ROWS, encode_labels_with_gaps, label_text
from causalshift.cli.describe import summary_as_json
from causalshift.cli.notes import NO_ENVIRONMENT, report_reading
from causalshift.cli.options import Reading
from causalshift.cli.printing import note, say, show_json
from causalshift.cli.tables import (
    as_in_training,
    exposure_column,
    given,
    model_table,
    open_model,
    save_model,
    target_columns,
    weight_column,
    with_model_targets,
    with_weight,
)
from causalshift.data.inputs import to_matrix
from causalshift.data.protocols import Model
from causalshift.diagnosis.far_values import FAR, far_values
from causalshift.tables.selection import Selection
from causalshift.tables.table import Table

_MOST_TOLD = 10  # environments


def run(
    path: Path,
    files: list[Path],
    reading: Reading,
    *,
    output: Path,
    target: str | None,
    exposure: str | None,
    event: str | None,
    json: bool,
) -> None:
    """Adapt the model saved at `path` to the rows in `files`, and save the result."""
    model, reading = open_model(path), as_in_training(reading, path, files)
    weight = weight_column(path)
    site = SiteTable.of(model, files, reading, target=target, exposure=exposure, weight=weight, event=event)
    check_output(output, [path, *site.table.paths])
    frame = site.table.read()
    report_reading(site.table.dropped, site.table.gaps)
    if len(labels := environments_of(frame, site.table.environment)) > 1:
        note(
            f"Warning: the rows are from {len(labels):,} environments ({listing(labels, 3)}), and are treated as one. "
            "predict --adapt adapts to each."
        )
    adapted = site.adapted(frame)
    save_model(adapted, output, reading, weight)
    note(f"Saved the adapted model to {output}.")
    if json:
        show_json(summary_as_json(adapted))
    else:
        say(wrap(adapted.changes_))


@dataclass(frozen=True)
class SiteTable:
    """Files with a model's predictors and, in any of the rows or none, its target."""

    model: AdaptableModel
    table: Table
    targets: list[str]
    exposure: str | None
    weight: str | None  # the column of the training weights
    check_values: bool

    @classmethod
    def of(
        cls,
        model: Model,
        files: list[Path],
        reading: Reading,
        *,
        target: str | None,
        exposure: str | None,
        weight: str | None,
        environment: str | None = None,
        event: str | None = None,
    ) -> "SiteTable":
        """`target` and `exposure` name columns that must be there. The model's own names may be absent."""
        general_model(model).held_out_summary()
        assert isinstance(model, AdaptableModel)
        targets, exposed_by = target_columns(model, target, event), exposure_column(model, exposure)
        if target and len(targets) != len(model.columns_.targets):
            raise InputError(
                f"The model has {counted(len(model.columns_.targets), 'target')}. Name as many with --target."
            )
        optional = [] if target or event else targets
        selection = Selection(
            environment=environment, labelled=False, gaps=targets, optional=optional, screening="test"
        )
        selection = with_weight(with_model_targets(selection, targets, model), exposed_by, optional=not exposure)
        if weight:
            selection = replace(with_weight(selection, weight, optional=True), gaps=[*targets, weight])
        table = model_table(model, files, reading, selection)
        if not targets or not all(name in table for name in targets):
            lacking = f"column {listing(targets)}" if targets else "column of labels is known"
            note(f"No {lacking}, so the rows count as unlabelled. --target names another column.")
            targets = []
        return cls(model, table, targets, exposed_by, weight, check_values=not reading.trust_values)

    def adapted(self, frame: pa.Table) -> Adapted:
        """The model for the rows of one environment."""
        model = general_model(self.model)
        if self.targets and self.weight in frame.column_names and frame[self.weight].to_pandas().nunique() > 1:
            raise InputError(
                f"The rows differ in their weight {self.weight!r}, and adapting takes a plain random sample. Draw one "
                "in proportion to the weights or, if the labelled rows are such a sample, remove that column."
            )
        X = to_matrix(frame, "X", model.columns_.features, gaps=model.allows_missing())[0]
        if self.check_values and (far := far_values(model, X)):
            ordinary = ~np.any(list(far.values()), axis=0)
            problem = f"{listing(far, 3)} lies over {FAR} standard deviations out, or holds a missing-value code"
            if not ordinary.any():
                raise InputError(f"In every row, {problem}. Check the units, or add --trust-values.")
            note(f"Warning: adapting leaves out {counted(int((~ordinary).sum()), 'row')} in which {problem}.")
            X, frame = X.subset(np.flatnonzero(ordinary)), frame.filter(ordinary)
        y = None
        if self.targets:  # by position, since --target may rename them
            y = np.column_stack([np.array(frame[name].to_pylist(), object) for name in self.targets])
            y = y[:, 0] if len(self.targets) == 1 else y
        exposure = given(model, frame, self.exposure).get("exposure")
        if y is not None and exposure is None and model.columns_.exposure is not None:
            raise InputError("The model was fitted with an exposure, which labels need. Name it with --exposure.")
        return adapt(self.model, X, y, exposure=exposure)

    def by_environment(self) -> dict[str, Adapted]:
        """One model for each environment, with a note on what the first few changed."""
        frame = self.table.read()
        if self.table.environment is None:
            note(NO_ENVIRONMENT)
        found = environments_of(frame, self.table.environment)
        labelled = any(frame[name].is_null(nan_is_null=True).to_numpy().sum() < len(frame) for name in self.targets)
        if isinstance(self.model, Adapted) and self.model.changed_ and len(found) <= 1 and not labelled:
            note("The model is adapted already and these rows have no labels, so it is kept as it is.")
            return {}
        if unplaced := len(frame) - sum(map(len, found.values())):
            note(
                f"Warning: the predictions are not adapted in {counted(unplaced, 'row')} with no value for "
                f"{self.table.environment!r}. Fill it in to adapt them."
            )
        models = {label: self.adapted(frame.take(rows)) for label, rows in found.items()}
        for label in list(models)[:_MOST_TOLD]:
            note(f"{label}: {models[label].changes_}")
        if len(models) > _MOST_TOLD:
            changed = sum(model.changed_ for model in models.values())
            note(f"In all, adapting changed the predictions in {changed:,} of {len(models):,} environments.")
        if self.targets:
            note("A labelled row's prediction has seen its label, so it is no test of the model.")
        return models


def environments_of(frame: pa.Table, column: str | None) -> dict[str, Integers]:
    """The rows of each environment. A row that lacks its label is in none."""
    if column is None:
        return {ALL_ROWS: np.arange(len(frame))}
    found, present = encode_labels_with_gaps(frame[column], "environment")
    rows = np.flatnonzero(present)
    return {label_text(label): rows[own] for label, own in zip(found.labels, rows_by_code(found.codes), strict=False)}
