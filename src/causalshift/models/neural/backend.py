"""JAX, with a cache on disk for our own compilations alone."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import RLock
from typing import Any

import numpy as np
from platformdirs import user_cache_path

from causalshift.base.errors import require

jax = require("jax", "neural")
optax = require("optax", "neural")
jnp = jax.numpy
_compilation_cache = require("jax.experimental.compilation_cache.compilation_cache", "neural")

_SHORTEST_CACHED = 0.1  # seconds of compiling; JAX's default of 1 would leave out most of our programs
_compiling = RLock()


@contextmanager
def compiling() -> Iterator[None]:
    """Let one thread at a time compile, with the results cached in the user's cache folder.

    JAX's cache options hold for the whole process, so they are changed only for as long as the block lasts.
    If the user has chosen a folder, they are not touched at all.
    """
    with _compiling:
        if jax.config.jax_compilation_cache_dir is not None:
            yield
            return
        shortest = jax.config.jax_persistent_cache_min_compile_time_secs
        try:
            _set_cache(str(user_cache_path("causalshift") / "jax"), _SHORTEST_CACHED)
            yield
        finally:
            _set_cache(None, shortest)


def _set_cache(folder: str | None, shortest: float) -> None:
    jax.config.update("jax_compilation_cache_dir", folder)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", shortest)
    # JAX reads the folder once, and would go on writing there whatever the option says later.
    _compilation_cache.reset_cache()


class Program:
    """A jitted function that compiles inside `compiling`, once for each set of argument shapes.

    With `quick`, a CPU skips LLVM's higher optimisation levels, which double the compile time of a training loop
    and gain little.
    """

    def __init__(self, function: Callable[..., Any], *, quick: bool = False) -> None:
        options = {"xla_backend_optimization_level": 1} if quick and jax.default_backend() == "cpu" else None
        self._jitted = jax.jit(function, compiler_options=options)
        self._compiled: dict[tuple[tuple[int, ...], ...], Callable[..., Any]] = {}

    def __call__(self, *arguments: Any) -> Any:
        """Run the function. Arguments of the same shapes must have the same types."""
        shapes = tuple(np.shape(array) for array in jax.tree.leaves(arguments))
        if shapes not in self._compiled:
            # A GPU would otherwise multiply with 10 bits, and predict up to 0.2% away from a CPU.
            with compiling(), jax.default_matmul_precision("highest"):
                if shapes not in self._compiled:  # another thread may have got there first
                    self._compiled[shapes] = self._jitted.lower(*arguments).compile()
        return self._compiled[shapes](*arguments)
