"""A solved logit in the solver's own terms, and the covariances that follow from it."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import optax

from jaxinfo.backend.threads import one_blas_thread
from jaxinfo.core.indices import Information, divergence_sums, information_from
from jaxinfo.core.newton import Solution
from jaxinfo.core.objective import dual_hessian
from jaxinfo.data.sampling import runs_of
from jaxinfo.errors import DataError, EstimationError, unknown_name
from jaxinfo.families.logit import Logit
from jaxinfo.inference.errors import Errors, Part
from jaxinfo.inference.leverage import Leverages, Units
from jaxinfo.models.logit.coefficients import Coefficients
from jaxinfo.models.logit.samples import Sample
from jaxinfo.models.logit.solving import solve_model
from jaxinfo.models.logit.targets import Targets
from jaxinfo.runtime.padding import pad
from jaxinfo.runtime.passes import Passes
from jaxinfo.runtime.preconditioners import whitening_basis

KINDS = frozendict(
    hessian="from the Hessian",
    robust="robust",
    cluster="clustered by person",
    adjusted="robust, and adjusted for few or unequal units",
)


class Totals(NamedTuple):
    """Sums over a sample.

    Attributes:
        cases: the choices counted. A ranking is several.
        observations: the user's cases counted.
        units: the independent ones.
        mass: the sum of the weights.
        chance: the log-likelihood of equal chances.
    """

    cases: float
    observations: float
    units: float
    mass: float
    chance: float


class Facts(NamedTuple):
    """How a model was fitted.

    Attributes:
        external: the coefficients that met a target from outside the sample.
    """

    has_panel: bool
    has_prior: bool
    external: tuple[str, ...]
    optimizer_steps: int
    newton_steps: int


class Known:
    """What is known of a model's parameters, whether from its sample or from a file.

    Attributes:
        theta: the multipliers of every earlier fit, and then this one's.
    """

    coefficients: Coefficients
    if TYPE_CHECKING:

        @property
        def theta(self) -> np.ndarray: ...
        @property
        def totals(self) -> Totals: ...
        @property
        def log_likelihood(self) -> float: ...
        @property
        def information(self) -> Information: ...
        @property
        def default_kind(self) -> str: ...
        @property
        def facts(self) -> Facts: ...
        @property
        def has_profile(self) -> bool: ...
        @property
        def kinds(self) -> list[str]: ...

    @property
    def own_sample(self) -> Sample | None:
        """The cases that were fitted, if they are at hand."""
        return None

    def errors(self, kind: str | None = None) -> Errors:
        """Of `theta`."""
        raise NotImplementedError

    @property
    def multipliers(self) -> np.ndarray:
        """This fit's own part of `theta`."""
        return self.theta[-len(self.coefficients.names) :]

    @property
    def values(self) -> np.ndarray:
        """The coefficients, in the order of a table."""
        return self.coefficients.values(self.multipliers)

    @property
    def deviance(self) -> float:
        """−2 log L, with sampling weights of mean 1."""
        return float(-2 * self.log_likelihood * self.totals.cases / self.totals.mass)

    @property
    def free_count(self) -> int:
        """The number of estimated coefficients."""
        return int(self.coefficients.free.sum())

    def covariance(self, kind: str | None = None) -> np.ndarray:
        """Of the multipliers."""
        own = slice(-len(self.multipliers), None)
        return self.errors(kind).covariance[own, own]

    def widened(self, slopes: np.ndarray) -> np.ndarray:
        """Slopes in the multipliers, along the last axis, as slopes in `theta`."""
        before = len(self.theta) - len(self.multipliers)
        return np.pad(slopes, [(0, 0)] * (slopes.ndim - 1) + [(before, 0)]) if before else slopes

    def earlier_theta(self) -> np.ndarray | None:
        """The parameters of the fits that gave the prior, if any did."""
        return (
            self.theta[: -len(self.multipliers)]
            if len(self.theta) > len(self.multipliers)
            else None
        )


