"""Running a kernel over many orbits, and dealing with those that floating point spoils."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxinfo.backend.compiling import compiled
from jaxinfo.backend.functions import Traced
from jaxinfo.backend.precision import in_float64
from jaxinfo.chaos.kernels import is_stuck
from jaxinfo.core.draws import uniforms
from jaxinfo.errors import DataError, EstimationError, OrbitWarning, require_count, warn
from jaxinfo.measures.calling import as_arrays, is_concrete
from jaxinfo.memory import require_memory

_DITHER = 2.0**-44


@in_float64
def follow(
    kernel: Callable,
    f: Callable,
    x0: Any,
    steps: int,
    parameters: Any,
    transient: int,
    *,
    vector: bool | None = None,
    kept: int = 1,
) -> Any:
    """The kernel's result for each orbit, with the orbits' axes first.

    Args:
        vector: whether the last axis of `x0` is one state; by default the map decides.
        kept: how many numbers the kernel returns for each coordinate.
    """
    counts = require_count(steps, "steps"), require_count(transient, "transient", least=0)
    given = () if parameters is None else parameters
    x0, *settings = map(_floats, (x0, *(given if isinstance(given, tuple) else [given])))
    vector = _acts_on_vectors(f, x0, settings) if vector is None else vector
    state = x0.shape[x0.ndim - vector :]
    batch = np.broadcast_shapes(x0.shape[: x0.ndim - vector], *(s.shape for s in settings))
    require_memory(
        np.prod([*batch, *state, kept], dtype=float), "These orbits", "Take fewer steps."
    )
    xp = np if is_concrete((x0, settings)) else jnp
    x0 = xp.broadcast_to(x0, batch + state).reshape(-1, *state)
    settings = [xp.broadcast_to(setting, batch).ravel() for setting in settings]
    function = Traced.of(f, x0[0], *(setting[0] for setting in settings))
    run = functools.partial(_run, kernel, function, counts)
    found: Any
    found, stuck, lost = run(False, x0, settings)
    if is_concrete(found):
        found = _repaired(np.array(found), np.asarray(stuck), np.asarray(lost), run, x0, settings)
    return found.reshape(batch + found.shape[1:])[()]


def _floats(values: Any) -> Any:
    values = as_arrays(values)
    if not is_concrete(values):
        return values.astype(float)
    if values.dtype.kind not in "fiu" or not values.size or not np.isfinite(values).all():
        raise DataError("Starting points and parameters must be finite numbers.")
    return np.asarray(values, dtype=float)


def _acts_on_vectors(f: Callable, x0: Any, settings: list[Any]) -> bool:
    """Whether the last axis holds the coordinates of one state, rather than separate starts."""
    if x0.ndim == 0:
        return False
    others = [jax.ShapeDtypeStruct((), float)] * len(settings)
    try:
        if jax.eval_shape(f, jax.ShapeDtypeStruct((), float), *others).shape:
            return True
    except TypeError, IndexError, ValueError:
        return True
    if not is_concrete((x0, settings)):
        return False
    # A map such as x + mean(x) runs on one number too, but then computes something else.
    probe = x0.reshape(-1, x0.shape[-1])[0] + np.linspace(0, 1e-3, x0.shape[-1])
    first = [s.flat[0] for s in settings]
    try:
        together, apart = _both_ways(
            *(Traced.of(f, x, *first) for x in (probe, probe[0])), probe, first
        )
    except TypeError, ValueError:
        return False
    return is_concrete(apart) and not np.allclose(together, apart, 1e-12, 0, equal_nan=True)


@compiled()
def _both_ways(
    of_vector: Traced, of_number: Traced, x: Array, settings: list[Array]
) -> tuple[Array, Array]:
    return of_vector(x, *settings), jax.vmap(lambda x: of_number(x, *settings))(x)


@compiled(static=["kernel", "counts", "dithered"])
def _run(
    kernel: Callable, f: Traced, counts: tuple, dithered: bool, x0: Array, settings: list[Array]
) -> tuple[Array, Array, Array]:
    def one(x: Array, settings: list[Array]) -> tuple[Array, Array, Array]:
        def advance(x: Array, t: Any) -> Array:
            moved = jnp.asarray(f(x, *settings), x.dtype)
            if moved.shape != x.shape:
                raise DataError(f"The map takes a state of shape {x.shape} to {moved.shape}.")
            # Shrinking toward zero keeps a state within [0, 1].
            return (
                moved * (1 - _DITHER * uniforms(jnp.uint64(1), jnp.asarray(t)))
                if dithered
                else moved
            )

        x = jax.lax.fori_loop(0, counts[1], lambda t, x: advance(x, -1 - t), x)
        found, last = kernel(advance, x, counts[0])
        lost = ~jnp.isfinite(last).all() | ~jnp.all(found < jnp.inf)
        stuck = ~lost & is_stuck(advance, last)
        return jnp.where(stuck | lost, jnp.nan, found), stuck, lost

    return jax.vmap(one)(x0, settings)


def _repaired(
    found: np.ndarray, stuck: np.ndarray, lost: np.ndarray, run: Callable, x0: Any, settings: list
) -> np.ndarray:
    """A collapsed orbit is followed again with noise in its last bits."""
    notes, failed = [], stuck.copy()
    if stuck.any():
        found[stuck], again, gone = run(True, x0[stuck], [setting[stuck] for setting in settings])
        failed[stuck] = np.asarray(again) | np.asarray(gone)
    for marks, what in [
        (
            stuck & ~failed,
            "collapsed in floating point and were followed again with noise of 1e-13",
        ),
        (failed, "collapsed onto an unstable cycle, and have no result"),
        (lost, "diverged, and have no result"),
    ]:
        if marks.any():
            notes.append(f"{marks.sum():,} of {len(marks):,} orbits {what}.")
    if (failed | lost).all():
        raise EstimationError(f"{' '.join(notes)} Try another start, or other parameters.")
    if notes:
        warn(" ".join(notes), OrbitWarning)
    return found
