"""A progress bar on stderr."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress(title: str, total: float, show: bool | None) -> Iterator[Callable[[float], None]]:
    """Yields a function that advances the bar. With `show` None, it appears in terminals and notebooks only."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    live = console.is_terminal or console.is_jupyter
    with Progress(
        console=console, transient=live, disable=not (live if show is None else show), redirect_stdout=False
    ) as bar:
        task = bar.add_task(title, total=total)
        yield lambda amount: bar.advance(task, amount)
