"""Firth's penalised logit."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

from jaxinfo.core.newton import restrict
from jaxinfo.core.objective import dual_hessian
from jaxinfo.families.logit import Logit
from jaxinfo.families.protocol import Cases


@dataclass(frozen=True)
class Firth(Logit):
    """Firth's (1993) logit, which is finite under separation and has less bias in small samples.

    It adds half the log-determinant of the information to the log-likelihood. For independent,
    unweighted cases its limits and tests come from the profile of that penalised likelihood.
    """

    @property
    def title(self) -> str:
        """See `Family`."""
        return "Firth's logit"

    def penalty(self, theta: Array, cases: Cases, weights: Array, estimated: Array) -> Array:
        """−½ log det of the information about the estimated coefficients."""
        information = dual_hessian(theta, cases.design, weights) * weights.sum()
        return -jnp.log(jnp.diag(jnp.linalg.cholesky(restrict(information, estimated)))).sum()

    def penalty_derivatives(
        self, theta: Array, cases: Cases, weights: Array, estimated: Array
    ) -> tuple[Array, Array, Array]:
        """The curvature is that of pseudo-cases in proportion to each case's leverage.

        That is exact for a saturated model, where it matters most, and costs one Hessian.
        """
        value, (gradient, by_weight) = jax.value_and_grad(self.penalty, (0, 2))(
            theta, cases, weights, estimated
        )
        sizes = cases.available.sum(axis=1)
        added = -by_weight * weights * sizes / jnp.maximum(sizes - 1, 1)
        return value, gradient, dual_hessian(theta, cases.design, added) * added.sum()
