"""Refitting a logit to each replicate, with its indices from the solver's last pass."""

from typing import Any, NamedTuple

import numpy as np

from jaxinfo.core.objective import dual_hessian
from jaxinfo.core.refits import losses_at
from jaxinfo.errors import DataError
from jaxinfo.families.solving import index_sums
from jaxinfo.models.logit.estimates import Estimate
from jaxinfo.models.logit.family_refits import FamilyRefitter
from jaxinfo.models.logit.gathering import with_leading_features
from jaxinfo.models.logit.simulation import ChoiceSimulator
from jaxinfo.models.resampling.binding import Binding
from jaxinfo.runtime.chunks import OnEachDevice, Plan
from jaxinfo.runtime.padding import pad
from jaxinfo.runtime.refitter import Fitted, Refits, Refitter, plan_refits
from jaxinfo.runtime.resamplers import Resampler

TOLERANCE = 1e-3
"""The greatest error of a replicate's coefficient, in its standard errors."""
_OWN_TALLIES = 3


class LogitRefits(NamedTuple):
    """A chunk of replicates. Likelihoods and divergences are weighted sums over the cases.

    Attributes:
        counts: their unit weights.
        multipliers: finite even where `coefficients` diverge.
        divergence, cross_entropy: of the fit from the prior; I* is their ratio.
        likelihood, anchor_likelihood, chance: the log-likelihood of the replicate's fit, of the
            sample's fit, and of equal chances.
    """

    counts: Any
    multipliers: np.ndarray
    coefficients: np.ndarray
    divergence: np.ndarray
    cross_entropy: np.ndarray
    likelihood: np.ndarray
    anchor_likelihood: np.ndarray
    chance: np.ndarray
    status: np.ndarray


def plan_replicates(
    estimate: Estimate, resampler: Resampler, memory: float | None, extra_bytes: int = 0
) -> tuple[Plan, int]:
    """As `plan_refits`. Automatic derivatives keep more arrays, so they take fewer lanes."""
    design = estimate.sample.design
    if estimate.is_plain:
        return plan_refits(design, resampler, memory, extra_bytes)
    whole = 24 * sum(part.size for part in design) * estimate.sample.family.is_penalised
    return plan_refits(design, resampler, memory, extra_bytes + whole, cpu_lanes=16)


