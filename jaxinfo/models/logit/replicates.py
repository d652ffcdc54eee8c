"""The bootstrap of a fitted logit: its coefficients, its indices and any further statistics."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxinfo.backend.threads import alongside
from jaxinfo.core.design import Design
from jaxinfo.core.indices import divergence_sums
from jaxinfo.core.objective import at_choices
from jaxinfo.errors import DataError
from jaxinfo.families.protocol import Cases
from jaxinfo.families.solving import Likelihood, mean_loss
from jaxinfo.inference.errors import Errors
from jaxinfo.inference.leverage import Leverages
from jaxinfo.models.logit.estimates import Estimate
from jaxinfo.models.logit.refitting import LogitRefitter, plan_replicates
from jaxinfo.models.logit.views import Replicate
from jaxinfo.models.resampling.binding import Binding
from jaxinfo.models.resampling.results import Kind
from jaxinfo.models.resampling.statistics import Flattened, unit_derivatives
from jaxinfo.runtime.chunks import OnEachDevice, run_chunks
from jaxinfo.runtime.padding import pad


@dataclass(frozen=True)
class LogitSource:
    """A `Source` for the bootstrap engine.

    Attributes:
        further: a function of a `Replicate` that gives more statistics, or None.
        further_kinds: the kinds of those that are not plain, by their names up to any "[".
        only_further: leave out the model's own statistics.
    """

    estimate: Estimate
    binding: Binding
    further: Callable[[Replicate], Any] | None = None
    memory: float | None = None
    further_kinds: Mapping[str, Kind] = field(default_factory=dict)
    only_further: bool = False
    _thetas: dict[int, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict, init=False)

    @cached_property
    def statistics(self) -> list[tuple[str, float, Kind]]:
        """The coefficients, I*, U² if choices were observed, then the further statistics."""
        estimate, rows = self.estimate, [] if self.only_further else self._own_statistics()
        if self.further is not None:
            arrays = (estimate.multipliers, estimate.values, estimate.sample.weights)
            for name, value in zip(
                *self._further().named(estimate.sample.design, *arrays), strict=True
            ):
                rows.append((name, value, self.further_kinds.get(name.split("[")[0], Kind.PLAIN)))
        return rows

    def run(self, seed: int, wanted: range, progress: bool | None) -> tuple[np.ndarray, np.ndarray]:
        """See `Source`."""
        estimate, sample = self.estimate, self.estimate.sample
        plain = self.further is None and not self.binding.parametric
        extra = 0 if plain else 24 * sum(part.size for part in sample.design)
        plan, block = plan_replicates(estimate, self.binding.resampler, self.memory, extra)
        refitter = alongside(
            lambda: self.binding.resampler.weights(seed, 0, plan.lanes),
            lambda: LogitRefitter(estimate, self.binding, block),
        )
        if self.further is not None:
            inherited = sample.inherited
            shared = OnEachDevice(
                (sample.design, None if inherited is None else pad(inherited, len(sample.base)))
            )
            further = jax.jit(jax.vmap(self._further_of_replicate, (None, 0, 0, 0)))
        draw_prior = self._prior_draws(seed)
        own = slice(-len(estimate.multipliers), None)

        def compute(first: int) -> tuple[np.ndarray, ...]:
            found = refitter(seed, first, plan.lanes)
            thetas = estimate.theta + estimate.widened(found.multipliers - estimate.multipliers)
            coefficients = found.coefficients
            if draw_prior is not None:
                moved = draw_prior(first, np.asarray(found.counts))
                thetas += moved
                coefficients = coefficients + moved[:, own] @ estimate.coefficients.readout.T
            columns = [coefficients, found.divergence / found.cross_entropy]
            if sample.observed:
                columns.append(1 - found.likelihood / found.chance)
            if self.further is not None:
                weights = self.binding.case_weights(np.asarray(found.counts), len(sample.base))
                columns.append(further(shared(), thetas, coefficients, weights))
            values = np.column_stack(columns)[:, -len(self.statistics) :]
            return values, found.status, thetas, found.coefficients

        values, status, *solved = run_chunks(compute, wanted, plan, progress, partial=True)
        self._thetas[wanted.start] = tuple(solved)
        return values, status

    def parameters(self, replicates: int) -> tuple[np.ndarray, np.ndarray]:
        """Each replicate's `theta`, and a further step along whatever diverges in it.

        The step is zero for a replicate that was solved, and NaN for what is undetermined.
        """
        estimate, layout = self.estimate, self.estimate.coefficients
        thetas, values = (
            np.empty((replicates, len(estimate.theta))),
            np.empty((replicates, len(layout.names))),
        )
        for first, (some, coefficients) in sorted(self._thetas.items()):
            run = slice(first, first + len(some))
            thetas[run], values[run] = some[: len(thetas[run])], coefficients[: len(values[run])]
        values = values[:, np.argsort(layout.order)]
        travelled = (thetas[:, -len(layout.names) :] - estimate.multipliers) @ layout.uncentring().T
        onward = np.where(np.isinf(values), travelled, 0) @ layout.uncentring(-1).T
        return thetas, estimate.widened(np.where(np.isnan(values), np.nan, onward))

    @property
    def freedom(self) -> np.ndarray | None:
        """The degrees of freedom of each statistic, if a coefficient's differ from a mean's."""
        if self._errors is None or self.only_further:
            return None
        readout = self.estimate.widened(self.estimate.coefficients.readout)
        others = np.full(len(self.statistics) - len(readout), self.binding.allowance.freedom)
        return np.append(self.freedom_of(readout), others)

    @property
    def overfit(self) -> float:
        """The variance of the resampled units' scores over what fitting leaves of it."""
        leverages = None if self._errors is None else self._errors.parts[0].leverages
        if self.binding.parametric or not isinstance(leverages, Leverages):
            return 1.0
        return leverages.overfit

    def freedom_of(self, slopes: np.ndarray) -> np.ndarray | float:
        """The degrees of freedom of functions of `theta`, under this scheme."""
        most = self.binding.allowance.freedom
        return most if self._errors is None else np.minimum(self._errors.freedom(slopes), most)

    @cached_property
    def _errors(self) -> Errors | None:
        """With the leverages of the resampled units; None if those are all alike, or not drawn."""
        binding, estimate, units = self.binding, self.estimate, self.binding.units
        alike = binding.resampler.unit_of_case is None and np.ptp(units.weights) == 0
        if alike or not binding.resampler.independent or not estimate.free_count:
            return None
        own, *earlier = estimate.errors().parts
        if not np.array_equal(units.owner, estimate.sample.units.owner):
            own = own._replace(leverages=estimate.leverages_of(units))
        return replace(estimate.errors(), parts=(own, *earlier))

    def _prior_draws(self, seed: int) -> Callable[[int, np.ndarray], np.ndarray] | None:
        """How an earlier fit's error moves `theta`, to first order, in a chunk of replicates."""
        estimate, binding = self.estimate, self.binding
        if estimate.earlier is None:
            return None
        outside, by_unit = estimate.outside_covariance, None
        if estimate.shares_its_sample and binding.parametric:
            raise DataError("The prior was fitted to these same choices, so resample them instead.")
        if estimate.shares_its_sample:
            by_unit = binding.unit_sums(estimate.earlier_influences) @ estimate.prior_effect.T
        scales = np.sqrt(np.diag(outside))
        spreads, directions = np.linalg.eigh(
            outside / np.outer(*[np.where(scales > 0, scales, 1)] * 2)
        )
        root = (directions * np.sqrt(np.maximum(spreads, 0) / (binding.inflation or 1))).T * scales

        def draw(first: int, counts: np.ndarray) -> np.ndarray:
            streams = (
                np.random.default_rng([seed, first + lane, 1]) for lane in range(len(counts))
            )
            moved = np.array([stream.normal(size=len(root)) for stream in streams]) @ root
            return moved if by_unit is None else moved + (counts - binding.own_weights) @ by_unit

        return draw

    def _further_of_replicate(
        self, shared: tuple[Design, jax.Array | None], theta: jax.Array, *rest: jax.Array
    ) -> jax.Array:
        (design, inherited), earlier = shared, self.estimate.earlier
        if earlier is not None and inherited is not None:
            moved = inherited @ (theta[: len(earlier.theta)] - earlier.theta)
            design = design._replace(log_prior=jax.nn.log_softmax(design.log_prior + moved))
        return self._further()(design, theta[-len(self.estimate.multipliers) :], *rest)

    def influence(self) -> np.ndarray:
        """See `Source`."""
        estimate, sample = self.estimate, self.estimate.sample
        readout, count = estimate.coefficients.readout, len(self.statistics)

        family, marks = sample.family, sample.marks(np.ones(len(sample.base)))
        inverse = estimate.inverse_hessian * estimate.totals.cases

        def statistics(unit_weights: jax.Array, cases: Cases) -> jax.Array:
            weights = self.binding.case_weights(unit_weights, len(sample.base))
            data = Likelihood(cases, marks * weights[:, None], estimate.coefficients.free)
            gradient = jax.grad(mean_loss, 1)(family, estimate.multipliers, data)
            if (shift := estimate.targets.shift(weights)) is not None:
                gradient -= shift
            # One Newton step has the solution's own derivative in the weights.
            theta = estimate.multipliers - inverse @ gradient
            log_p, values = family.log_probabilities(theta, cases), readout @ theta
            columns = [values, jnp.divide(*divergence_sums(log_p, cases.design.log_prior, weights))]
            if sample.observed:
                columns.append(
                    1 - weights @ at_choices(log_p, sample.base) / (weights @ sample.log_chances)
                )
            if self.further is not None:
                columns.append(self._further()(cases.design, theta, values, weights))
            return jnp.hstack(columns)[-count:]

        return unit_derivatives(
            statistics, self.binding.own_weights, sample.as_cases(sample.design)
        )

    def _own_statistics(self) -> list[tuple[str, float, Kind]]:
        estimate, coefficients = self.estimate, self.estimate.coefficients
        # A penalty leaves no common inflation to take out.
        inflated = not estimate.sample.family.is_penalised
        kinds = [
            Kind.FIXED if not free else Kind.COEFFICIENT if inflated and not own else Kind.PLAIN
            for free, own in np.column_stack([coefficients.free, coefficients.own])[
                coefficients.order
            ]
        ]
        rows = list(zip(coefficients.shown, estimate.values, kinds, strict=True))
        rows.append(("information_index", float(estimate.information.index), Kind.SHARE))
        if estimate.sample.observed:
            # Only a likelihood maximised over a family that holds the null cannot fall below it.
            signed = (
                estimate.targets.any_external
                or estimate.sample.has_prior
                or coefficients.pinned.any()
                or estimate.sample.family.is_penalised
            )
            rows.append(
                ("usefulness", estimate.usefulness, Kind.SIGNED_SHARE if signed else Kind.SHARE)
            )
        return rows

    def _further(self) -> Flattened:
        if not callable(self.further):
            raise DataError(
                "`statistics` must be a function of a fit, as in lambda fit: fit['cost']."
            )
        further, view = self.further, Replicate.of(self.estimate)
        return Flattened(lambda *arrays: further(view(*arrays)))
