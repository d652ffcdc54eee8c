"""A solved logit in the solver's own terms, and the covariances that follow from it."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import jax
import numpy as np
import optax

from jaxinfo.backend.threads import one_blas_thread
from jaxinfo.core.indices import Information, information, information_from
from jaxinfo.core.newton import Solution
from jaxinfo.core.objective import Problem
from jaxinfo.core.solver import solve
from jaxinfo.data.sampling import runs_of
from jaxinfo.errors import DataError, EstimationError, unknown_name
from jaxinfo.models.logit.coefficients import Coefficients
from jaxinfo.models.logit.diagnosis import require_solution
from jaxinfo.models.logit.samples import Sample
from jaxinfo.models.logit.targets import Targets
from jaxinfo.runtime.large_solver import is_large, solve_large
from jaxinfo.runtime.passes import Passes
from jaxinfo.runtime.preconditioners import whitening_basis

_KINDS = ("hessian", "robust", "cluster")


class Totals(NamedTuple):
    """Counted cases, independent units, the sum of the weights, and equal chances' likelihood."""

    cases: float
    units: float
    mass: float
    chance: float


@dataclass(frozen=True)
class Estimate:
    """What every diagnostic of a fitted logit starts from. All of its arrays are NumPy's."""

    sample: Sample
    coefficients: Coefficients
    targets: Targets
    solution: Solution
    _sandwiches: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def multipliers(self) -> np.ndarray:
        """The solution, for centred attributes."""
        return np.asarray(self.solution.multipliers)

    @property
    def values(self) -> np.ndarray:
        """The coefficients, in the order of a table."""
        return self.coefficients.values(self.multipliers)

    @cached_property
    def moments(self) -> np.ndarray:
        """The fitted means of the uncentred features, in the solver's order."""
        shift = self.targets.shift(self.sample.weights)
        over_base = np.asarray(self.solution.gradient) + (0 if shift is None else shift)
        return self.coefficients.uncentred_means(self.sample.base_means(len(over_base)) + over_base)

    @cached_property
    def information(self) -> Information:
        """Soofi's diagnostics."""
        sample, solution = self.sample, self.solution
        if sample.has_prior:
            return jax.device_get(information(self.multipliers, sample.design, sample.weights))
        # The solver's last pass holds the divergence, and a uniform prior's entropy is known.
        divergence = self.multipliers @ solution.gradient - solution.value
        return information_from(divergence, -self.totals.chance / self.totals.mass)

    @cached_property
    def log_likelihood(self) -> float:
        """With the weights as given; NaN if no choices were observed."""
        sample, shift = self.sample, self.targets.shift(self.sample.weights)
        if not sample.observed:
            return np.nan
        loss = self.solution.value + (0 if shift is None else shift @ self.multipliers)
        prior = self.totals.chance
        if sample.has_prior:
            prior = sample.sampling.mass @ sample.outcomes.at_chosen(sample.design.log_prior)
        return float(prior - self.totals.mass * loss)

    @property
    def deviance(self) -> float:
        """−2 log L, with sampling weights of mean 1."""
        return float(-2 * self.log_likelihood * self.totals.cases / self.totals.mass)

    @property
    def free_count(self) -> int:
        """The number of estimated coefficients."""
        return int(self.coefficients.free.sum())

    @property
    def usefulness(self) -> float:
        """U² against equal chances among the available alternatives."""
        return float(1 - self.log_likelihood / self.totals.chance)

    @cached_property
    def totals(self) -> Totals:
        """Over the cases of every host."""
        sample, sampling = self.sample, self.sample.sampling
        chance = sampling.mass @ sample.log_chances[: len(sample)]
        own = np.array([sampling.counts.sum(), sampling.units, sampling.mass.sum(), chance])
        return Totals(*sample.store.over_hosts(own))

    @cached_property
    def mean_hessian(self) -> np.ndarray:
        """Of the dual. A model with many coefficients is fitted without it."""
        if self.solution.hessian is not None:
            return np.asarray(self.solution.hessian)
        return Passes(self.sample.store, self.sample.weights).hessian(self.multipliers)

    @property
    def hessian(self) -> np.ndarray:
        """The Hessian as a sum over cases, with sampling weights of mean 1."""
        return self.mean_hessian * self.totals.cases

    @cached_property
    def inverse_hessian(self) -> np.ndarray:
        """Zero for the fixed coefficients."""
        with one_blas_thread(len(self.multipliers)):
            basis = whitening_basis(self.hessian, self.coefficients.free)
            return basis @ basis.T

    @property
    def default_kind(self) -> str:
        """The kind of covariance that is valid for this sample."""
        sampling = self.sample.sampling
        if sampling.panel is not None:
            return "cluster"
        return "hessian" if sampling.weights is None and not self.targets.any_external else "robust"

    def log_probabilities(self, sample: Sample) -> np.ndarray:
        """The fitted model's, for the cases of any sample, (n, J)."""
        return sample.log_probabilities(self.multipliers)[: len(sample)]

    def equations(self) -> Iterator[np.ndarray]:
        """Each case's part in the estimating equations, a run of cases at a time."""
        for run, gradients in runs_of(self.sample.gradients(self.multipliers)):
            pulls = self.targets.gaps[run] @ self.targets.pulls if self.targets.any_external else 0
            yield gradients - pulls

    def coefficient_covariance(self, kind: str | None) -> np.ndarray:
        """In the order of a table."""
        covariance, read = self.covariance(kind), self.coefficients.values
        with one_blas_thread(len(covariance)):
            return read(read(covariance).T)

    def covariance(self, kind: str | None = None) -> np.ndarray:
        """Of the multipliers."""
        kind, sampling = self.default_kind if kind is None else kind, self.sample.sampling
        if kind not in _KINDS:
            raise unknown_name("kind of covariance", kind, _KINDS)
        if kind == "hessian":
            if self.targets.any_external:
                raise EstimationError(
                    "With external moments the fit does not maximise the likelihood, so the "
                    "inverse Hessian is not its covariance. Use kind='robust'."
                )
            return self.inverse_hessian * self.totals.cases / self.totals.mass
        if kind == "cluster" and (sampling.panel is None or self.totals.units < 2):
            raise DataError("Cluster errors need a fit with a `panel` of at least two people.")
        if kind not in self._sandwiches:
            units = sampling if kind == "cluster" else replace(sampling, panel=None)
            middle = self.sample.store.over_hosts(units.outer_sum(self.equations()))
            if kind == "cluster":
                middle *= self.totals.units / (self.totals.units - 1)
            self._sandwiches[kind] = self.inverse_hessian @ middle @ self.inverse_hessian
        return self._sandwiches[kind]


def estimate(
    sample: Sample,
    coefficients: Coefficients,
    targets: Targets,
    optimizer: optax.GradientTransformation | None = None,
    precision: str = "float64",
) -> Estimate:
    """Solve the model, or raise an error that says why it has no solution."""
    weights, store = sample.weights, sample.store
    shift, start, free = targets.shift(weights), coefficients.pinned, coefficients.free
    if optimizer is None and (is_large(store, len(free)) or precision != "float64"):
        solution = solve_large(Passes(store, weights), shift, start, free, precision)
    else:
        options = {} if optimizer is None else {"optimizer": optimizer}
        problem = Problem(sample.design, sample.base, shift)
        solution = jax.device_get(solve(problem, weights, start=start, free=free, **options))
    require_solution(solution, sample, coefficients, targets)
    return Estimate(sample, coefficients, targets, solution)
