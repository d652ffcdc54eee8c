"""The plain logit, whose closed forms stand in for the protocol's defaults."""

from dataclasses import dataclass, fields

import jax
import jax.numpy as jnp
from jax import Array

from jaxinfo.core.design import AnyArray, Design, feature_sums, utilities
from jaxinfo.core.objective import (
    Problem,
    case_gradients,
    derivative_sums,
    log_probabilities,
    probabilities,
)
from jaxinfo.errors import DataError, listing
from jaxinfo.families.protocol import Cases, Family


@dataclass(frozen=True)
class Logit(Family):
    """Soofi's maximum-entropy logit, the default family."""

    is_convex = True

    @property
    def title(self) -> str:
        """See `Family`."""
        return "Maximum-entropy logit"

    def log_probabilities(self, theta: Array, cases: Cases) -> Array:
        """See `Family`."""
        return log_probabilities(theta, cases.design)

    def log_sums(self, theta: Array, cases: Cases) -> Array:
        """log Σ exp(utility)."""
        return jax.nn.logsumexp(utilities(theta, cases.design) + cases.design.log_prior, axis=1)

    def derivatives(self, theta: Array, cases: Cases, mass: Array) -> tuple[Array, ...]:
        """See `Family`."""
        design, weights = cases.design, mass.sum(axis=1)
        value, gradient, hessian = derivative_sums(theta, Problem(design), weights, theta.dtype)
        chosen = feature_sums(mass, design)
        return value - theta @ chosen, gradient - chosen, hessian

    def tangents(self, parameters: int) -> int:
        """See `Family`."""
        return 8

    def fitted(self, theta: Array, cases: Cases) -> Array:
        """See `Family`."""
        return log_probabilities(theta, cases.design)

    def linearised(self, theta: Array, cases: Cases) -> Design:
        """The design itself, which is not copied."""
        return cases.design._replace(log_prior=self.fitted(theta, cases))

    def case_gradients(self, theta: AnyArray, cases: Cases, choices: AnyArray) -> Array:
        """See `Family`."""
        return case_gradients(theta, Problem(cases.design, choices))

    def cross_slopes(self, theta: Array, cases: Cases, weights: Array, gains: Array) -> Array:
        """See `Family`."""
        p = probabilities(theta, cases.design)
        pushes = p * gains * weights[:, None]
        return jnp.diag(pushes.sum(axis=0)) - pushes.T @ p


def checked_family(family: object) -> Family:
    """The family that a user asked for; the plain logit for None."""
    if family is None:
        return Logit()
    if not isinstance(family, Family):
        raise DataError(
            f"`family` must be one such as ji.Firth() or ji.Nested(...), not {family!r}."
        )
    try:
        hash(family)
    except TypeError:
        raise DataError(
            "A family must be a frozen dataclass, with tuples in place of lists."
        ) from None
    # Compiled code is shared among equal families, and only a dataclass's own fields are compared.
    if stray := vars(family).keys() - {field.name for field in fields(family)}:
        raise DataError(
            f"A family must be a frozen dataclass, and {listing(stray)} is not its field."
        )
    return family
