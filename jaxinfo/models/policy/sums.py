"""What policy asks of a model, as numerators and denominators that are sums over weighted cases.

Each takes the family, its parameters, the weights, the arrays by case, and a reading of the
parameters. A second `Design` holds changes of the attributes.
"""

import jax
import jax.numpy as jnp
from jax import Array

from jaxinfo.core.design import Design, utilities
from jaxinfo.families.protocol import Cases, Family

type Sums = tuple[Array, Array]


def shares(family: Family, theta: Array, weights: Array, cases: Cases, _: None = None) -> Sums:
    """Each alternative's mean probability, (J,)."""
    return weights @ jnp.exp(family.log_probabilities(theta, cases)), weights.sum()


def slopes(
    family: Family,
    theta: Array,
    weights: Array,
    by_case: tuple[Cases, Design],
    _: None,
    *,
    together: bool,
    relative: bool,
) -> Sums:
    """The derivatives of the shares, as all alternatives move `together` or as each does alone."""
    cases, gains = by_case[0], _gains(theta, by_case[1])
    totals, change = jax.jvp(
        lambda step: shares(family, theta, weights, cases.raised_by(step * gains))[0],
        (0.0,),
        (1.0,),
    )
    if not together:
        change = family.cross_slopes(theta, cases, weights, gains)
    return change, totals if relative else weights.sum()


def steps(
    family: Family,
    theta: Array,
    weights: Array,
    by_case: tuple[Cases, Design, Design],
    _: None,
    *,
    together: bool,
) -> Sums:
    """The changes of the shares from one set of attributes to another, moved as in `slopes`."""
    cases, low, high = by_case
    width = cases.design.log_prior.shape[1]
    ends = [_gains(theta, end) - _gains(theta, cases.design) for end in (low, high)]

    def change(moved: Array) -> Array:
        before, after = (
            shares(family, theta, weights, cases.raised_by(gains * moved[None]))[0]
            for gains in ends
        )
        return after - before

    return jax.lax.map(change, jnp.ones((1, width)) if together else jnp.eye(width)), weights.sum()


def surplus(
    family: Family, theta: Array, weights: Array, by_case: tuple[Cases, Cases], price: Array
) -> Sums:
    """The mean change of the log-sum from the first cases to the second, in money."""
    before, after = (family.log_sums(theta, cases) for cases in by_case)
    return weights @ (before - after), weights.sum() * (price @ theta)


def worth(family: Family, theta: Array, weights: Array, _: None, readings: Array) -> Sums:
    """Minus some coefficients over a price, which is the last of the readings."""
    return -readings[:-1] @ theta, readings[-1] @ theta


def mean_worth(
    family: Family, theta: Array, weights: Array, by_case: tuple[Cases, Design, Array], price: Array
) -> Sums:
    """The mean marginal utility in money, over the alternatives as they are likely.

    The last array is how many units of the attribute each row's change stands for.
    """
    cases, change, units = by_case
    mass = jnp.exp(family.log_probabilities(theta, cases)) * weights[:, None] * (units != 0)
    marginal = _gains(theta, change) / jnp.where(units != 0, units, 1)
    return -jnp.sum(mass * marginal), mass.sum() * (price @ theta)


def _gains(theta: Array, design: Design) -> Array:
    return utilities(theta[: design.size], design)
