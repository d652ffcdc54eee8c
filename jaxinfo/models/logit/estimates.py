"""A solved logit in the solver's own terms, and the covariances that follow from it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import jax
import numpy as np
import optax

from jaxinfo.core.indices import Information, information, information_from
from jaxinfo.core.objective import Problem
from jaxinfo.core.solver import Solution, solve
from jaxinfo.data.sampling import runs_of
from jaxinfo.errors import DataError, EstimationError, unknown_name
from jaxinfo.models.logit.coefficients import Coefficients
from jaxinfo.models.logit.diagnosis import require_solution
from jaxinfo.models.logit.samples import Sample
from jaxinfo.models.logit.targets import Targets
from jaxinfo.runtime.curvature import whitening_basis

_KINDS = ("hessian", "robust", "cluster")


@dataclass(frozen=True)
class Estimate:
    """What every diagnostic of a fitted logit starts from. All of its arrays are NumPy's."""

    sample: Sample
    coefficients: Coefficients
    targets: Targets
    solution: Solution

    @property
    def multipliers(self) -> np.ndarray:
        """The solution, for centred attributes."""
        return np.asarray(self.solution.multipliers)

    @property
    def values(self) -> np.ndarray:
        """The coefficients, in the order of a table."""
        return self.coefficients.readout @ self.multipliers

    @property
    def moments(self) -> np.ndarray:
        """The fitted means of the uncentred features, in the solver's order."""
        shift = self.targets.shift(self.sample.weights)
        over_base = self.solution.gradient + (0 if shift is None else shift)
        return self.targets.at_base + over_base @ self.coefficients.uncentring(-1)

    @cached_property
    def information(self) -> Information:
        """Soofi's diagnostics."""
        sample, solution = self.sample, self.solution
        if sample.has_prior:
            return jax.device_get(information(self.multipliers, sample.design, sample.weights))
        # The solver's last pass holds the divergence, and a uniform prior's entropy is known.
        divergence = self.multipliers @ solution.gradient - solution.value
        return information_from(divergence, -np.average(sample.log_chances, weights=sample.weights))

    @cached_property
    def log_likelihood(self) -> float:
        """With the weights as given; NaN if no choices were observed."""
        sample, shift = self.sample, self.targets.shift(self.sample.weights)
        if not sample.observed:
            return np.nan
        loss = self.solution.value + (0 if shift is None else shift @ self.multipliers)
        prior = sample.design.log_prior[np.arange(len(sample)), sample.base[: len(sample)]]
        return float(sample.sampling.mass @ (prior - loss))

    @property
    def usefulness(self) -> float:
        """U² against equal chances among the available alternatives."""
        chance = self.sample.sampling.mass @ self.sample.log_chances[: len(self.sample)]
        return float(1 - self.log_likelihood / chance)

    @property
    def hessian(self) -> np.ndarray:
        """The Hessian as a sum over cases, with sampling weights of mean 1."""
        return np.asarray(self.solution.hessian) * self.sample.sampling.counts.sum()

    @cached_property
    def inverse_hessian(self) -> np.ndarray:
        """Zero for the fixed coefficients."""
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
        return sample.fitted(self.multipliers).log_prior[: len(sample)]

    def equations(self) -> Iterator[np.ndarray]:
        """Each case's part in the estimating equations, a run of cases at a time."""
        for run, gradients in runs_of(self.sample.gradients(self.multipliers)):
            pulls = self.targets.gaps[run] @ self.targets.pulls if self.targets.any_external else 0
            yield gradients - pulls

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
            return self.inverse_hessian * sampling.counts.sum() / sampling.mass.sum()
        if kind == "cluster" and (sampling.panel is None or sampling.units < 2):
            raise DataError("Cluster errors need a fit with a `panel` of at least two people.")
        middle = sampling.score_covariance(self.equations(), clustered=kind == "cluster")
        return self.inverse_hessian @ middle @ self.inverse_hessian


def estimate(
    sample: Sample,
    coefficients: Coefficients,
    targets: Targets,
    optimizer: optax.GradientTransformation | None = None,
) -> Estimate:
    """Solve the model, or raise an error that says why it has no solution."""
    weights = sample.weights
    problem = Problem(sample.design, sample.base, targets.shift(weights))
    options = {} if optimizer is None else {"optimizer": optimizer}
    found = solve(problem, weights, start=coefficients.pinned, free=coefficients.free, **options)
    solution = jax.device_get(found)
    require_solution(solution, sample, coefficients, targets)
    return Estimate(sample, coefficients, targets, solution)
