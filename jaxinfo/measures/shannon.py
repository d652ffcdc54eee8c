"""Entropy and divergence of discrete distributions. Outcomes lie along the last axis."""

import jax.numpy as jnp
from jax import Array

from jaxinfo.measures.compiling import compiled


def mean_under(p: Array, values: Array) -> Array:
    """Σ p·values, where an impossible outcome adds nothing whatever its value.

    This is the one place that settles 0·log 0, and its derivative, as zero.
    """
    return jnp.sum(p * jnp.where(p > 0, values, 0), axis=-1)


def _log_where_possible(q: Array, p: Array) -> Array:
    # Guarding the argument, not the result, keeps gradients free of NaN.
    return jnp.log(jnp.where(p > 0, q, 1))


@compiled()
def cross_entropy(p: Array, q: Array) -> Array:
    """−Σ p log q, in nats. Infinite if q rules out an outcome that p allows."""
    p, q = jnp.asarray(p), jnp.asarray(q)
    return mean_under(p, -_log_where_possible(q, p))


@compiled()
def entropy(p: Array) -> Array:
    """Shannon's entropy −Σ p log p, in nats.

    >>> round(float(entropy([0.5, 0.5, 0.0])), 6)
    0.693147
    """
    return cross_entropy(p, p)


@compiled()
def kl_divergence(p: Array, q: Array) -> Array:
    """Kullback and Leibler's discrimination information Σ p log(p/q), in nats."""
    p, q = jnp.asarray(p), jnp.asarray(q)
    return mean_under(p, _log_where_possible(p, p) - _log_where_possible(q, p))
