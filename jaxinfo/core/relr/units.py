"""How many independent units RELR's cases are worth, in a panel or under unequal weights.

A feature's design effect is the variance of its covariance with the outcome, over what it would
be for independent cases of equal weight. After Kish and Moulton it is

    (Σ w² + ρ_x ρ_y Σ w_i w_j) / Σ w,      the second sum over pairs of one person's cases,

where each ρ is a correlation within people. So an attribute of the person counts people, and one
that changes freely from case to case counts cases.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array


class Units(NamedTuple):
    """How the padded cases were sampled.

    Attributes:
        relative_weights: (n,) the weight of one copy of each case.
        people: (n,) each case's person, or None without a panel.
        person_weights: each person's total weight in the sample itself.
    """

    relative_weights: Array | np.ndarray
    people: Array | np.ndarray | None = None
    person_weights: Array | np.ndarray | None = None


class Dependence(NamedTuple):
    """The design effects of one set of case weights. Build it with `measure_dependence`.

    Attributes:
        weighting: Kish's design effect, which every feature has.
        clustering: what a feature that is constant within people has besides.
    """

    units: Units
    weights: Array
    weighting: Array
    clustering: Array | float

    def design_effects(self, correlations: Array) -> Array:
        """For features with these correlations within people."""
        return self.weighting + self.clustering * correlations

    def correlations(self, values: Array, observed: Array | None = None) -> Array:
        """Each column's correlation between two cases of one person, held between 0 and 1."""
        if self.units.people is None:
            return jnp.zeros(values.shape[1], values.dtype)
        seen = jnp.ones((len(values), 1), values.dtype) if observed is None else observed
        count = self.weights @ seen
        centred = (values - (self.weights @ values / jnp.where(count > 0, count, 1))[None]) * seen
        products, squares = self._over_pairs(centred, centred), self._over_pairs(centred**2, seen)
        return jnp.clip(products / jnp.where(squares > 0, squares, jnp.inf), 0, 1)

    def _over_pairs(self, first: Array, second: Array) -> Array:
        """Σ w_i w_j first_i second_j over the ordered pairs of one person's cases, by column."""
        relative_weights, people, person_weights = self.units
        assert people is not None and person_weights is not None

        def by_person(values: Array) -> Array:
            return jax.ops.segment_sum(values * self.weights[:, None], people, len(person_weights))

        # Someone who is drawn twice is two people, whose cases make no pairs with each other.
        drawn = jax.ops.segment_sum(self.weights, people, len(person_weights))
        per_copy = person_weights / jnp.where(drawn > 0, drawn, jnp.inf)
        with_itself = (self.weights * relative_weights) @ (first * second)
        return per_copy @ (by_person(first) * by_person(second)) - with_itself


def measure_dependence(units: Units, weights: Array, y: Array) -> Dependence:
    """For the sample's weights or a replicate's, and the ranked outcome."""
    total = weights.sum()
    dependence = Dependence(units, weights, weights @ units.relative_weights / total, 0.0)
    if units.people is None:
        return dependence
    ones = jnp.ones_like(y)[:, None]
    partners = jnp.maximum(dependence._over_pairs(ones, ones)[0] / total, 0)
    return dependence._replace(clustering=partners * dependence.correlations(y[:, None])[0])