@dataclass(frozen=True)
class Estimate(Known):
    """A model solved on its sample, which every diagnostic starts from. Its arrays are NumPy's.

    Attributes:
        earlier: the fit that gave the prior.
    """

    sample: Sample
    coefficients: Coefficients
    targets: Targets
    solution: Solution
    earlier: Known | None = None
    _errors: dict[str | None, Errors] = field(default_factory=dict, init=False)

    @property
    def own_sample(self) -> Sample:
        """See `Known`."""
        return self.sample

    @property
    def is_plain(self) -> bool:
        """Whether this is a maximum-entropy logit, and of no other family."""
        return self.sample.family == Logit()

    @property
    def has_profile(self) -> bool:
        """Whether limits and tests should come from a penalised likelihood."""
        simple = self.sample.sampling.simple and self.earlier is None
        return self.sample.family.is_penalised and simple

    def require_plain(self, what: str) -> None:
        """Raise for any other family. `what` begins the sentence."""
        if not self.is_plain:
            raise DataError(f"{what} the plain logit only, and this is {self.sample.family!r}.")

    @property
    def facts(self) -> Facts:
        """For the summary."""
        sample, solution = self.sample, self.solution
        external = tuple(self.coefficients.names[~np.isnan(self.targets.external)])
        steps = int(solution.optimizer_steps), int(solution.steps)
        return Facts(sample.sampling.panel is not None, sample.has_prior, external, *steps)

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
        if sample.has_prior or not isinstance(sample.family, Logit):
            sums = np.zeros(2)
            for run, cases, base in sample.runs():
                log_p, weights = (
                    sample.family.fitted(self.multipliers, cases),
                    pad(sample.weights[run], len(base)),
                )
                sums += divergence_sums(log_p, cases.design.log_prior, weights)
            return information_from(*sample.store.over_hosts(sums) / self.totals.cases)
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
    def usefulness(self) -> float:
        """U² against equal chances among the available alternatives."""
        return float(1 - self.log_likelihood / self.totals.chance)

    @cached_property
    def totals(self) -> Totals:
        """Over the cases of every host."""
        sample, sampling = self.sample, self.sample.sampling
        chance = sampling.mass @ sample.log_chances[: len(sample)]
        own = np.array(
            [
                sampling.counts.sum(),
                sampling.observations,
                sampling.units,
                sampling.mass.sum(),
                chance,
            ]
        )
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
    def expected_hessian(self) -> np.ndarray:
        """The Fisher information, on the scale of `hessian`. For a logit they are the same."""
        sample = self.sample
        if isinstance(sample.family, Logit):
            return self.hessian
        total = np.zeros_like(self.hessian)
        for run, cases, base in sample.runs():
            fitted, weights = (
                sample.family.linearised(self.multipliers, cases),
                pad(sample.weights[run], len(base)),
            )
            total += np.asarray(dual_hessian(np.zeros(len(total)), fitted, weights)) * weights.sum()
        return sample.store.over_hosts(total)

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
        if sampling.panel is not None or sampling.weights is not None:
            return "adjusted"
        return "robust" if self.targets.any_external or self.shares_its_sample else "hessian"

    @property
    def kinds(self) -> list[str]:
        """The kinds of covariance that apply to this sample."""
        applies = {
            "hessian": not self.targets.any_external,
            "robust": True,
            "cluster": self.facts.has_panel and self.totals.units > 1,
            "adjusted": self.default_kind == "adjusted",
        }
        return [kind for kind in KINDS if applies[kind]]

    @cached_property
    def theta(self) -> np.ndarray:
        """See `Known`."""
        return np.append(self.earlier.theta if self.earlier else [], self.solution.multipliers)

    @cached_property
    def shares_its_sample(self) -> bool:
        """Whether the earlier fit was to these same choices, so that their errors go together."""
        if not isinstance(self.earlier, Estimate):
            return False
        mine, theirs = self.sample, self.earlier.sample
        return (
            mine.observed
            and theirs.observed
            and mine.cases.equals(theirs.cases)
            and mine.outcomes.labels.equals(theirs.outcomes.labels)
        )

    @cached_property
    def prior_effect(self) -> np.ndarray:
        """(theta, P): how the earlier parameters move themselves and these."""
        sample = self.sample
        assert sample.inherited is not None
        fitted = sample.fitted(self.multipliers, self.earlier_theta())
        hessian = np.asarray(dual_hessian(np.zeros(fitted.size), fitted, sample.weights))
        count = sample.inherited.shape[-1]
        across = hessian[count:, :count] * self.totals.cases
        return np.vstack([np.eye(count), -self.inverse_hessian @ across])

    @cached_property
    def leverages(self) -> Leverages:
        """Of the people, or else of the cases."""
        return self.leverages_of(self.sample.units)

    def leverages_of(self, units: Units) -> Leverages:
        """Of any units that the cases fall into."""
        sample, free = self.sample, self.coefficients.free
        with one_blas_thread(len(free) + 32):
            basis = whitening_basis(self.expected_hessian, free)[:, free]
            runs = functools.partial(sample.fitted_runs, self.multipliers)
            return Leverages.of(runs, basis, units, sample.store.rows_of_hosts)

    @property
    def freedom_of_a_mean(self) -> float:
        """The degrees of freedom for the error of a mean over the cases."""
        return self.sample.units.freedom_of_a_mean() if self.default_kind == "adjusted" else np.inf

    def equations(self) -> Iterator[np.ndarray]:
        """Each case's part in the estimating equations, a run of cases at a time."""
        for run, gradients in runs_of(self.sample.gradients(self.multipliers)):
            pulls = self.targets.gaps[run] @ self.targets.pulls if self.targets.any_external else 0
            yield gradients - pulls

    def influences(self, kind: str | None = None) -> Iterator[np.ndarray]:
        """How each case, per unit of its weight, moves `theta`; a run of cases at a time."""
        before, shared = len(self.theta) - len(self.multipliers), None
        if self.earlier is not None and self.shares_its_sample and kind is None:
            shared = self.earlier_influences
        for run, scores in runs_of(self.equations()):
            if (kind or self.default_kind) == "adjusted" and self.free_count:
                own = -self.leverages.influences(scores, run)
                if not isinstance(self.sample.family, Logit):
                    own = own @ (self.expected_hessian @ self.inverse_hessian)
            else:
                own = -scores @ self.inverse_hessian
            own = np.pad(own, [(0, 0), (before, 0)]) if before else own
            yield own if shared is None else own + shared[run] @ self.prior_effect.T

    @property
    def earlier_influences(self) -> np.ndarray:
        """(n, P) the `influences` of an earlier fit to this sample, per unit of these weights."""
        assert isinstance(self.earlier, Estimate)
        weights = self.earlier.sample.sampling.case_weights / self.sample.sampling.case_weights
        return np.concatenate(list(self.earlier.influences())) * weights[:, None]

    @property
    def outside_covariance(self) -> np.ndarray:
        """The part of `theta`'s covariance that comes from earlier fits to other samples."""
        if self.earlier is None:
            return np.zeros((len(self.multipliers),) * 2)
        earlier = self.earlier
        if isinstance(earlier, Estimate) and self.shares_its_sample:
            theirs = earlier.outside_covariance
        else:
            theirs = earlier.errors().covariance
        return self.prior_effect @ theirs @ self.prior_effect.T

    def errors(self, kind: str | None = None) -> Errors:
        """Of `theta`. Only the default carries the error of an earlier fit."""
        if kind is not None and kind not in KINDS:
            raise unknown_name("kind of covariance", kind, KINDS)
        if kind not in self._errors:
            self._errors[kind] = self._measure_errors(kind)
        return self._errors[kind]

    def _measure_errors(self, asked: str | None) -> Errors:
        kind, sampling = asked or self.default_kind, self.sample.sampling
        own = np.eye(len(self.theta))[:, -len(self.multipliers) :]
        if kind == "hessian" and self.targets.any_external:
            raise EstimationError(
                "With external moments the fit does not maximise the likelihood, so the "
                "inverse Hessian is not its covariance. Use kind='robust'."
            )
        clustered = kind == "cluster" or (kind == "adjusted" and sampling.panel is not None)
        if clustered and (sampling.panel is None or self.totals.units < 2):
            raise DataError("Cluster errors need a fit with a `panel` of at least two people.")
        before = len(own) - len(self.multipliers)
        if kind == "hessian":
            covariance = (
                np.pad(self.inverse_hessian, (before, 0)) * self.totals.cases / self.totals.mass
            )
        else:
            units = sampling if clustered else replace(sampling, panel=None)
            covariance = self.sample.store.over_hosts(units.outer_sum(self.influences(asked)))
            if kind == "cluster":
                covariance *= self.totals.units / (self.totals.units - 1)
        leverages = self.leverages if kind == "adjusted" and self.free_count else None
        parts = [Part(covariance[before:, before:], leverages, own)]
        if self.earlier is not None and asked is None:
            covariance = covariance + self.outside_covariance
            parts += [
                p._replace(effect=self.prior_effect @ p.effect) for p in self.earlier.errors().parts
            ]
        return Errors(covariance, tuple(parts))


def estimate(
    sample: Sample,
    coefficients: Coefficients,
    targets: Targets,
    optimizer: optax.GradientTransformation | None = None,
    precision: str = "float64",
    earlier: Known | None = None,
) -> Estimate:
    """Solve the model, or raise an error that says why it has no solution."""
    solution = solve_model(sample, coefficients, targets, optimizer, precision)
    return Estimate(sample, coefficients, targets, solution, earlier)
