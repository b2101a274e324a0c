"""`compare --split`: which labels of a column mark the training rows, and which the test rows."""

import re
from collections.abc import Sequence
from pathlib import Path

from causalshift.base.errors import InputError, listing
from causalshift.base.labels import label_text
from causalshift.base.names import split
from causalshift.tables.header import folded
from causalshift.tables.selection import Rows, Selection
from causalshift.tables.source import Dialect
from causalshift.tables.table import Table

# Of two stages the earlier one trains, so "development" trains against "validation" and is tested against "train".
_STAGES = (
    "train|training|derivation",
    "dev|development",
    "val|valid|validate|validation|externalvalidation",
    "test|testing|holdout|heldout",
)
_YES, _NO = {"1", "true", "yes"}, {"0", "false", "no"}


def split_rows(option: str, files: Sequence[Path], dialect: Dialect, hints: Sequence[str]) -> tuple[Rows, Rows]:
    """The training and the test rows, by COLUMN or COLUMN=LABEL,LABEL. Other columns' names help to find the header."""
    name, _, named = (part.strip() for part in option.partition("="))
    table = Table(files, Selection(labels=[name], features=(), hints=hints), dialect)
    labels = sorted({label for frame in table for label in frame[name].unique().to_pylist()})
    tested = _named_labels(name, labels, split(named)) if named else _test_labels(name, labels)
    trained = [label for label in labels if label not in tested]
    if not trained:
        raise InputError(f"--split {option} leaves no rows to train on. Name only the labels of the test rows.")
    return Rows(name, [*trained, None]), Rows(name, tested)  # rows without a label are counted as dropped, once


def _named_labels(name: str, labels: list[str], named: list[str]) -> list[str]:
    wanted = {folded(label_text(label)) for label in named}
    if absent := sorted(wanted - set(map(folded, labels))):
        raise InputError(f"No row has {listing(absent)} in column {name!r}. Give --split some of {listing(labels)}.")
    return [label for label in labels if folded(label) in wanted]


def _test_labels(name: str, labels: list[str]) -> list[str]:
    """The labels of the later of two stages. Yes and no answer the column's name, such as is_test or train."""
    if len(set(map(folded, labels))) == 1:
        raise InputError(f"Column {name!r} is {labels[0]!r} in every row, so it splits nothing off. Remove --split.")
    stages = {label: _stage(label) for label in labels}
    found = set(stages.values())
    if len(found) == 2 and -1 not in found:
        return [label for label in labels if stages[label] == max(found)]
    yes, no = ([label for label in labels if folded(label) in words] for words in (_YES, _NO))
    if yes and no and len(yes + no) == len(labels) and _stage(name) >= 0:
        return no if _stage(name) < 2 else yes
    raise InputError(
        f"Column {name!r} holds {listing(labels)}, which leaves open which rows are the test rows. Name their labels, "
        f'as in --split "{name}={max(reversed(labels), key=_stage)}", with commas between several. The rest train.'
    )


def _stage(text: str) -> int:
    """The place in `_STAGES` of a label or a name, such as "Training set" or "is_test"; -1 if it has none."""
    letters = re.sub(r"[\W_]", "", folded(text))
    matches = (re.fullmatch(f"(is|in)?({words})(set|data|cohort|sample)?", letters) for words in _STAGES)
    return next((place for place, match in enumerate(matches) if match), -1)
