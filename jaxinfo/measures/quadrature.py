"""Double-exponential quadrature, which is accurate up to a singular end and in a long tail."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxinfo.backend.compiling import compiled

# The outermost nodes are 1e-100 of the width from the ends.
_REACH = 5.0
_NODES = 2048
_SEARCHES = 12
_LAG = 40


@compiled(static=["count"])
def tanh_sinh(start: Any, end: Any, count: int) -> tuple[Array, Array]:
    """Nodes between a finite start and any end, and the logarithms of their weights.

    Every other node, with twice its weight, is a rule of half the size. A node that rounds to
    an end is moved inside and has no weight.
    """
    steps, spacing = jnp.linspace(-_REACH, _REACH, count, retstep=True)
    logits, log_rates = jnp.pi * jnp.sinh(steps), jnp.log(spacing * jnp.pi * jnp.cosh(steps))
    bounded = jnp.isfinite(end)
    width = jnp.where(bounded, end - start, jnp.sign(end))
    near = jnp.where(steps < 0, start, start + width) - jnp.sign(steps) * width * jax.nn.sigmoid(
        -jnp.abs(logits)
    )
    nodes = jnp.where(bounded, near, start + width * jnp.exp(logits / 2))
    within = jnp.log(jnp.abs(width)) + jax.nn.log_sigmoid(logits) + jax.nn.log_sigmoid(-logits)
    log_weights = log_rates + jnp.where(bounded, within, logits / 2 - jnp.log(2))
    inside = (jnp.minimum(start, end) < nodes) & (nodes < jnp.maximum(start, end))
    return jnp.where(inside, nodes, start + width / 2), jnp.where(inside, log_weights, -jnp.inf)


def discretise(
    log_density: Callable[[Array], Array], lower: Any, upper: Any
) -> tuple[Array, Array]:
    """Points, and the mass that a density gives each. Their total should be 1.

    The interval is split at the mode, where the nodes then crowd at every scale. So neither the
    location nor the scale need be known, and a kink at the mode costs nothing.
    """
    at_each = jax.vmap(log_density)
    lower, upper = jax.lax.stop_gradient((lower * 1.0, upper * 1.0))

    def around(middle: Array) -> tuple[Array, Array, Array]:
        sides = zip(*(tanh_sinh(middle, end, _NODES) for end in (lower, upper)), strict=True)
        nodes, log_weights = map(jnp.concatenate, sides)
        heights = jax.lax.stop_gradient(at_each(nodes))
        return nodes, log_weights, jnp.where(jnp.isfinite(heights + log_weights), heights, -jnp.inf)

    def climb(_: int, middle: Array) -> Array:
        nodes, _weights, heights = around(middle)
        return nodes[jnp.argmax(heights)]

    mode = jax.lax.fori_loop(0, _SEARCHES, climb, jnp.clip(0.0, lower, upper))
    nodes, log_weights, heights = around(mode)
    # Far out a density's derivatives may overflow, so nodes with no mass move to where there is.
    counts = jnp.exp(heights + log_weights) > jnp.finfo(nodes.dtype).tiny ** 0.5
    nodes = jnp.where(counts, nodes, nodes[jnp.argmax(heights + log_weights)])
    return nodes, jnp.where(counts, jnp.exp(at_each(nodes) + jnp.where(counts, log_weights, 0)), 0)


def beyond_the_nodes(mass: Array, values: Array) -> Array:
    """The part of ∫ density × values that lies past the nodes of `discretise`; ∞ if it diverges.

    So far out, the integrand is a power of the distance, whose exponent two nodes give.
    """
    steps, spacing = jnp.linspace(-_REACH, _REACH, _NODES, retstep=True, dtype=mass.dtype)
    distances, widths = jnp.sinh(steps), spacing * jnp.cosh(steps)

    def at_the_end(mass: Array, values: Array) -> Array:
        last = _NODES - 1 - jnp.argmax(mass[::-1] > 0)
        heights = jnp.where(mass > 0, mass * values, 0) / widths
        gap = distances[last] - distances[last - _LAG]
        decay = jnp.log(heights[last - _LAG] / heights[last]) / gap
        rest = heights[last] * jnp.exp(-decay * widths[last] / 2) / decay
        rest = jnp.where(decay > 1e-6, rest, jnp.sign(heights[last]) * jnp.inf)
        return jnp.where((mass[last] < 1e-30) & (jnp.abs(heights[last]) > 1e-14), rest, 0)

    sides = (part.reshape(2, _NODES) for part in jax.lax.stop_gradient((mass, values)))
    return jax.vmap(at_the_end)(*(jnp.vstack([side, side[:, ::-1]]) for side in sides)).sum()
