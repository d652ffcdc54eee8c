"""How every pure function in the package is compiled, and at which precision it runs."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import numpy as np

R = TypeVar("R")


def compiled(*, static: Sequence[str] = ()) -> Callable[[Callable[..., R]], Callable[..., R]]:
    """``jax.jit`` with full-precision products, which never rounds concrete float64 input.

    With JAX's 64-bit mode off, plain ``jit`` would quietly turn float64 arrays into float32.
    Here such a call runs in float64 and returns NumPy arrays. Traced input follows the caller.
    """

    def decorate(function: Callable[..., R]) -> Callable[..., R]:
        @functools.wraps(function)
        def precise(*args: Any, **kwargs: Any) -> R:
            # A GPU would otherwise multiply float32 matrices in TF32.
            with jax.default_matmul_precision("highest"):
                return function(*args, **kwargs)

        jitted = jax.jit(precise, static_argnames=tuple(static))

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> R:
            if jax.enable_x64.value or not _wants_float64(jax.tree.leaves((args, kwargs))):
                return jitted(*args, **kwargs)
            with jax.core.eval_context(), jax.enable_x64(True):
                return jax.device_get(jitted(*args, **kwargs))

        return call

    return decorate


def _wants_float64(leaves: list[Any]) -> bool:
    if any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
        return False
    types = {leaf.dtype for leaf in leaves if hasattr(leaf, "dtype")}
    return np.dtype("float64") in types or np.dtype("float32") not in types
