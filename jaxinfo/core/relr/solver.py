"""Maximising the RLL by Newton's method, in the shared loop."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.sparse.linalg import cg

from jaxinfo.backend.compiling import compiled
from jaxinfo.core.descent import Point, descend_together, is_worse, minimize, newton, whitening
from jaxinfo.core.relr.likelihood import (
    RelrParameters,
    RelrProblem,
    class_totals,
    class_widths,
    cumulative_logits,
    cut_signs,
    relr_coefficients,
    relr_log_likelihood,
)
from jaxinfo.core.status import Status

PRIOR_DEVIATION = 2.5
"""Of the prior on an unpenalised direction, in logits per standard deviation of its score."""
_MAX_STEPS = 160
# A Newton step that still moves a logit this far, though it gains nothing, is a runaway.
_RUNAWAY = 0.25
_NEARBY_TOLERANCE, _NEARBY_LOGITS = 1e-3, 1.0


class RelrSolution(NamedTuple):
    """The result of `solve_relr`.

    Attributes:
        status: a `Status` code.
        stabilised: whether the weak prior on the two unpenalised directions was used.
        wald: (M,) each coefficient's Wald statistic, if the solve was dense.
    """

    parameters: RelrParameters
    status: Array
    stabilised: Array
    wald: Array


class _Notes(NamedTuple):
    best: Array
    step: Array
    finite: Array
    wald: Array


@compiled(static=["classes", "dense"])
def solve_relr(
    problem: RelrProblem,
    weights: Array | None = None,
    *,
    start: RelrParameters | None = None,
    stabilise: Array | bool = False,
    tolerance: float = 0.0,
    classes: int = 2,
    dense: bool = False,
) -> RelrSolution:
    """Maximise the RLL. If it has no finite maximum, maximise it with the weak prior.

    Args:
        stabilise: use the prior in any case.
        tolerance: on the squared Newton decrement, if less than full precision will do.
        dense: form the Hessian, where conjugate gradients would otherwise give each step.
    """
    dtype, size = problem.values.dtype, len(problem.t)
    weights = jnp.ones(len(problem.outcomes), dtype) if weights is None else weights
    totals = class_totals(problem.outcomes, weights, classes)
    start = first_guess(problem, weights, classes) if start is None else start
    objective = _Objective(problem, weights, classes)
    origin = jnp.concatenate(start) * objective.free

    def attempt(last: RelrSolution) -> RelrSolution:
        stabilised = (last.status >= 0) | stabilise
        found, point = objective.minimize(origin, stabilised, tolerance, dense)
        status = jnp.where(point.done, Status.SEPARATED, Status.NOT_CONVERGED)
        status = jnp.where(point.notes.finite & jnp.all(totals > 0), Status.CONVERGED, status)
        return RelrSolution(found, status.astype(jnp.int32), stabilised, point.notes.wald)

    untried = RelrSolution(
        objective.split(origin), jnp.int32(-1), jnp.array(False), jnp.zeros(size, dtype)
    )
    return jax.lax.while_loop(lambda last: (last.status != 0) & ~last.stabilised, attempt, untried)


@compiled(static=["classes"])
def sample_basis(problem: RelrProblem, weights: Array, at: RelrParameters, classes: int) -> Array:
    """The map from coordinates in which the Hessian at a solution is the identity."""
    return _Objective(problem, weights, classes).basis(jnp.concatenate(at), jnp.zeros(2))


def solve_nearby(
    problem: RelrProblem, weights: Array, start: RelrParameters, basis: Array, classes: int
) -> RelrSolution:
    """A replicate by unit steps from the sample's solution, in each of the `LANES`.

    It counts as converged only if it stayed near, where the sample's Hessian still holds.
    """
    objective, origin = _Objective(problem, weights, classes), jnp.concatenate(start)

    def at(whitened: Array) -> Array:
        return (origin + basis @ whitened) * objective.free

    def loss(whitened: Array) -> Array:
        return -relr_log_likelihood(objective.split(at(whitened)), problem, weights)

    def slope(whitened: Array) -> tuple[Array, Array]:
        return jnp.zeros((), origin.dtype), jax.grad(loss)(whitened)  # unit steps need no value

    end, solved = descend_together(slope, jnp.zeros_like(origin), _NEARBY_TOLERANCE)
    found = at(end.parameters - end.point.gradient)
    moved = jnp.abs(objective.margins(found - origin)) @ weights / weights.sum()
    solved &= (moved.max() < _NEARBY_LOGITS) & jnp.all(
        class_totals(problem.outcomes, weights, classes) > 0
    )
    status = jnp.where(solved, Status.CONVERGED, Status.NOT_CONVERGED).astype(jnp.int32)
    return RelrSolution(objective.split(found), status, jnp.array(False), start.errors)


def first_guess(problem: RelrProblem, weights: Array, classes: int) -> RelrParameters:
    """No effects, and thresholds that give the observed shares."""
    thresholds = cumulative_logits(problem.outcomes, weights, classes)
    thresholds += jnp.average(problem.offsets, weights=weights)
    return RelrParameters(thresholds, jnp.zeros(2, weights.dtype), jnp.zeros_like(problem.t))


class _Objective:
    """Minus the RLL, of the vector (thresholds, biases, errors)."""

    def __init__(self, problem: RelrProblem, weights: Array, classes: int) -> None:
        self.problem, self.weights, self.cuts = problem, weights, classes - 1
        self.groups = jnp.stack([~problem.even, problem.even]).astype(weights.dtype)
        # The logits move against these when a bias rises.
        self.directions = jax.vmap(problem.scores)(self.groups * problem.effects[None])
        self.variances = self.directions**2 @ weights / weights.sum()
        self.free = jnp.concatenate(
            [jnp.ones(self.cuts, bool), self.variances > 0, problem.active]
        ).astype(weights.dtype)

    def split(self, vector: Array) -> RelrParameters:
        return RelrParameters(*jnp.split(vector, [self.cuts, self.cuts + 2]))

    def margins(self, vector: Array) -> Array:
        """Each threshold less each case's score, (cuts, n): linear in the parameters."""
        parameters = self.split(vector)
        scores = self.problem.scores(relr_coefficients(parameters, self.problem))
        return parameters.thresholds[:, None] - scores[None]

    def minimize(
        self, start: Array, stabilised: Array, tolerance: float, dense: bool
    ) -> tuple[RelrParameters, Point]:
        precision = jnp.where(stabilised, self.variances / PRIOR_DEVIATION**2, 0)
        floor = float(jnp.finfo(start.dtype).eps) ** 0.8 * (1 + self.weights.sum() / 1e4)

        def value(vector: Array) -> Array:
            parameters = self.split(vector)
            prior = precision @ parameters.biases**2 / 2
            return prior - relr_log_likelihood(parameters, self.problem, self.weights)

        def evaluate(vector: Array, last: _Notes) -> Point:
            loss, gradient = jax.value_and_grad(value)(vector)
            gradient *= self.free
            step, wald = (self._dense_step if dense else self._iterative_step)(
                vector, gradient, precision
            )
            decrement = -gradient @ step
            moved = jnp.max(jnp.abs(self.margins(step)) * (self.weights > 0)[None])
            worse = is_worse(loss, last.best, loss.dtype)
            finite = (decrement < jnp.maximum(tolerance, floor)) & (moved < _RUNAWAY) & ~worse
            done = finite | (~(decrement >= floor) & ~worse)
            notes = _Notes(jnp.where(worse, last.best, loss), step, finite, wald)
            return Point(loss, gradient, done, {"step": step, "worse": worse}, notes)

        endless = jnp.array(jnp.inf, start.dtype)
        notes = _Notes(endless, start, jnp.array(False), self.split(start).errors)
        end = minimize(evaluate, start, notes, newton(), max_steps=_MAX_STEPS)
        return self.split(end.parameters + end.point.notes.step), end.point

    def _curvatures(self, vector: Array, precision: Array) -> tuple[Array, Array, Array]:
        """The Hessian is margins′·(cuts, n)·margins, plus a small block, plus a diagonal."""
        problem, parameters = self.problem, self.split(vector)
        odds = jnp.exp(-jnp.abs(self.margins(vector) - problem.offsets[None]))
        near = cut_signs(problem.outcomes, self.cuts) != 0
        by_case = jnp.where(near, odds / (1 + odds) ** 2 * self.weights[None], 0)
        totals = class_totals(problem.outcomes, self.weights, self.cuts + 1)
        small = jax.scipy.linalg.block_diag(
            -jax.hessian(class_widths)(parameters.thresholds, totals),
            jnp.diag(precision + (self.variances == 0)),
        )
        return by_case, small, 0.5 / jnp.cosh(parameters.errors / 2) ** 2

    def _data_hessian(self, by_case: Array, columns: Array) -> Array:
        """For the thresholds, and for parameters that add `columns`, (K, n), to the margins."""
        across = by_case @ columns.T
        inner = (columns * by_case.sum(axis=0)[None]) @ columns.T
        return jnp.block([[jnp.diag(by_case.sum(axis=1)), across], [across.T, inner]])

    def basis(self, vector: Array, precision: Array) -> Array:
        by_case, small, diagonal = self._curvatures(vector, precision)
        by_error = -self.problem.standardised().T * self.problem.effects[:, None]
        hessian = self._data_hessian(by_case, jnp.concatenate([self.directions, by_error]))
        return whitening(hessian + jax.scipy.linalg.block_diag(small, jnp.diag(diagonal)))

    def _dense_step(self, vector: Array, gradient: Array, precision: Array) -> tuple[Array, Array]:
        basis = self.basis(vector, precision)
        _, of_biases, of_errors = self.split(basis)
        variances = jnp.sum((of_errors - self.groups.T @ of_biases) ** 2, axis=1)
        _, biases, errors = self.split(vector)
        wald = (errors - biases @ self.groups) ** 2 / variances
        return -basis @ (gradient @ basis), jnp.where(self.problem.effects != 0, wald, 0)

    def _iterative_step(
        self, vector: Array, gradient: Array, precision: Array
    ) -> tuple[Array, Array]:
        by_case, small, diagonal = self._curvatures(vector, precision)
        lead = len(small)
        basis = whitening(self._data_hessian(by_case, self.directions) + small)
        scales = diagonal + by_case.sum() * self.problem.effects**2
        transposed: Callable = jax.linear_transpose(self.margins, vector)

        def product(v: Array) -> Array:
            own = jnp.concatenate([small @ v[:lead], diagonal * v[lead:]])
            return transposed(by_case * self.margins(v))[0] + own

        def scaled(v: Array, matrix: Array) -> Array:
            return jnp.concatenate([matrix @ v[:lead], v[lead:] * jax.lax.rsqrt(scales)])

        # In preconditioned coordinates the residual, on which `cg` stops, has no units.
        right = -scaled(gradient, basis.T)
        forcing = jnp.clip(jnp.linalg.norm(right), 1e-4, 0.05)
        found, _ = cg(
            lambda v: scaled(product(scaled(v, basis)), basis.T),
            right,
            right,
            tol=forcing,
            maxiter=200,
        )
        return scaled(found, basis), jnp.zeros_like(diagonal)
