"""Files that appear whole or not at all."""

import os
import secrets
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from causalshift.base.errors import InputError


def check_output(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any work is done, a path that cannot be written or would replace an input."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file to write.")
    if not path.parent.is_dir():
        raise InputError(f"The folder {path.parent} does not exist. Create it, or write elsewhere.")
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not an ordinary file. Name a file to write.")
    if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
        raise InputError(f"{path} is also an input, and would be overwritten. Choose another name.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path that takes the place of `path` if the block succeeds.

    A file that is replaced keeps its permissions, and the scratch file has them from the start.
    """
    check_output(path)
    path = path.resolve()
    scratch = path.with_name(f".{secrets.token_hex(6)}-{path.name[-100:]}")
    mode = stat.S_IMODE(path.stat().st_mode) if path.exists() else None
    try:
        scratch.touch(0o666 if mode is None else mode | 0o600)
        if mode is None:
            mode = stat.S_IMODE(scratch.stat().st_mode)  # what the umask allows
        yield scratch
        with scratch.open("r+b") as file:
            os.fsync(file.fileno())
        scratch.chmod(mode)  # a writer may have put a file of its own in the scratch file's place
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
