"""Minimising the dual in few passes, for data that is large, streamed or spread over hosts.

Newton's method on a random pilot gives a start and a preconditioner, and L-BFGS passes over all
the cases then come close. Only the exact curvature may declare convergence, so a misleading
pilot costs time and nothing else. Whatever this does not settle goes to the solver of small
problems, so that the answer does not depend on the size of the data.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from scipy.sparse.linalg import LinearOperator, cg

from jaxinfo.backend.compiling import compiled
from jaxinfo.backend.threads import alongside, one_blas_thread
from jaxinfo.core import sums
from jaxinfo.core.descent import Point, is_worse, minimize, retreating, unit_lbfgs
from jaxinfo.core.newton import Objective, Solution, newton_solve
from jaxinfo.core.solver import target_rounding
from jaxinfo.core.status import Status
from jaxinfo.errors import unknown_name
from jaxinfo.runtime.passes import Passes
from jaxinfo.runtime.preconditioners import Frame, dense_frame, rough_frame
from jaxinfo.runtime.stores import Store

PRECISIONS = ("float64", "mixed", "float32")
_LARGE_BYTES = 2**23
# Below this, passes are too cheap for rounding or an early stop to be worth anything.
_COSTLY_BYTES = 2**26
_MOST_DENSE = 1500
_PILOT_CASES = 2**15
# In standard errors. A Newton step from this close leaves an error under 1e-6 of one.
_CLOSE = 0.02
_MAX_ROUNDS = 6
_MAX_PASSES = 400


class Kernels(NamedTuple):
    """What the passes add up, as in `core.sums`.

    Attributes:
        own: how many of the last parameters are a family's own, and not multipliers.
    """

    slope: Callable = sums.slope
    curvature: Callable = sums.curvature
    quick_curvature: Callable = sums.quick_curvature
    own: int = 0


OF_THE_DUAL = Kernels()


def require_precision(precision: str) -> str:
    """`precision`, if it is one of the three."""
    if precision not in PRECISIONS:
        raise unknown_name("precision", precision, PRECISIONS)
    return precision


def in_stages(free: np.ndarray, own: int) -> list[np.ndarray]:
    """The masks to solve with in turn. A family's `own` parameters wait until the rest settle."""
    first = free & (np.arange(len(free)) < len(free) - own)
    return [first, free] if first.sum() < free.sum() else [free]


def is_large(store: Store, size: int) -> bool:
    """Whether a problem with `size` multipliers is for `solve_large`."""
    bulk = _bulk(store, size)
    spread = store.distributed or bulk > (store.memory or np.inf)
    return spread or size > _MOST_DENSE or bulk > _LARGE_BYTES


def _bulk(store: Store, size: int) -> float:
    """The bytes of a pass, or those that take as long to read as the Hessian takes to form."""
    return len(store.base) * max(store.case_bytes, size**2 / 64)


def solve_large(
    passes: Passes,
    shift: np.ndarray | None,
    start: np.ndarray,
    free: np.ndarray,
    precision: str,
    kernels: Kernels = OF_THE_DUAL,
) -> Solution:
    """As `core.solve`, but the result has no Hessian if there are many multipliers.

    Args:
        shift: the targets minus the base alternatives' means, or None.
    """
    dual = _Dual(passes, np.zeros_like(start) if shift is None else shift, free, precision, kernels)
    if len(start) > _MOST_DENSE and kernels is OF_THE_DUAL:
        found = dual.solve_without_hessian(start) or dual.solve(start, None)
        return found or dual.solve_safely(start)
    with one_blas_thread():
        return dual.solve(*dual.pilot(start)) or dual.solve_safely(start)


class _Best(NamedTuple):
    """The lowest point of a run of passes, and its gradient's length."""

    value: float
    whitened: np.ndarray
    length: float | None


