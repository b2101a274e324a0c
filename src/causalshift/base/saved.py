"""What a record declares about its place in a model file. A record is a frozen dataclass, and its fields are saved.

A field may say more, in `Annotated`:

- Text gives the lengths of an array or a list, which loading checks: "p, k". A length is a number, an attribute of the
  record (its value, or its length), one of the model's sizes below, or a sum of these. Any other name is a length that
  the record's fields share. "n < p" adds that the values are positions among p. Around another record, "q=positions"
  sets a size for that record and those inside it.
- One of the marks in this module.

The model's sizes are q columns of X, p numeric columns that they stand for, k responses, s raw scores and m
environments.

A record may have two methods. `is_sound()` says whether a loaded record meets what no declaration can state.
`for_file(rows, statistics)` returns the record to write in its place, given each environment's number of rows.
"""

from dataclasses import dataclass
from enum import Enum, auto


class Mark(Enum):
    """How a field is saved or checked."""

    NOT_SAVED = auto()  # it has its default after loading
    STATISTICS = auto()  # training rows can be solved from it, so it is None unless saved with `statistics=True`
    FINITE = auto()  # an array that holds neither NaN nor an infinity


@dataclass(frozen=True)
class Inherited:
    """The field is None, or repeats an earlier field of an enclosing record, such as "columns.features"."""

    path: str
