"""The files that a user names."""

import glob
import re
from collections import Counter
from collections.abc import Iterable
from os import PathLike
from os.path import commonpath
from pathlib import Path

from causalshift.base.errors import InputError
from causalshift.tables.parquet import holds_parquet

Paths = str | PathLike[str] | Iterable[str | PathLike[str]]


def expand(paths: Paths) -> list[Path]:
    """List existing files, with patterns such as *.csv and folders of Parquet files expanded."""
    return list(find_files(paths))


def find_files(paths: Paths) -> dict[Path, Path | None]:
    """Find the files that names, patterns and folders stand for, each with the folder that was named for it."""
    found: list[tuple[Path, Path | None]] = []
    for given in [paths] if isinstance(paths, str | PathLike) else paths:
        path = Path(given).expanduser()
        matches = [path] if path.exists() else [Path(match) for match in sorted(glob.glob(str(path)))]  # noqa: PTH207
        if not matches:
            raise InputError(f"There is no file {path}. Check the name and the folder.")
        for match in matches:
            if match.is_dir():
                found += [(file, match) for file in _parquet_files(match)]
            elif match.is_file():
                found.append((match, None))
            else:
                raise InputError(f"{match} is not an ordinary file. Name files, or a pattern such as 'data/*.csv'.")
    if not found:
        raise InputError("Name at least one file.")
    if twice := [path for path, count in Counter(path.resolve() for path, _ in found).items() if count > 1]:
        raise InputError(f"{twice[0]} is named twice, so its rows would count double. Name it once.")
    return dict(found)


def _parquet_files(folder: Path) -> list[Path]:
    """List the files of a Parquet folder at any depth, less its writer's own, such as _SUCCESS and .crc files."""
    if (folder / "_delta_log").exists() or (folder / ".hoodie").exists():
        raise InputError(f"{folder} is a Delta or Hudi table, whose files keep deleted rows. Export it as Parquet.")
    below = map(Path, sorted(glob.glob("**", root_dir=folder, recursive=True)))  # noqa: PTH207 (this skips hidden files)
    visible = (path for path in below if not any(name.startswith("_") and "=" not in name for name in path.parts))
    files = [folder / path for path in visible if (folder / path).is_file()]
    others = [file for file in files if file.stat().st_size and not holds_parquet(file)]
    if others or not files:
        cause = f"{others[0]} is not Parquet" if others else "it has no files"
        raise InputError(
            f"{folder} is not a folder of Parquet files: {cause}. Name files, or a pattern such as 'data/*.csv'."
        )
    return files


def file_labels(paths: Iterable[Path]) -> dict[Path, str]:
    """Label each resolved path with its name less the ending or, where those repeat, its path from a common folder."""
    paths = list(dict.fromkeys(paths))
    labels = [re.sub(r"\.\w+(\.(gz|bz2|zst|lz4))?$", "", path.absolute().name) for path in paths]
    if len(set(labels)) < len(labels):
        root = commonpath([path.absolute() for path in paths])
        labels = [path.absolute().relative_to(root).as_posix() for path in paths]
    return {path.resolve(): label for path, label in zip(paths, labels, strict=True)}