class _Dual:
    def __init__(
        self, passes: Passes, shift: np.ndarray, free: np.ndarray, precision: str, kernels: Kernels
    ) -> None:
        self.kernels = kernels
        self.passes, self.shift, self.free, self.precision = passes, shift, free, precision
        self.early = "float64" if precision == "float64" else "float32"
        self.last = "float32" if precision == "float32" else "float64"
        size = passes.store.over_hosts(np.float64(_bulk(passes.store, len(free))))
        self.costly = size > _COSTLY_BYTES or precision != "float64"
        # The Hessian is taken this far from the optimum, so it errs by a fraction of this.
        distance = 2e-6 if self.costly else 1e-7
        if precision != "float64" or size > 8 * _COSTLY_BYTES:
            distance = 2e-5
        self.close = min(_CLOSE / np.sqrt(passes.total_weight), distance)
        self.count = 0

    def evaluate(self, kernel: Callable, at: np.ndarray, dtype: str) -> list[Any]:
        value, gradient, *rest = self.passes(kernel, at, dtype=dtype)
        self.count += 1
        return [value - self.shift @ at, gradient - self.shift, *rest]

    def within(self, step: np.ndarray, reach: float) -> bool:
        """Whether a step moves no two utilities of a case apart by more than `reach`."""
        if np.abs(step[len(step) - self.kernels.own :]).max(initial=0) > reach:
            return False
        return not self.passes(sums.reach, step, step / reach, self.early)[0]

    def pilot(self, start: np.ndarray) -> tuple[np.ndarray, Frame | None]:
        """The solution of a random part, and its frame unless that may mislead."""
        store, weights = self.passes.store, self.passes.weights
        most = min(_PILOT_CASES, len(weights) / 12, (store.memory or np.inf) / 6 / store.case_bytes)
        size = store.chunk_cases * max(1, round(most / store.chunk_cases))
        # One case from each stretch, so that sorted data is sampled evenly.
        places = (np.arange(size) + np.random.default_rng(0).random(size)) / size
        rows = (places * store.count).astype(int)
        some = Passes(store.some(rows), weights[rows])
        if not some.total_weight > 0:
            return start, None
        small = _Dual(some, self.shift, self.free, self.precision, self.kernels)
        return alongside(
            lambda: some.compile([self.kernels.slope, sums.reach], start, self.early),
            lambda: small.solve_roughly(start),
        ) or (start, None)

    def solve_roughly(self, at: np.ndarray) -> tuple[np.ndarray, Frame] | None:
        """To within a standard error; None if the optimum may be infinite or not unique."""
        if self.kernels is not OF_THE_DUAL:
            found = self.solve_safely(at)
            frame = dense_frame(np.asarray(found.hessian), self.free)
            return None if found.status else (np.asarray(found.multipliers), frame)
        standard_error = 1 / np.sqrt(self.passes.total_weight)
        for _ in range(6):
            value, gradient, hessian = self.evaluate(self.kernels.quick_curvature, at, self.early)
            if not (frame := dense_frame(hessian, self.free)).regular:
                return None
            step = -frame.out(frame.into(gradient))
            if -gradient @ step < standard_error**2:
                return (at + step, frame) if self.within(step, 0.5) else None
            at = self.approach(at, frame, 0.2 * standard_error, 12, (value, gradient))
        return None

    def approach(
        self, at: np.ndarray, frame: Frame, close: float, most: int, known: Any = None
    ) -> np.ndarray:
        """L-BFGS passes from `at`, until the next point should be within `close` of the optimum.

        Args:
            known: the value and the gradient at `at`, if they are.
        """

        def evaluate(whitened: np.ndarray, best: _Best) -> Point:
            if known is None or best.length is not None:
                value, gradient = self.evaluate(
                    self.kernels.slope, at + frame.out(whitened), self.early
                )
            else:
                value, gradient = known
            gradient = frame.into(gradient)
            if worse := is_worse(value, best.value, self.early):
                return Point(value, gradient, np.False_, {"worse": worse}, best)
            length = float(np.linalg.norm(gradient))
            # Near the end the lengths shrink by a steady ratio, so the last step needs no pass.
            ahead = length * min(1, length / (best.length or length or 1))
            done = np.bool_(not (ahead if frame.exact else length) >= close)
            reached = whitened - gradient if frame.exact and ahead < close else whitened
            return Point(value, gradient, done, {"worse": worse}, _Best(value, reached, length))

        origin, optimizer = np.zeros_like(at), _host_lbfgs(rescale=not frame.exact)
        first = _Best(np.inf, origin, None)
        end = minimize(evaluate, origin, first, optimizer, max_steps=most, on_host=True)
        return at + frame.out(end.point.notes.whitened)

    def solve(self, at: np.ndarray, frame: Frame | None) -> Solution | None:
        """Finish from a pilot's solution and frame, or from anywhere; None if that is not quick."""
        quick = frame is not None and frame.suits_float32 and self.costly
        if frame is not None:
            at = self.approach(at, frame, self.close, 14)
        for _ in range(_MAX_ROUNDS):
            if quick:
                value, gradient, hessian = self.evaluate(
                    self.kernels.quick_curvature, at, self.last
                )
                quick = (frame := dense_frame(hessian, self.free)).suits_float32
            if not quick:
                # Whatever the precision asked for, float32 cannot judge a nearly singular Hessian.
                value, gradient, hessian = self.evaluate(self.kernels.curvature, at, "float64")
                frame = dense_frame(hessian, self.free)
            if frame is None or not frame.regular:
                break
            length = float(np.linalg.norm(frame.into(gradient)))
            step = -frame.out(frame.into(gradient))
            if length < 3 * self.close and self.is_last(step, length):
                moved = (value + gradient @ step / 2, gradient + hessian @ step, hessian)
                return _solution(at + step, Status.CONVERGED, *moved, self.count)
            # Rounding may be what kept the last passes from the optimum.
            self.early = self.last = "float64"
            at = self.approach(at, frame, min(self.close, length / 30), 8, (value, gradient))
        return None

    def solve_safely(self, start: np.ndarray) -> Solution:
        """By Newton's method, with a Hessian from every pass."""
        of_the_dual = self.kernels is OF_THE_DUAL

        def is_finite(at: np.ndarray, step: np.ndarray) -> bool:
            if of_the_dual:
                return self.passes(sums.unproven, at, step)[0] == 0
            return self.within(np.asarray(step), 0.1)

        objective = Objective(
            lambda at: self.evaluate(self.kernels.curvature, np.asarray(at), "float64"),
            is_finite,
            rounding=target_rounding(self.shift),
            convex=of_the_dual,
        )
        for free in in_stages(self.free, self.kernels.own):
            found = jax.device_get(newton_solve(objective, start, free, on_host=True))
            start = found.multipliers
        return found

    def is_last(self, step: np.ndarray, length: float) -> bool:
        """Whether a Newton step leaves the Hessian as it is, which also proves the optimum finite.

        A step that is short on average may still move a rare level's few cases a long way.
        """
        floor = 1e-3 if self.last == "float32" else 2e-6
        return self.within(step, min(1e-3, max(30 * length, floor)))

    def solve_without_hessian(self, at: np.ndarray) -> Solution | None:
        """None if conjugate gradients cannot confirm the optimum; the Hessian must then decide."""
        for close in (0.03, 0.1 * self.close):
            value, gradient, *curvatures = self.evaluate(sums.diagonal, at, self.early)
            frame = rough_frame(curvatures, self.free, self.passes.store.generic_count)
            if not frame.regular:
                return None
            at = self.approach(at, frame, close, _MAX_PASSES // 2, (value, gradient))

        def product(v: np.ndarray) -> np.ndarray:
            return (
                frame.into(self.passes(sums.product, at, frame.out(v), self.early)[0])
                + v * ~self.free
            )

        hessian = LinearOperator((len(at), len(at)), product, dtype=float)
        value, gradient = self.evaluate(self.kernels.slope, at, self.last)
        # A singular Hessian cannot reach a random right side, which has a part outside its range.
        probe = np.random.default_rng(0).choice([-1.0, 1.0], len(at))
        with np.errstate(all="ignore"):
            if cg(hessian, probe, atol=1e-3, rtol=0, maxiter=_MAX_PASSES)[1]:
                return None
            whitened, failed = cg(hessian, -frame.into(gradient), rtol=1e-4, maxiter=_MAX_PASSES)
        step = frame.out(whitened)
        if failed or -gradient @ step > self.close**2 or not self.within(step, 0.5):
            return None
        moved = (value + gradient @ step / 2, np.where(self.free, 0, gradient), None)
        return _solution(at + step, Status.CONVERGED, *moved, self.count)


def _solution(*fields: Any) -> Solution:
    return Solution._make([*fields, 0])


@functools.cache
def _host_lbfgs(rescale: bool) -> optax.GradientTransformationExtraArgs:
    """Unit L-BFGS steps, compiled for a loop on the host."""
    optimizer = retreating(unit_lbfgs(20 if rescale else 8, rescale))
    advance = compiled()(lambda *arrays, worse: optimizer.update(*arrays, worse=worse))

    def update(gradient: Any, state: Any, whitened: Any, *, worse: Any, **_: Any) -> Any:
        step, state = advance(gradient, state, whitened, worse=worse)
        return np.asarray(step), state

    return optax.GradientTransformationExtraArgs(compiled()(optimizer.init), update)
