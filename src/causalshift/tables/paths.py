"""The files that a user names."""

import glob
import re
from collections import Counter
from collections.abc import Iterable
from os import PathLike
from os.path import commonpath
from pathlib import Path

from causalshift.base.errors import InputError

Paths = str | PathLike[str] | Iterable[str | PathLike[str]]


def expand(paths: Paths) -> list[Path]:
    """Existing files, with patterns such as *.csv expanded."""
    found: list[Path] = []
    for given in [paths] if isinstance(paths, str | PathLike) else paths:
        path = Path(given).expanduser()
        matches = [path] if path.exists() else [Path(match) for match in sorted(glob.glob(str(path)))]  # noqa: PTH207
        if not matches:
            raise InputError(f"There is no file {path}. Check the name and the folder.")
        found += matches
    if not found:
        raise InputError("Name at least one file.")
    if others := [path for path in found if not path.is_file()]:
        raise InputError(f"{others[0]} is not an ordinary file. Name files, or a pattern such as 'data/*.csv'.")
    if twice := [path for path, count in Counter(path.resolve() for path in found).items() if count > 1]:
        raise InputError(f"{twice[0]} is named twice, so its rows would count double. Name it once.")
    return found


def file_labels(paths: list[Path]) -> dict[Path, str]:
    """By resolved path: the name without its ending or, where those repeat, the path from the common folder."""
    labels = [re.sub(r"\.\w+(\.(gz|bz2|zst|lz4))?$", "", path.name) for path in paths]
    if len(set(labels)) < len(labels):
        root = commonpath([path.absolute() for path in paths])
        labels = [path.absolute().relative_to(root).as_posix() for path in paths]
    return {path.resolve(): label for path, label in zip(paths, labels, strict=True)}
