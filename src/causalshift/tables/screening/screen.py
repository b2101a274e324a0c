"""One pass over a table's numeric columns, batch by batch, that ends in an error if some values are no measurements."""

import math
import shlex
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from causalshift.base.arrays import Floats, Integers, rows_by_code
from causalshift.base.errors import InputError, counted, listing
from causalshift.base.labels import Label, Labelled, encode_labels
from causalshift.tables.screening.codes import Extremes, extremes_of
from causalshift.tables.screening.identifiers import is_identifier
from causalshift.tables.screening.outliers import MOST_RESPONSES, Tails, find_outliers, tails_of
from causalshift.tables.screening.subtotals import find_subtotal
from causalshift.tables.screening.units import find_other_units

_SAMPLED_ROWS = 100  # of each environment, to judge units and outliers by
_SAMPLED_CELLS = 2**23
_SUBTOTAL_ROWS = 100_000  # at the start of a file
_SUBTOTAL_COLUMNS = 6


@dataclass(frozen=True)
class Remedies:
    """What to advise, in the words of the interface that the user has."""

    missing: str  # with fields for the codes, and for the value of the option
    exclude: str  # with a field for the column
    trust: str


IN_COMMANDS = Remedies(
    missing="Say so with --missing {option}",
    exclude="Leave it out with --exclude {!r}, or name it in --features if it is a predictor.",
    trust="add --trust-values",
)
IN_PYTHON = Remedies(
    missing="Replace {codes} with NaN",
    exclude="Drop {!r} from X or, if it is a predictor, pass trust_values=True.",
    trust="pass trust_values=True",
)


