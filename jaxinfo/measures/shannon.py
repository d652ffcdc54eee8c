"""Shannon's measures of discrete distributions (Soofi 1994, section 2.1).

Outcomes lie along the last axis. In a joint table X is the second last axis and Y the last.
"""

import jax.numpy as jnp
from jax import Array

from jaxinfo.measures.calling import in_base, measure


def mean_under(p: Array, values: Array) -> Array:
    """Σ p·values, where an impossible outcome adds nothing whatever its value.

    This is the one place that settles 0·log 0, and its derivative, as zero.
    """
    values = jnp.where(p > 0, values, 0)
    infinite = jnp.isinf(values)
    return jnp.sum(jnp.where(infinite, values, p * jnp.where(infinite, 0, values)), axis=-1)


def log_or_minus_infinity(p: Array) -> Array:
    """log p, whose derivative at zero is zero, and so never makes a NaN."""
    return jnp.where(p > 0, jnp.log(jnp.where(p > 0, p, 1.0)), -jnp.inf)


def log_ratio(p: Array, q: Array) -> Array:
    """log(p/q) by one logarithm, with the same care at zeros. It is zero where both are."""
    both = (p > 0) & (q > 0)
    edge = jnp.where(p > 0, jnp.inf, jnp.where(q > 0, -jnp.inf, 0))
    return jnp.where(both, jnp.log(jnp.where(both, p, 1) / jnp.where(both, q, 1)), edge)


def flattened(table: Array, axes: int = 2) -> Array:
    """With the last axes as one."""
    return table.reshape(*table.shape[:-axes], -1)


@measure(p=1)
def entropy(p: Array, base: float | None = None) -> Array:
    """H = −Σ p log p. Like every measure it is in nats, or with ``base=2`` in bits.

    >>> float(entropy([0.5, 0.5, 0.0], base=2))
    1.0
    """
    return in_base(mean_under(p, -log_or_minus_infinity(p)), base)


@measure(p=1, q=1, compares=True)
def cross_entropy(p: Array, q: Array, base: float | None = None) -> Array:
    """−Σ p log q. Infinite if q rules out an outcome that p allows."""
    return in_base(mean_under(p, -log_or_minus_infinity(q)), base)


@measure(joint=2)
def joint_entropy(joint: Array, base: float | None = None) -> Array:
    """H(X, Y)."""
    return entropy(flattened(joint), base)


@measure(joint=2)
def conditional_entropy(joint: Array, base: float | None = None) -> Array:
    """H(Y | X): what is left of the uncertainty of the column once the row is known."""
    return joint_entropy(joint, base) - entropy(joint.sum(axis=-1), base)


@measure(joint=2)
def mutual_information(joint: Array, base: float | None = None) -> Array:
    """I(X; Y) = H(Y) − H(Y | X)."""
    return entropy(joint.sum(axis=-2), base) - conditional_entropy(joint, base)


@measure(joint=3)
def conditional_mutual_information(joint: Array, base: float | None = None) -> Array:
    """I(X; Y | Z), for a table whose last three axes are X, Y and Z."""
    return mutual_information(flattened(joint), base) - mutual_information(joint.sum(axis=-2), base)


@measure(joint=2)
def entropy_difference(joint: Array, base: float | None = None) -> Array:
    """H(Y) − H(Y | X = x) for each row x: the information in that one observation.

    It can be negative, and its mean is the mutual information. An impossible row gives zero.
    """
    rows, marginal = joint.sum(axis=-1, keepdims=True), joint.sum(axis=-2, keepdims=True)
    given = jnp.where(rows > 0, joint / jnp.where(rows > 0, rows, 1), marginal)
    return entropy(marginal, base) - entropy(given, base)
