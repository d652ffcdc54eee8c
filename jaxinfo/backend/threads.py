"""Sharing the CPU's cores among NumPy, BLAS and compiled code."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
from threadpoolctl import ThreadpoolController

from jaxinfo.memory import cores

_AWKWARD_SIZES = range(32, 1500)
_LIMITING = threading.Lock()


def on_cpu() -> bool:
    """Whether JAX computes on the CPU."""
    return jax.default_backend() == "cpu"


def on_threads(function: Callable[[Any], Any], parts: Sequence[Any]) -> list[Any]:
    """`function` of each part, on every core. A part should be a millisecond's work or more."""
    if len(parts) < 2 or (workers := min(cores(), len(parts))) < 2:
        return [function(part) for part in parts]
    with ThreadPoolExecutor(workers) as pool:
        return list(pool.map(_at_this_precision(function), parts))


def alongside(background: Callable[[], Any], foreground: Callable[[], Any]) -> Any:
    """The result of `foreground`, run while another thread compiles what will be needed next."""
    with ThreadPoolExecutor(1) as pool:
        pool.submit(_at_this_precision(background))
        return foreground()


def runs_in_cache(rows: int, width: int, numbers: int = 2**16) -> list[slice]:
    """Runs of a table's rows that each hold about this many `numbers`, to fit in a CPU's cache."""
    step = max(1, numbers // width)
    return [slice(first, min(rows, first + step)) for first in range(0, rows, step)]


@contextlib.contextmanager
def one_blas_thread(size: int | None = None) -> Iterator[None]:
    """A context for light linear algebra. Idle BLAS threads spin, on the cores that XLA needs.

    Args:
        size: of the matrices, if known. Tiny ones start no thread, and huge ones gain by them.
    """
    with contextlib.ExitStack() as undo:
        # BLAS has one setting for the process. A second thread would save the first one's limit
        # as the user's, so it goes without.
        if (size is None or size in _AWKWARD_SIZES) and _LIMITING.acquire(blocking=False):
            undo.callback(_LIMITING.release)
            undo.enter_context(_thread_pools().limit(limits=1, user_api="blas"))
        yield


@functools.cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def _at_this_precision(function: Callable[..., Any]) -> Callable[..., Any]:
    """JAX's 64-bit mode belongs to a thread, so a worker takes on its caller's."""
    wide = jax.enable_x64.value

    def call(*arguments: Any) -> Any:
        with jax.enable_x64(wide):
            return function(*arguments)

    return call
