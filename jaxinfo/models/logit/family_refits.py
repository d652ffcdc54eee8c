"""Refitting any family to each replicate, by the same whitened steps as a plain logit."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxinfo.core.newton import Solution
from jaxinfo.core.objective import dual_hessian
from jaxinfo.core.status import Status
from jaxinfo.families.solving import FamilyAnchor, Likelihood, mean_loss, solve_family
from jaxinfo.models.logit.estimates import Estimate
from jaxinfo.runtime.chunks import OnEachDevice
from jaxinfo.runtime.curvature import independent_columns
from jaxinfo.runtime.preconditioners import whitening_basis
from jaxinfo.runtime.refitter import Fitted, Refitter
from jaxinfo.runtime.resamplers import Resampler

_MARGIN = 1e-3


class FamilyRefitter(Refitter):
    """A `Refitter` whose `fitted.design` is the family's linearisation."""

    def __init__(
        self, estimate: Estimate, fitted: Fitted, resampler: Resampler, block: int
    ) -> None:
        self._estimate = estimate
        self._data = jax.device_put(estimate.sample.likelihood(fitted.free))
        super().__init__(fitted, resampler, block)
        self._warm_up = False
        if (curvature := self._curvature()) is not None and not len(curvature.heavy_units):
            # Where the model is not the truth, its Hessian is not the expected one.
            basis = whitening_basis(estimate.hessian, fitted.free)
            self._curvature = OnEachDevice(
                curvature._replace(basis=basis, hessian=estimate.hessian)
            )

    def with_mass(self, mass: np.ndarray, start: np.ndarray) -> Solution:
        """The solution for (n, J) weighted choices, with its multipliers and value as shifts."""
        estimate, fitted = self._estimate, self._fitted
        family, free, origin = estimate.sample.family, fitted.free, estimate.multipliers
        if family.is_penalised:
            # A log-determinant has no value if a replicate has lost a direction.
            information = np.asarray(
                dual_hessian(np.zeros(len(free)), self._design, mass.sum(axis=1))
            )
            least = 1e-10 * np.diag(fitted.hessian) / mass.sum()
            free = independent_columns(information, least, np.flatnonzero(free))
        data = self._data._replace(mass=mass, estimated=free)
        found = self._solve_in_range(data, origin + start, free)
        with np.errstate(invalid="ignore"):
            gains = np.nan_to_num(fitted.design.log_prior - estimate.sample.design.log_prior)
        lost = found.status == Status.CONVERGED and free.sum() < fitted.free.sum()
        return found._replace(
            multipliers=found.multipliers - origin,
            value=found.value + np.sum(mass * gains) / mass.sum(),
            status=jnp.where(lost, Status.SINGULAR, found.status),
        )

    def _solve_in_range(self, data: Likelihood, start: np.ndarray, free: np.ndarray) -> Solution:
        """A replicate's maximum may be at the edge of a parameter's range, as when λ tends to 0.

        That is an estimate like any other, so the parameter is then held just inside the edge.
        """
        estimate, each = self._estimate, np.eye(len(free))
        family, origin = estimate.sample.family, estimate.multipliers
        found = jax.device_get(solve_family(family, data, start, each, free)[0])
        if found.status == Status.CONVERGED:
            return found
        margins = _MARGIN * (found.multipliers - origin)
        at_edge = estimate.coefficients.own & free
        for own in np.flatnonzero(at_edge):
            at_edge[own] = jnp.isnan(
                mean_loss(family, found.multipliers + margins * each[own], data)
            )
        if not at_edge.any():
            return found
        return self._solve_in_range(data, found.multipliers - margins, free & ~at_edge)

    def _anchor(self, units: np.ndarray | None, block: int) -> FamilyAnchor:
        estimate, fitted, weights = self._estimate, self._fitted, self._weights
        data = self._data._replace(mass=estimate.sample.marks(weights))
        tallies = fitted.tallies * weights[:, None]
        parts = (estimate.multipliers, data, fitted.design.log_prior, tallies, units)
        return FamilyAnchor(estimate.sample.family, *parts)

    def _exactly(
        self, weights: np.ndarray, moments: np.ndarray | None, start: np.ndarray
    ) -> Solution:
        return self.with_mass(self._estimate.sample.marks(weights), start)
