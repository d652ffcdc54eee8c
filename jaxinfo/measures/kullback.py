"""Kullback's discrimination information, and its relatives (Soofi 1994, section 2.2)."""

import jax.numpy as jnp
from jax import Array

from jaxinfo.measures.calling import in_base, measure
from jaxinfo.measures.shannon import log_ratio, mean_under


@measure(p=1, q=1, compares=True)
def kl_divergence(p: Array, q: Array, base: float | None = None) -> Array:
    """Σ p log(p/q). Infinite if q rules out an outcome that p allows."""
    return in_base(mean_under(p, log_ratio(p, q)), base)


@measure(p=1, q=1, compares=True)
def jeffreys_divergence(p: Array, q: Array, base: float | None = None) -> Array:
    """KL(p:q) + KL(q:p)."""
    return kl_divergence(p, q, base) + kl_divergence(q, p, base)


@measure(p=1, q=1, compares=True)
def weight_of_evidence(p: Array, q: Array, base: float | None = None) -> Array:
    """log(p/q) for each outcome: what seeing it adds to the log odds of p against q."""
    return in_base(log_ratio(p, q), base)


@measure(p=1, q=1, compares=True)
def information_loss(p: Array, q: Array, statistic: Array, base: float | None = None) -> Array:
    """The discrimination lost by seeing only a statistic. It is zero if that is sufficient.

    Args:
        statistic: a number for each outcome.

    >>> first, second = [0.25, 0.25, 0.25, 0.25], [0.04, 0.16, 0.16, 0.64]  # two tosses
    >>> float(information_loss(first, second, [0, 1, 1, 2]))  # the number of heads
    0.0
    """
    group = jnp.unique(statistic, return_inverse=True, size=len(statistic))[1]

    def within(mass: Array) -> tuple[Array, Array]:
        totals = jnp.zeros_like(mass).at[..., group].add(mass)[..., group]
        return mass / jnp.where(totals > 0, totals, 1), totals > 0

    (given_p, _), (given_q, possible) = within(p), within(q)
    # By the chain rule, with no difference of two large or infinite divergences.
    return in_base(mean_under(p, jnp.where(possible, log_ratio(given_p, given_q), 0)), base)