class LogitRefitter:
    """Draws and solves chunks of replicates.

    For a plain logit the solver's last pass holds the indices. Its prior joins the design as a
    first, pinned feature, so that the gradient gives its mean.
    """

    def __init__(self, estimate: Estimate, binding: Binding, block: int) -> None:
        self._estimate, self._binding = estimate, binding
        sample, targets = estimate.sample, estimate.targets
        self._extra = extra = int(sample.has_prior and estimate.is_plain)
        design, hessian = sample.fitted(estimate.multipliers), estimate.expected_hessian
        if extra:
            feature = np.nan_to_num(sample.design.log_prior, neginf=0)[..., None]
            design = with_leading_features(design, feature)
            hessian = np.asarray(dual_hessian(np.zeros(design.size), design, sample.weights))
            hessian = hessian * sample.weights.sum()

        def widen(matrix: np.ndarray) -> np.ndarray:
            return np.insert(matrix, [0] * extra, 0, axis=-1)

        at_base = (np.arange(len(sample.base)), sample.base)
        own = [
            np.asarray(design.log_prior)[at_base],
            sample.design.log_prior[at_base],
            sample.log_chances,
        ]
        tallies = np.column_stack([*own, pad(targets.gaps, len(sample.base))])
        pulls = np.pad(widen(targets.pulls), ((_OWN_TALLIES, 0), (0, 0)))
        self._readout = estimate.coefficients.readout
        fitted = Fitted(
            design,
            sample.base,
            binding.weights,
            widen(estimate.coefficients.free),
            hessian,
            tallies,
            pulls if targets.any_external else None,
            widen(self._readout),
            _whitened_tolerance(estimate),
        )
        self._fitted = fitted
        if estimate.is_plain:
            self._refitter = Refitter(fitted, binding.resampler, block)
        else:
            self._refitter = FamilyRefitter(estimate, fitted, binding.resampler, block)
            self._cases = OnEachDevice(sample.as_cases(sample.design))
        if binding.parametric:
            if not sample.observed:
                raise DataError(
                    "With every moment external, simulated choices would change nothing."
                )
            self._simulator = ChoiceSimulator(sample, design)
            # Simulated choices move the sample moments only.
            coefficients, sampled = estimate.coefficients, np.isnan(targets.external)
            keep = (coefficients.uncentring(-1) * sampled) @ coefficients.uncentring()
            self._to_pull = np.pad(keep, (extra, 0))

    def __call__(
        self, seed: int, first: int, lanes: int, starts: np.ndarray | None = None
    ) -> LogitRefits:
        """Replicates from number `first` on.

        Args:
            starts: (lanes, K) how far each moves a family's pinned parameters.
        """
        binding, extra, estimate, moved = self._binding, self._extra, self._estimate, None
        if not binding.parametric:
            counts = binding.resampler.weights(seed, first, lanes)
            found = self._refitter(counts, None, starts)
        else:
            counts = np.tile(binding.own_weights, (lanes, 1))
            if estimate.is_plain:
                moved = self._simulator.shifts(seed, first, lanes)
                found = self._refitter(counts, moved @ self._to_pull)
            else:
                found = self._simulated(
                    seed,
                    first,
                    np.zeros((lanes, len(estimate.multipliers))) if starts is None else starts,
                )
        multipliers = estimate.multipliers + found.shift[:, extra:]
        at_anchor, prior, chance = found.tallies[:, :_OWN_TALLIES].T
        likelihood = at_anchor - found.loss
        if estimate.is_plain:
            # E_p[log p/q] is log p/q of the base alternative, plus the mean utility above it.
            divergence = (
                likelihood - prior + np.sum(multipliers * found.gradient[:, extra:], axis=1)
            )
            cross_entropy = -prior - found.gradient[:, :extra].sum(axis=1)
        else:
            weights = binding.case_weights(np.asarray(counts), len(estimate.sample.base))
            sums = index_sums(estimate.sample.family, multipliers, self._cases(), weights)
            divergence, cross_entropy = map(np.asarray, sums)
        if moved is not None:
            likelihood += np.sum(multipliers * moved[:, extra:], axis=1) + moved[:, :extra].sum(
                axis=1
            )
        coefficients = multipliers @ self._readout.T + found.runaway
        # A resample of cases that had no choice to make has no indices.
        cross_entropy, chance = (np.where(a != 0, a, np.nan) for a in (cross_entropy, chance))
        divergence = np.clip(divergence, 0, cross_entropy)
        indices = (divergence, cross_entropy, likelihood, at_anchor, chance)
        return LogitRefits(counts, multipliers, coefficients, *indices, found.status)

    def _simulated(self, seed: int, first: int, starts: np.ndarray) -> Refits:
        """Only a plain logit's simulated choices act through sums, so other families take turns."""
        refitter, sample, rows = self._refitter, self._estimate.sample, []
        assert isinstance(refitter, FamilyRefitter)
        log_p = np.nan_to_num(self._fitted.design.log_prior, neginf=0)
        for lane, start in enumerate(starts):
            mass = self._simulator.mass(seed, first + lane)
            found = refitter.with_mass(mass, start)
            tallies = [np.sum(mass * log_p), 0, sample.weights @ sample.log_chances]
            rows.append(
                refitter.outcome(found, mass.sum(), np.array(tallies), np.zeros(len(start)))
            )
        return Refits(*map(np.array, zip(*rows, strict=True)))

    def losses_on_sample(self, multipliers: np.ndarray) -> np.ndarray:
        """How far the sample's own log-likelihood falls at each row of multipliers."""
        shifts = np.pad(multipliers - self._estimate.multipliers, ((0, 0), (self._extra, 0)))
        return np.asarray(losses_at(self._refitter.anchor(), shifts, self._binding.own_weights))


def _whitened_tolerance(estimate: Estimate) -> float:
    """The solver measures error by the Hessian, whose standard errors may be the larger ones."""
    # Steps are whitened by the information, which another family's Hessian may differ from.
    tolerance = TOLERANCE if estimate.is_plain else TOLERANCE / 4
    if estimate.default_kind == "hessian" or estimate.sample.sampling.units < 2:
        return tolerance
    readout, clustered = estimate.coefficients.readout, estimate.sample.sampling.panel is not None
    valid, by_hessian = (
        np.sum(readout @ matrix * readout, axis=1)
        for matrix in (
            estimate.covariance("cluster" if clustered else "robust"),
            estimate.inverse_hessian,
        )
    )
    ratio = np.min(valid / np.where(by_hessian > 0, by_hessian, 1), where=by_hessian > 0, initial=1)
    return tolerance * float(np.sqrt(max(ratio, 1e-8)))
