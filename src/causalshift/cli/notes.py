"""What a command says of the rows and cells that its table lacked."""

from collections import Counter

from causalshift.base.errors import counted, listing
from causalshift.cli.printing import note
from causalshift.tables.gaps import GapCounts

_MOST_COLUMNS = 10

NO_ENVIRONMENT = "No environment column was found, so all rows count as one. Name it with --environment."


def report_reading(dropped: Counter[str], gaps: GapCounts, fate: str = "Dropped") -> None:
    """Count the rows left out by environment, and the gaps and new categories by column."""
    if dropped:
        counts = ", ".join(f"{label}: {count:,}" for label, count in sorted(dropped.items()))
        note(f"{fate} {counted(dropped.total(), 'row')} with missing values ({counts}).")
    for path, names in gaps.absent.items():
        note(f"Warning: {path} has no column {listing(names)}, which counts as missing in all of its rows.")
    if gaps.missing:
        counts = _joined([f"{name}: {count:,}" for name, count in gaps.missing.most_common()])
        note(f"Kept the rows with gaps in the predictors: {counted(gaps.missing.total(), 'missing cell')} ({counts}).")
    if gaps.unseen:
        rows: Counter[str] = Counter()
        examples: dict[str, str] = {}
        for (name, label), count in gaps.unseen.most_common():
            rows[name] += count
            examples.setdefault(name, label)
        counts = _joined([f"{name}: {counted(n, 'row')}, such as {examples[name]!r}" for name, n in rows.items()], "; ")
        note(f"Categories that training did not have are treated as unknown ({counts}). Check their spelling.")


def _joined(items: list[str], separator: str = ", ") -> str:
    shown = separator.join(items[:_MOST_COLUMNS])
    return shown if len(items) <= _MOST_COLUMNS else f"{shown} and {counted(len(items) - _MOST_COLUMNS, 'more column')}"
