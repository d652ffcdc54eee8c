"""How every pure function in the package is compiled, and at which precision it runs."""

import contextlib
import functools
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.extend.core import get_opaque_trace_state

from jaxinfo.errors import DataError

# XLA leaves AVX-512 unused by default, and splits its code into more parts than compile quickly.
# Only the outermost `jit` may have options.
_XLA_OPTIONS = {"xla_cpu_prefer_vector_width": 512, "xla_cpu_parallel_codegen_split_count": 4}
_MOST_MAPS = 48_000
_CHECK_SECONDS = 1.0
_next_check = 0.0
with jax.core.eval_context():
    _UNTRACED = get_opaque_trace_state()


def compiled[R](*, static: Sequence[str] = ()) -> Callable[[Callable[..., R]], Callable[..., R]]:
    """``jax.jit`` with full-precision products, which never rounds concrete float64 input.

    With JAX's 64-bit mode off, plain ``jit`` would quietly turn float64 arrays into float32.
    Here such a call runs in float64 and returns NumPy arrays. Inside a trace it follows the caller.
    """

    def decorate(function: Callable[..., R]) -> Callable[..., R]:
        @functools.wraps(function)
        def precise(*args: Any, **kwargs: Any) -> R:
            # A GPU would otherwise multiply float32 matrices in TF32.
            with jax.default_matmul_precision("highest"):
                return function(*args, **kwargs)

        nested = jax.jit(precise, static_argnames=tuple(static))
        outermost = jax.jit(precise, static_argnames=tuple(static), compiler_options=_XLA_OPTIONS)

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> R:
            if inside_a_trace():
                return nested(*args, **kwargs)
            _keep_room_for_code()
            if jax.enable_x64.value or not _wants_float64(jax.tree.leaves((args, kwargs))):
                return outermost(*args, **kwargs)
            with jax.enable_x64(True):
                return jax.device_get(outermost(*args, **kwargs))

        return call

    return decorate


def _keep_room_for_code() -> None:
    """XLA maps each CPU kernel into memory, and aborts the process at Linux's limit on maps.

    Some dozens of differently shaped models reach it, so compiled code is dropped before then.
    """
    global _next_check
    if sys.platform == "linux" and (now := time.monotonic()) > _next_check:
        _next_check = now + _CHECK_SECONDS
        if Path("/proc/self/maps").read_bytes().count(b"\n") > _MOST_MAPS:
            jax.clear_caches()


def inside_a_trace() -> bool:
    """Whether a JAX transformation is in progress."""
    return get_opaque_trace_state() != _UNTRACED


def _wants_float64(leaves: list[Any]) -> bool:
    types = {leaf.dtype for leaf in leaves if hasattr(leaf, "dtype")}
    return np.dtype("float64") in types or np.dtype("float32") not in types


@contextlib.contextmanager
def tracing_a_users_function(errors: Any = jax.errors.JAXTypeError) -> Iterator[None]:
    """Turn JAX's errors for code that it cannot trace into a DataError."""
    try:
        yield
    except errors as error:
        reason = str(error).splitlines()[0].rstrip(".")
        raise DataError(
            f"JAX cannot trace the function: {reason}. Check its arguments, and write it with "
            "jax.numpy, using jnp.where in place of `if`."
        ) from error


@dataclass(frozen=True)
class ByContent:
    """A user's function as a static argument that compares by what it computes.

    JAX would compare by identity. It would then compile again for each new lambda, and miss a
    change in a global variable that an old function reads.
    """

    function: Callable[..., Any] = field(compare=False)
    code: object

    @classmethod
    def of(cls, function: Callable[..., Any], *example: Any) -> ByContent:
        """For arguments like these."""
        if inside_a_trace():
            return cls(function, object())
        with tracing_a_users_function((TypeError, IndexError)):
            return cls(function, jax.jit(lambda *args: function(*args)).lower(*example).as_text())

    def __call__(self, *args: Any) -> Any:
        return self.function(*args)
