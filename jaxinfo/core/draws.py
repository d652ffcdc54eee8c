"""Counter-based random draws: value i of replicate r is a function of (seed, r, i) alone.

So a replicate is the same whatever the chunk, the padding, the device or the version of JAX.
The generator is SplitMix64 (Steele, Lea and Flood 2014), which needs 64-bit mode. It is several
times faster than Threefry on a CPU, where drawing would otherwise cost as much as solving.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

_INCREMENT = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)


def _mix(state: Array) -> Array:
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


def random_bits(key: Array, positions: Array) -> Array:
    """The 64-bit values at these positions of `key`'s stream."""
    return _mix(key + (positions.astype(jnp.uint64) + np.uint64(1)) * _INCREMENT)


def replicate_keys(seed: Array, replicates: Array) -> Array:
    """A stream for each replicate number."""
    return random_bits(_mix(seed + _INCREMENT), replicates)


def integers_below(key: Array, positions: Array, limit: Array) -> Array:
    """Uniform integers in [0, limit), for limits under 2³¹."""
    scaled = (random_bits(key, positions) >> _HALF) * limit.astype(jnp.uint64)
    return (scaled >> _HALF).astype(jnp.int32)


def uniforms(key: Array, positions: Array) -> Array:
    """Uniform numbers strictly between 0 and 1."""
    return ((random_bits(key, positions) >> np.uint64(12)).astype(jnp.float64) + 0.5) / 2.0**52


def count_picks(picks: Array, draws: Array, size: int) -> Array:
    """How often each of `size` units appears among the first `draws` picks."""
    used = (jnp.arange(len(picks), dtype=jnp.int32) < draws).astype(jnp.int32)
    return (
        jnp.zeros(size, jnp.int32)
        .at[picks]
        .add(used, mode="promise_in_bounds", wrap_negative_indices=False)
    )
