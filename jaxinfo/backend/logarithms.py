"""Logarithms that vectorise. In float64 on a CPU, XLA calls the C library for each number."""

import math

import jax
import jax.numpy as jnp
from jax import Array

from jaxinfo.backend.threads import on_cpu

_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD
_TERMS = 10


@jax.custom_jvp
def log_positive(x: Array) -> Array:
    """log x for x > 0, to within two units in the last place."""
    if x.dtype != jnp.float64 or not on_cpu():
        return jnp.log(x)
    bits = jax.lax.bitcast_convert_type(x, jnp.int64)
    doublings = (bits - _ROOT_HALF_BITS) >> 52
    near_one = jax.lax.bitcast_convert_type(bits - (doublings << 52), jnp.float64)
    found = doublings.astype(x.dtype) * math.log(2) + _twice_atanh((near_one - 1) / (near_one + 1))
    return jnp.where(jnp.isfinite(x), found, x)


log_positive.defjvps(lambda tangent, _, x: tangent / x)


@jax.custom_jvp
def log_sigmoid(x: Array) -> Array:
    """−log(1 + e⁻ˣ), to an absolute error of about 1e-16."""
    return jnp.minimum(x, 0) - log_positive(1 + jnp.exp(-jnp.abs(x)))


log_sigmoid.defjvps(lambda tangent, _, x: tangent * jax.nn.sigmoid(-x))


def _twice_atanh(s: Array) -> Array:
    """By its series, which is enough for |s| < 0.18."""
    square, tail = s * s, jnp.zeros_like(s)
    for k in range(_TERMS, 0, -1):
        tail = (tail + 2 / (2 * k + 1)) * square
    return 2 * s + s * tail
