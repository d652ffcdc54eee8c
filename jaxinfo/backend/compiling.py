"""How every pure function in the package is compiled, and at which precision it runs."""

import functools
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from weakref import WeakSet

import jax
import numpy as np
from jax.extend.core import get_opaque_trace_state

# XLA leaves AVX-512 unused by default, and splits its code into more parts than compile quickly.
# Only the outermost `jit` may have options.
_XLA_OPTIONS = {"xla_cpu_prefer_vector_width": 512, "xla_cpu_parallel_codegen_split_count": 4}
_MOST_MAPS = 48_000
_LEAST_MAPS_TO_FREE = 2_000
_CHECK_SECONDS = 1.0
_next_check, _maps_left = 0.0, 0
_jitted: WeakSet[Any] = WeakSet()
with jax.core.eval_context():
    _UNTRACED = get_opaque_trace_state()


def compiled[R](*, static: Sequence[str] = ()) -> Callable[[Callable[..., R]], Callable[..., R]]:
    """``jax.jit`` with full-precision products, which is also `keeping_float64`."""

    def decorate(function: Callable[..., R]) -> Callable[..., R]:
        @functools.wraps(function)
        def precise(*args: Any, **kwargs: Any) -> R:
            # A GPU would otherwise multiply float32 matrices in TF32.
            with jax.default_matmul_precision("highest"):
                return function(*args, **kwargs)

        nested = jax.jit(precise, static_argnames=tuple(static))
        jitted = jax.jit(precise, static_argnames=tuple(static), compiler_options=_XLA_OPTIONS)
        _jitted.add(jitted)
        outermost = keeping_float64(jitted)

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> R:
            if inside_a_trace():
                return nested(*args, **kwargs)
            _keep_room_for_code()
            return outermost(*args, **kwargs)

        return call

    return decorate


def keeping_float64[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Never round concrete float64 input, as JAX does when its 64-bit mode is off.

    Such a call runs in float64 and returns NumPy arrays. Inside a trace it follows the caller.
    """

    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        if jax.enable_x64.value or inside_a_trace() or not _wants_float64((args, kwargs)):
            return function(*args, **kwargs)
        with jax.enable_x64(True):
            return jax.device_get(function(*args, **kwargs))

    return call


def inside_a_trace() -> bool:
    """Whether a JAX transformation is in progress."""
    return get_opaque_trace_state() != _UNTRACED


def _wants_float64(arguments: object) -> bool:
    types = {leaf.dtype for leaf in jax.tree.leaves(arguments) if hasattr(leaf, "dtype")}
    return np.dtype("float64") in types or np.dtype("float32") not in types


def _keep_room_for_code() -> None:
    """XLA maps each CPU kernel into memory, and aborts the process at Linux's limit on maps.

    Some dozens of differently shaped models reach it, so our own compiled code is dropped first.
    """
    global _next_check, _maps_left
    if sys.platform == "linux" and (now := time.monotonic()) > _next_check:
        _next_check = now + _CHECK_SECONDS
        if _count_maps() > max(_MOST_MAPS, _maps_left + _LEAST_MAPS_TO_FREE):
            for function in list(_jitted):
                function.clear_cache()
            _maps_left = _count_maps()


def _count_maps() -> int:
    return Path("/proc/self/maps").read_bytes().count(b"\n")