@dataclass
class Screen:
    """Sees batches, and then `check` refuses what they showed. Screens of a table's parts add up.

    Attributes
    ----------
    responses : collection of str
        The columns that are y.
    unnamed : collection of str
        The predictors that the user did not name, which must not be identifiers.
    weights : collection of str
        Weights and exposures. They may take any value, and a large one explains a large response.
    compare_units : bool
        False where environments may differ in any way, as test environments may.
    """

    remedies: Remedies
    responses: Collection[str] = ()
    unnamed: Collection[str] = ()
    weights: Collection[str] = ()
    compare_units: bool = True
    names: list[str] = field(default_factory=list)  # of the columns of `sample` and of the rows in `tails`
    tails: dict[str, Tails] = field(default_factory=dict)
    extremes: dict[str, Extremes] = field(default_factory=dict)
    sample: list[tuple[Label, Floats]] = field(default_factory=list)  # some rows of each environment
    sampled: Counter[Label] = field(default_factory=Counter)

    def __add__(self, other: "Screen") -> "Screen":
        names = self.extremes | other.extremes
        extremes = {name: self.extremes.get(name, Extremes()) + other.extremes.get(name, Extremes()) for name in names}
        added = replace(self, extremes=extremes, sample=list(self.sample), sampled=self.sampled.copy())
        added.names, added.tails = self.names or other.names, dict(self.tails)
        for name, tails in other.tails.items():
            added._add_tails(name, tails)
        for label, rows in other.sample:
            added._keep(label, rows)
        return added

    def see(
        self, columns: Mapping[str, Floats], environments: Labelled, place: Callable[[int], str], *, first: bool
    ) -> None:
        """Take in a batch. `place` names the row at a position, and `first` marks the start of a file."""
        measured = {name: values for name, values in columns.items() if name not in self.weights}
        if not measured:
            return
        self.names = list(columns)
        if first:
            self._refuse_subtotals(measured, environments.codes, place)
            for name in self.unnamed:
                if name in columns and is_identifier(columns[name]):
                    raise InputError(
                        f"Column {name!r} looks like a row number or an identifier: its whole numbers never repeat. "
                        f"New rows would lie outside its range. {self.remedies.exclude.format(name)}"
                    )
        for name, values in measured.items():
            self.extremes[name] = self.extremes.get(name, Extremes()) + extremes_of(values, place)
        for name in [name for name in measured if name in self.responses][:MOST_RESPONSES]:
            self._add_tails(name, tails_of(columns[name], columns, place))
        self._take_sample(columns, environments)

    def check(self) -> None:
        """Refuse a missing-value code, an environment in other units, or a few wild values of a response."""
        for name, extremes in self.extremes.items():
            if codes := extremes.apart():
                raise self._code_error(name, extremes, codes)
        if not self.sample:
            return
        sample = np.concatenate([rows for _, rows in self.sample])
        if self.compare_units:
            self._refuse_other_units(sample)
        self._refuse_outliers(sample)

    def _add_tails(self, name: str, tails: Tails) -> None:
        self.tails[name] = self.tails[name] + tails if name in self.tails else tails

    def _refuse_outliers(self, sample: Floats) -> None:
        for name, tails in self.tails.items():
            if found := find_outliers(tails, sample, self.names.index(name)):
                also = [
                    f" So does {value:g} ({place})." for value, place in zip(found.values, found.places, strict=True)
                ]
                raise InputError(
                    f"{found.places[0]}, column {name!r}: {found.values[0]:g} looks like a typing error, such as a "
                    f"lost decimal point.{''.join(also[1:])} The other values lie from {found.low:g} to "
                    f"{found.high:g}, and all together would count for less in a fit or a score. Correct or remove "
                    f"{'these rows' if also[1:] else 'the row'} or, if the values are real, {self.remedies.trust}."
                )

    def _code_error(self, name: str, extremes: Extremes, codes: list[float]) -> InputError:
        seen, written = extremes.codes[codes[0]], [repr(code).removesuffix(".0") for code in codes]
        option = written
        if any(other.low <= codes[0] <= other.high for other in self.extremes.values()):  # there it may be real
            option = [f"{name}={code}" for code in written]
        remedy = self.remedies.missing.format(codes=", ".join(written), option=shlex.quote(",".join(option)))
        return InputError(
            f"{seen.place}, column {name!r}: {written[0]} looks like a code for a missing value. It is in "
            f"{counted(seen.count, 'row')}, and the others lie from {extremes.low:g} to {extremes.high:g}. "
            f"{remedy} or, if the values are real, {self.remedies.trust}."
        )

    def _refuse_subtotals(self, columns: Mapping[str, Floats], codes: Integers, place: Callable[[int], str]) -> None:
        names = sorted(columns, key=lambda name: name not in self.responses)[:_SUBTOTAL_COLUMNS]
        values = np.column_stack([columns[name][:_SUBTOTAL_ROWS] for name in names])
        if (row := find_subtotal(values, codes[:_SUBTOTAL_ROWS])) is not None:
            raise InputError(
                f"{place(row)}: its numbers are the sums of other rows, so this looks like a subtotal or totals row. "
                f"Remove all such rows or, if it is an observation, {self.remedies.trust}."
            )

    def _take_sample(self, columns: Mapping[str, Floats], environments: Labelled) -> None:
        wanted = [code for code, label in enumerate(environments.labels) if self.sampled[label] < _SAMPLED_ROWS]
        room = _SAMPLED_CELLS // len(columns) - self.sampled.total()
        if not wanted or room <= 0:
            return
        members, quota = rows_by_code(environments.codes), min(_SAMPLED_ROWS, max(room // len(wanted), 10))
        # Evenly spaced rows, since a file may be sorted by some column.
        chosen = [members[code][:: math.ceil(len(members[code]) / quota)] for code in wanted]
        rows = np.concatenate(chosen)
        values = np.column_stack([column[rows] for column in columns.values()])
        pieces = np.split(values, np.cumsum([len(each) for each in chosen])[:-1])
        for code, piece in zip(wanted, pieces, strict=True):
            self._keep(environments.labels[code], piece)

    def _keep(self, label: Label, rows: Floats) -> None:
        if self.sampled[label] < _SAMPLED_ROWS:
            self.sample.append((label, rows))
            self.sampled[label] += len(rows)

    def _refuse_other_units(self, sample: Floats) -> None:
        names = [name for name in self.names if name not in self.weights]
        values = sample[:, [name not in self.weights for name in self.names]]
        environments = encode_labels([label for label, _ in self.sample], "environment")
        codes = np.repeat(environments.codes, [len(rows) for _, rows in self.sample])
        is_response = np.array([name in self.responses for name in names])
        if found := find_other_units(values, codes, is_response):
            size = f"{found.factor:,.0f} times larger" if found.factor > 1 else f"{1 / found.factor:,.0f} times smaller"
            raise InputError(
                f"Column {names[found.column]!r} seems to be in other units in the environment "
                f"{listing((environments.labels[code] for code in found.odd), 5)}: its values are about "
                f"{size} than elsewhere. Convert them or, if the values are real, {self.remedies.trust}."
            )
