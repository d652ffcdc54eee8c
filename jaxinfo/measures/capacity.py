"""The capacity of a discrete channel, with a certificate."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import cho_factor, cho_solve

from jaxinfo.measures.calling import in_base, measure
from jaxinfo.measures.kullback import kl_divergence
from jaxinfo.measures.shannon import entropy, log_or_minus_infinity, mutual_information

_MAX_STEPS = 100


class Capacity(NamedTuple):
    """The true capacity lies between `capacity` and `capacity + error_bound`.

    Attributes:
        input: the distribution of inputs whose mutual information is `capacity`.
    """

    capacity: Array
    input: Array
    error_bound: Array


@measure(channel=1)
def channel_capacity(
    channel: Array, base: float | None = None, *, tolerance: float = 1e-10
) -> Capacity:
    """The greatest I(X; Y) over distributions of X, where each row of `channel` is P(Y | x).

    For any input, no row's divergence from the output's distribution is less than the capacity
    at its largest, which gives the bound. The first derivative in `channel` is exact.

    >>> found = channel_capacity([[0.9, 0.1], [0.1, 0.9]], base=2)
    >>> round(float(found.capacity), 6), found.input.round(3)
    (0.531004, array([0.5, 0.5]))
    """
    frozen = jax.lax.stop_gradient(channel)
    best = jnp.vectorize(lambda rows: _best_input(rows, tolerance), signature="(x,y)->(x)")(frozen)
    joint = best[..., None] * channel
    capacity = mutual_information(joint)
    ceiling = kl_divergence(frozen, joint.sum(axis=-2, keepdims=True)).max(axis=-1)
    gap = jax.lax.stop_gradient(jnp.maximum(ceiling - capacity, 0))
    return Capacity(in_base(capacity, base), best, in_base(gap, base))


def _best_input(channel: Array, tolerance: float) -> Array:
    """A primal-dual interior-point method. Blahut and Arimoto's takes thousands of steps where
    an input is nearly worth using, and this takes about fifteen.
    """
    noise, floor = entropy(channel), 30 * jnp.finfo(channel.dtype).eps

    def step(state: tuple[Array, ...]) -> tuple[Array, ...]:
        p, slack, _, count = state
        output = p @ channel
        gains = -channel @ jnp.where(output > 0, log_or_minus_infinity(output), 0) - noise
        gap, barrier = gains.max() - p @ gains, 0.1 * jnp.mean(p * slack)
        curvature = (channel / jnp.where(output > 0, output, 1)[None]) @ channel.T
        curvature += jnp.diag(slack / p + floor * jnp.diag(curvature))
        right = jnp.stack([gains - p @ gains + barrier / p, jnp.ones_like(p)], axis=1)
        ascent, shift = cho_solve(cho_factor(curvature, lower=True), right).T
        change = ascent - shift * ascent.sum() / shift.sum()
        loosening = (barrier - slack * change) / p - slack
        moved, slack = _inside(p, change), _inside(slack, loosening)
        going = (gap > jnp.maximum(tolerance, floor)) & jnp.isfinite(moved).all()
        return jnp.where(going, moved / moved.sum(), p), slack, going, count + 1

    even = jnp.full_like(noise, 1 / len(noise))
    start: tuple[Array, ...] = (even, jnp.full_like(noise, 0.3), jnp.array(True), jnp.int32(0))
    return jax.lax.while_loop(lambda s: s[2] & (s[3] < _MAX_STEPS), step, start)[0]


def _inside(positive: Array, change: Array) -> Array:
    return positive + change / jnp.maximum(1, jnp.max(-change / positive) / 0.99)
