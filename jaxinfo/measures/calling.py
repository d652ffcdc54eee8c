"""What every public measure shares: array-like arguments, a choice of base, and checks."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxinfo.backend.compiling import compiled, inside_a_trace
from jaxinfo.backend.threads import on_cpu, on_threads
from jaxinfo.errors import DataError

# Probabilities that were printed to two decimals still pass.
_ROUNDING = 0.021
_BATCH_NUMBERS = 2**17


def measure(
    *, static: Sequence[str] = (), compares: bool = False, **axes: int
) -> Callable[[Callable], Callable[..., Any]]:
    """Compile a measure, and check its concrete arguments.

    Args:
        compares: its two distributions, `p` and `q`, are over the same outcomes.
        axes: for each argument that is a distribution, how many last axes it sums to 1 over.
    """

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        signature = inspect.signature(function)

        @compiled(static=static)
        def checked(**arguments: Any) -> tuple[Any, dict[str, Array]]:
            arguments |= {
                name: arguments[name].astype(jnp.result_type(arguments[name], 0.0)) for name in axes
            }
            valid = {name: _is_distribution(arguments[name], axes[name]) for name in axes}
            return function(**arguments), valid

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            given = signature.bind(*args, **kwargs).arguments
            arrays = {k: v if k in static else as_arrays(v) for k, v in given.items()}
            if is_concrete(base := arrays.get("base")) and base is not None and not base > 1:
                raise DataError(f"`base` must be greater than 1, as 2 is for bits, not {base}.")
            for name, count in axes.items():
                if np.ndim(arrays[name]) < count:
                    raise DataError(f"`{name}` must have at least {count} axes.")
            if compares:
                _require_same_outcomes(*(given[name] for name in axes))
            try:
                result, valid = _in_batches(checked, arrays, axes)
            except (TypeError, ValueError) as error:
                reason = str(error).splitlines()[0]
                raise DataError(
                    f"The arguments of {function.__name__} do not fit: {reason}"
                ) from error
            for name in axes:
                require(
                    valid[name],
                    f"`{name}` must be probabilities: zero or more, and summing to 1 over its last "
                    f"{f'{axes[name]} axes' if axes[name] > 1 else 'axis'}.",
                )
            if is_concrete(result):
                defined = not any(np.isnan(part).any() for part in jax.tree.leaves(result))
                require(defined, f"{function.__name__} is not defined for these arguments.")
            return result

        return call

    return decorate


def as_arrays(value: Any) -> Any:
    """Lists, frames and numbers as arrays, also within a family's parameters."""
    if value is None or isinstance(value, jax.Array) or callable(value):
        return value
    if hasattr(value, "_make"):
        return value._make(map(as_arrays, value))
    return np.asarray(value) if is_concrete(value) else jnp.asarray(value)


def is_concrete(value: Any) -> bool:
    """Whether it holds no tracer."""
    return not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value))


def require(holds: Any, message: str) -> None:
    """Raise unless a condition holds. Under a trace it cannot be known."""
    if is_concrete(holds) and not np.all(holds):
        raise DataError(message)


def in_base(nats: Any, base: Any) -> Any:
    """From nats to another unit, such as bits for a base of 2."""
    return nats if base is None else nats / jnp.log(base).astype(jnp.result_type(nats))


def _in_batches(function: Callable, arrays: dict[str, Any], axes: dict[str, int]) -> Any:
    """On a CPU, a large NumPy batch goes a cache-sized part at a time, on every core."""
    tables = [arrays[name] for name in axes]
    batched = all(
        isinstance(table, np.ndarray) and table.ndim > count and table.shape == tables[0].shape
        for table, count in zip(tables, axes.values(), strict=True)
    )
    large = tables and batched and tables[0].size > 8 * _BATCH_NUMBERS
    if not (large and on_cpu() and set(arrays) <= {*axes, "base"}) or inside_a_trace():
        return function(**arrays)
    count, step = len(tables[0]), max(1, _BATCH_NUMBERS // tables[0][0].size)

    def part(first: int) -> Any:
        # The last part overlaps the one before, so that all have one shape.
        start = min(first, count - step)
        some = {name: arrays[name][start : start + step] for name in axes}
        found, valid = jax.device_get(function(**arrays | some))
        return jax.tree.map(lambda a: a[first - start :], found), jax.tree.map(np.atleast_1d, valid)

    parts = [part(0), *on_threads(part, range(step, count, step))]  # the first one compiles
    return jax.tree.map(lambda *pieces: np.concatenate(pieces), *parts)


def _require_same_outcomes(p: Any, q: Any) -> None:
    if np.shape(as_arrays(p))[-1] != np.shape(as_arrays(q))[-1]:
        raise DataError("`p` and `q` must have the same number of outcomes.")
    if hasattr(p, "axes") and hasattr(q, "axes") and not p.axes[-1].equals(q.axes[-1]):
        raise DataError(
            "`p` and `q` label their outcomes differently. Align them, as with reindex."
        )


def _is_distribution(p: Array, axes: int) -> Array:
    totals = jnp.sum(jnp.where(p >= 0, p, jnp.nan), axis=tuple(range(-axes, 0)))
    return jnp.all(jnp.abs(totals - 1) < _ROUNDING)
