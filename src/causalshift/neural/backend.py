"""JAX, with a compile cache on disk."""

from collections.abc import Callable
from typing import Any

from platformdirs import user_cache_path

from causalshift.data.errors import require

jax = require("jax", "neural")
optax = require("optax", "neural")
jnp = jax.numpy

if jax.config.jax_compilation_cache_dir is None:  # the user's own choice of folder stands
    jax.config.update("jax_compilation_cache_dir", str(user_cache_path("causalshift") / "jax"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)


def compiled(function: Callable[..., Any]) -> Any:
    """On a CPU, LLVM's higher optimisation levels double the compile time of these small networks for little."""
    options = {"xla_backend_optimization_level": 1} if jax.default_backend() == "cpu" else None
    return jax.jit(function, compiler_options=options)
