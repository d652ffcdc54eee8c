"""Solving a chunk of replicates: the fast path first, then the safeguarded solver for the rest."""

from typing import Any, NamedTuple

import jax
import numpy as np

from jaxinfo.backend.threads import one_blas_thread
from jaxinfo.core.design import Design
from jaxinfo.core.newton import Solution
from jaxinfo.core.objective import Problem
from jaxinfo.core.refits import Anchored, refit_many
from jaxinfo.core.solver import solve
from jaxinfo.core.status import Status
from jaxinfo.runtime.anchoring import make_anchor, sweep_block
from jaxinfo.runtime.chunks import OnEachDevice, Plan, plan_chunks
from jaxinfo.runtime.curvature import find_curvature
from jaxinfo.runtime.padding import pad
from jaxinfo.runtime.preconditioners import whitening_basis
from jaxinfo.runtime.resamplers import Resampler

# With fewer rows of 16 attributes than this, float32 passes save less than they take to compile.
_WARM_UP_ROWS = 2**16
_FLAT_CURVATURE = 1e-5


class Fitted(NamedTuple):
    """A solved model, from which replicates start. Arrays by case are padded.

    Attributes:
        design: with the fitted log-probabilities as its prior.
        weights: (cases,) what a unit's weight multiplies, without padding.
        hessian: of the whole sample, as a weighted sum.
        tallies: (n, L) quantities whose weighted sums each replicate needs.
        tally_pulls: (L, K) how those sums move the targets; None for maximum likelihood.
        readout: (C, K) from multipliers to the coefficients that users see.
        tolerance: the error allowed in a replicate, in standard errors from the Hessian.
    """

    design: Design
    choices: np.ndarray
    weights: np.ndarray
    free: np.ndarray
    hessian: np.ndarray
    tallies: np.ndarray
    tally_pulls: np.ndarray | None
    readout: np.ndarray
    tolerance: float


class Refits(NamedTuple):
    """A chunk's solutions, with the fields of `core.refits.Refit`.

    Attributes:
        status: `Status` codes.
        runaway: (B, C) zero for a coefficient that has a value, ±inf for one that diverges,
            and NaN for one that the replicate leaves undetermined.
    """

    shift: np.ndarray
    loss: np.ndarray
    gradient: np.ndarray
    tallies: np.ndarray
    status: np.ndarray
    runaway: np.ndarray


def plan_refits(
    design: Design,
    resampler: Resampler,
    memory: float | None,
    extra_bytes: int = 0,
    cpu_lanes: int = 64,
) -> tuple[Plan, int]:
    """The chunks for refitting this design, and the cases in a block of the sweep.

    Args:
        extra_bytes: what else each replicate needs.
    """
    block, alternatives = sweep_block(design), design.log_prior.shape[1]
    lane_bytes = 16 * resampler.size + 40 * block * alternatives + 32 * design.size**2
    return plan_chunks(lane_bytes + extra_bytes, memory, cpu_lanes), block


