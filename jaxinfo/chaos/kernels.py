"""Following one orbit. Each kernel takes ``advance(x, t)``, and returns its result and last x."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

type Advance = Callable[[Array, Any], Array]
# A tangent is rescaled this often, which leaves room for derivatives from 1e-38 to 1e38.
_RUN = 8
_LONGEST_CYCLE = 64
_LEAST_EXPANSION = 0.05


def states(advance: Advance, x: Array, steps: int) -> tuple[Array, Array]:
    """The start, and each state after it."""
    last, later = jax.lax.scan(lambda x, t: (advance(x, t),) * 2, x, jnp.arange(steps))
    return jnp.concatenate([x[None], later]), last


def exponent(advance: Advance, x: Array, steps: int) -> tuple[Array, Array]:
    """The mean log growth of a tangent, with one logarithm in all."""

    def run(first: Any, count: int, carry: tuple[Array, ...]) -> tuple[Array, ...]:
        x, tangent, doublings = carry
        for offset in range(count):
            x, tangent = _push(advance, x, tangent, first + offset)
        # Reading and writing a float's exponent bits vectorises, as a logarithm does not.
        bits = jax.lax.bitcast_convert_type(jnp.max(jnp.abs(tangent)), jnp.int64) >> 52
        factor = jax.lax.bitcast_convert_type((2046 - bits) << 52, jnp.float64)
        return x, tangent * factor, doublings + bits - 1023

    runs, start = steps // _RUN, (x, _any_direction(x), jnp.int64(0))
    carry = jax.lax.fori_loop(0, runs, lambda i, carry: run(i * _RUN, _RUN, carry), start)
    x, tangent, doublings = run(runs * _RUN, steps % _RUN, carry)
    return (doublings * jnp.log(2.0) + jnp.log(_length(tangent))) / steps, x


def log_sensitivities(advance: Advance, x: Array, steps: int) -> tuple[Array, Array]:
    """log |dx_t/dx_0| for t from 1; in several dimensions, for a change of the first coordinate."""

    def step(carry: tuple[Array, Array], t: Array) -> tuple[tuple[Array, Array], Array]:
        x, tangent = _push(advance, *carry, t)
        length = _length(tangent)
        return (x, tangent / jnp.where(length > 0, length, 1)), jnp.log(length)

    first = jnp.eye(x.size)[0].reshape(x.shape)
    (x, _), growth = jax.lax.scan(step, (x, first), jnp.arange(steps))
    return jnp.cumsum(growth), x


def spectrum(advance: Advance, x: Array, steps: int) -> tuple[Array, Array]:
    """The mean log growth of each of a full set of tangents, kept orthonormal."""
    rank = jnp.arange(x.size)

    def orthogonalise(k: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        # Modified Gram-Schmidt vectorises over orbits, as LAPACK's QR does not.
        frame, logs = carry
        length = _length(frame[k])
        unit = frame[k] / jnp.where(length > 0, length, 1)
        frame -= jnp.where(rank > k, jnp.sum(frame * unit[None], axis=1), 0)[:, None] * unit[None]
        return frame.at[k].set(unit), logs.at[k].add(jnp.log(length))

    def step(t: Array, carry: tuple[Array, ...]) -> tuple[Array, ...]:
        x, frame, logs = carry
        x, frame = jax.vmap(lambda v: _push(advance, x, v, t), out_axes=(None, 0))(frame)
        return x, *jax.lax.fori_loop(0, x.size, orthogonalise, (frame, logs), unroll=x.size <= 4)

    # A reflection, so that no tangent starts along an axis that the map may send to zero.
    mirror = _any_direction(x)
    frame = jnp.eye(x.size) - 2 * jnp.outer(mirror, mirror)
    x, _, logs = jax.lax.fori_loop(0, steps, step, (x, frame, jnp.zeros(x.size)))
    return -jnp.sort(-logs) / steps, x


def is_stuck(advance: Advance, x: Array) -> Array:
    """Whether x lies exactly on a short cycle that repels, which only rounding brings about."""

    def step(t: Array, carry: tuple[Array, ...]) -> tuple[Array, ...]:
        now, tangent, returned = carry
        now, tangent = _push(advance, now, tangent, t)
        return now, tangent, returned | jnp.all(now == x)

    start = (x, _any_direction(x), jnp.array(False))
    _, tangent, returned = jax.lax.fori_loop(0, _LONGEST_CYCLE, step, start)
    return returned & ~(_length(tangent) < jnp.exp(_LEAST_EXPANSION * _LONGEST_CYCLE))


def _push(advance: Advance, x: Array, tangent: Array, t: Any) -> tuple[Array, Array]:
    return jax.jvp(lambda x: advance(x, t), (x,), (tangent,))


def _length(tangent: Array) -> Array:
    return jnp.abs(tangent) if tangent.ndim == 0 else jnp.linalg.norm(tangent)


def _any_direction(x: Array) -> Array:
    direction = jnp.sqrt(jnp.arange(2.0, x.size + 2)).reshape(x.shape)
    return direction / _length(direction)