class Refitter:
    """Solves replicates of one fitted logit. Other families override its first two methods."""

    def __init__(self, fitted: Fitted, resampler: Resampler, block: int) -> None:
        self._fitted, self._resampler = fitted, resampler
        self._design = jax.device_put(fitted.design)
        self._size = size = len(fitted.choices)
        rows, attributes = fitted.design.log_prior.size, fitted.design.generic.shape[-1]
        self._warm_up = rows * max(1, attributes / 16) >= _WARM_UP_ROWS
        self._weights = pad(fitted.weights, size)
        self._basis = whitening_basis(fitted.hessian, fitted.free)
        units = resampler.unit_of_case
        units = None if units is None else pad(units, size, np.int32)
        anchor = self._anchor(units, block)
        with one_blas_thread():
            curvature = find_curvature(
                fitted.design,
                fitted.weights,
                resampler,
                fitted.hessian,
                self._basis,
                fitted.tolerance,
            )
        self.anchor, self._curvature = OnEachDevice(anchor), OnEachDevice(curvature)

    def _anchor(self, units: np.ndarray | None, block: int) -> Anchored:
        fitted = self._fitted
        return make_anchor(
            fitted.design, fitted.choices, self._weights, fitted.tallies, units, block
        )

    def _exactly(
        self, weights: np.ndarray, moments: np.ndarray | None, start: np.ndarray
    ) -> Solution:
        """The safeguarded solution, with its multipliers and value measured from the anchor."""
        problem = Problem(self._design, self._fitted.choices, moments)
        return jax.device_get(solve(problem, weights, start=start, free=self._fitted.free))

    def __call__(
        self, counts: Any, pulls: np.ndarray | None = None, starts: np.ndarray | None = None
    ) -> Refits:
        """Solve for unit weights (B, units), with targets moved by `pulls`, (B, K)."""
        fitted, lanes = self._fitted, len(counts)
        shape = (fitted.tallies.shape[1], len(fitted.free))
        shift, gradient = np.zeros((2, lanes, shape[1]))
        loss, tallies, solved = np.zeros(lanes), np.zeros((lanes, shape[0])), np.zeros(lanes, bool)
        if self._curvature() is not None:
            tally_pulls = np.zeros(shape) if fitted.tally_pulls is None else fitted.tally_pulls
            arrays = (counts, shift if pulls is None else pulls, tally_pulls, starts)
            found = refit_many(self.anchor(), self._curvature(), *arrays, warm_up=self._warm_up)
            shift, loss, gradient, tallies, solved = (np.array(part) for part in found[:5])
        status, runaway = np.zeros(lanes, np.int8), np.zeros((lanes, len(fitted.readout)))
        refits = Refits(shift, loss, gradient, tallies, status, runaway)
        for lane in np.flatnonzero(~solved):
            own = (None if rows is None else rows[lane] for rows in (pulls, starts))
            exact = self._solve(np.asarray(counts)[lane], *own)
            for column, value in zip(refits, exact, strict=True):
                column[lane] = value
        return refits

    def _solve(
        self, counts: np.ndarray, pull: np.ndarray | None, start: np.ndarray | None
    ) -> tuple[Any, ...]:
        fitted = self._fitted
        weights = self._resampler.by_case(counts, self._size) * self._weights
        total, tallies = weights.sum(), weights @ fitted.tallies
        if fitted.tally_pulls is not None:
            pull = tallies @ fitted.tally_pulls + (0 if pull is None else pull)
        origin = np.zeros(len(fitted.free))
        found = self._exactly(
            weights, None if pull is None else pull / total, origin if start is None else start
        )
        return self.outcome(found, total, tallies, origin if pull is None else pull)

    def outcome(
        self, found: Solution, total: float, tallies: np.ndarray, pull: np.ndarray
    ) -> tuple[Any, ...]:
        """A row of `Refits`, from the safeguarded solution for weights with this total."""
        shift = found.multipliers
        if found.status in (Status.INFEASIBLE, Status.NOT_CONVERGED):
            nothing = np.full(len(self._fitted.readout), np.nan)
            return shift * np.nan, np.nan, shift * np.nan, tallies, found.status, nothing
        loss, gradient = found.value * total + pull @ shift, found.gradient * total + pull
        return shift, loss, gradient, tallies, found.status, self._runaway(found, total)

    def _runaway(self, found: Solution, total: float) -> np.ndarray:
        """Only coefficients along the Hessian's flat directions fail; the rest have limits."""
        if found.status == Status.CONVERGED:
            return np.zeros(len(self._fitted.readout))
        fitted, basis = self._fitted, self._basis[:, self._fitted.free]
        spreads, directions = np.linalg.eigh(basis.T @ np.nan_to_num(found.hessian * total) @ basis)
        flat = directions[:, spreads <= max(_FLAT_CURVATURE, spreads[0])]
        readout = fitted.readout @ basis
        loadings = readout @ flat
        affected = np.linalg.norm(loadings, axis=1) > 1e-4 * np.linalg.norm(readout, axis=1)
        if found.status == Status.SINGULAR:
            return np.where(affected, np.nan, 0)
        travel = loadings @ (flat.T @ basis.T @ fitted.hessian @ found.multipliers)
        return np.where(affected, np.copysign(np.inf, travel), 0)
