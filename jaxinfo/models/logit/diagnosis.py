"""Why a problem has no solution: from a solver's status to an error that names the cause."""

import jax
import numpy as np
lazy from scipy.optimize import linprog

from jaxinfo.core.design import Design, case_sums, utilities
from jaxinfo.core.newton import Solution
from jaxinfo.core.objective import Problem, dual_gradient
from jaxinfo.core.status import Status
from jaxinfo.data.encoding import INTERCEPT
from jaxinfo.errors import EstimationError, listing
from jaxinfo.models.feasibility import jointly_unreachable, unreachable_targets
from jaxinfo.models.logit.coefficients import Coefficients
from jaxinfo.models.logit.samples import Sample
from jaxinfo.models.logit.targets import Targets
from jaxinfo.runtime.curvature import independent_columns
from jaxinfo.runtime.passes import Passes
from jaxinfo.runtime.preconditioners import whitening_basis

_CUTS = 256


def is_sound(solution: Solution, sample: Sample, coefficients: Coefficients) -> bool:
    """Whether the solver converged, and not on a direction that varies only by rounding error."""
    if solution.status != Status.CONVERGED or solution.hessian is None:
        return bool(solution.status == Status.CONVERGED)
    size, free = coefficients.size, coefficients.free
    faint = np.diag(solution.hessian)[:size] <= _noise(sample, coefficients)
    return not (faint[free[:size]].any() or _flat_own(solution, coefficients).any())


def require_identified(sample: Sample, coefficients: Coefficients) -> np.ndarray:
    """The plain logit's Hessian at zero, unless it shows constant or collinear features."""
    hessian = Passes(sample.store, sample.weights).hessian(np.zeros(coefficients.size))
    if not np.isfinite(hessian).all():
        names = coefficients.names[~np.isfinite(np.diag(hessian))]
        raise EstimationError(
            f"The values of {listing(names)} are too large to square. Rescale them."
        )
    noise = _noise(sample, coefficients)
    _refuse_constant((np.diag(hessian) <= noise) & coefficients.free, noise, sample, coefficients)
    _refuse_collinear(hessian, coefficients)
    return hessian


def family_error(solution: Solution, sample: Sample, coefficients: Coefficients) -> EstimationError:
    """The error for a family that has no solution, though the plain logit has one."""
    names, own = coefficients.names, coefficients.own
    if not np.isfinite(float(solution.value)):
        given = dict(zip(names[own], coefficients.starts[own].tolist(), strict=True))
        return EstimationError(f"The model has no likelihood at {given}. Check `fixed`.")
    if not (own & coefficients.free).any():
        return EstimationError(
            f"The {sample.family.title} did not converge. Look for extreme values."
        )
    values, flat = np.asarray(solution.multipliers), _flat_own(solution, coefficients)
    with np.errstate(divide="ignore", invalid="ignore"):
        travel = np.where(
            own & coefficients.free, np.abs(np.log(np.abs(values / coefficients.starts))), -1
        )
    k = int(np.argmax(travel))
    back = np.where(np.arange(len(names)) == k, coefficients.starts, values)
    here, there = (np.exp(sample.log_probabilities(at)) for at in (values, back))
    if np.allclose(here, there, atol=1e-9):
        flat[k], travel[k] = True, 0  # it drifted on rounding error
    if flat.any() and travel[k] < 3:
        return EstimationError(
            f"{listing(names[flat])} is not identified: the data cannot tell it apart from the "
            "other coefficients. A nest needs cases that offer two of its alternatives beside one "
            "outside it. Change the model, or pin it with `fixed`."
        )
    return EstimationError(
        f"{names[k]!r} has no estimate within its range: the likelihood still rises at "
        f"{values[k]:.3g}. Change the model, or pin it with `fixed`."
    )


def _flat_own(solution: Solution, coefficients: Coefficients) -> np.ndarray:
    """Which of a family's free parameters have no curvature beyond the others'."""
    tested = coefficients.own & coefficients.free
    if not tested.any():
        return tested
    hessian = np.nan_to_num(solution.hessian)
    least = np.where(tested, 1e-7 * np.abs(np.diag(hessian)) + 1e-12, 0)
    return tested & ~independent_columns(hessian, least, np.flatnonzero(coefficients.free))


def require_solution(
    solution: Solution, sample: Sample, coefficients: Coefficients, targets: Targets
) -> None:
    """Raise an EstimationError unless the solver found a plain logit's unique, finite optimum."""
    if is_sound(solution, sample, coefficients):
        return
    hessian = require_identified(sample, coefficients)
    spreads = np.sqrt(np.diag(hessian))
    if targets.any_external:
        _refuse_unreachable(solution, sample, coefficients, targets, spreads)
    _refuse_never_chosen(sample, coefficients)
    if sample.store.is_prepared:
        direction = _separating_direction(sample, coefficients, spreads)
    else:
        direction = _flat_direction(solution, hessian, coefficients.free)
    if direction is None:
        raise EstimationError(
            "The fit did not converge: some probabilities are too near 0 or 1 to compute with. "
            f"Look for extreme values in {_largest(solution, coefficients, spreads)}."
        )
    moving = np.abs(direction) > 1e-7 * np.abs(direction).max()
    if (moving & ~coefficients.constants).any():
        moving &= ~coefficients.constants
    raise EstimationError(
        f"The choices are separated by {listing(coefficients.names[moving])}: some are predicted "
        "perfectly, so the estimate is infinite. Drop or merge the term, pin it with `fixed`, or "
        "pass family=ji.Firth() for a finite estimate."
    )


def _dependent_set(hessian: np.ndarray) -> np.ndarray | None:
    """A combination of the features that does not vary, or None. It uses as few as it can."""
    scale = np.sqrt(np.diag(hessian))
    if (scale == 0).any():
        return np.eye(len(scale))[np.argmax(scale == 0)]
    correlation = hessian / np.outer(scale, scale)

    def is_singular(count: int) -> bool:
        return np.linalg.eigvalsh(correlation[:count, :count])[0] < 1e-11

    if not is_singular(len(scale)):
        return None
    low, high = 1, len(scale)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if is_singular(middle) else (middle, high)
    loadings = np.zeros(len(scale))
    loadings[:high] = np.linalg.eigh(correlation[:high, :high])[1][:, 0]
    return np.where(np.abs(loadings) > 1e-5, loadings, 0) / scale


def _noise(sample: Sample, coefficients: Coefficients) -> np.ndarray:
    """(K,) the variance that rounding gives each feature, from its size before it was centred."""
    individual, specific = coefficients.centres
    parts = [sample.generic_sizes, np.repeat(individual, len(specific) - 1), specific.T.ravel()]
    return (1e-14 * np.concatenate(parts)) ** 2


def _refuse_constant(
    constant: np.ndarray, noise: np.ndarray, sample: Sample, coefficients: Coefficients
) -> None:
    generic = np.arange(len(constant)) < sample.store.generic_count
    if (at_fault := constant & generic).any():
        raise EstimationError(
            f"{listing(coefficients.names[at_fault])} does not vary within any case, so it cannot "
            "have a generic coefficient. An attribute of the case goes in the formula's second "
            f"part, as in 'choice ~ ... | {coefficients.terms[at_fault][0]}'."
        )
    if (at_fault := constant & (noise > 0)).any():
        raise EstimationError(
            f"{listing(coefficients.names[at_fault])} is the same in every case, up to rounding, "
            f"and so collinear with the constants ({INTERCEPT!r}). Drop it, or pin it with `fixed`."
        )


def _refuse_collinear(hessian: np.ndarray, coefficients: Coefficients) -> None:
    free = coefficients.order[coefficients.free[coefficients.order]]
    found = _dependent_set(hessian[np.ix_(free, free)])
    if found is None:
        return
    uncentring = coefficients.uncentring()[:, free]
    involved = np.abs(uncentring @ found) > 1e-5 * (np.abs(uncentring) @ np.abs(found))
    names = coefficients.names[involved]
    if len(names) == 1:
        raise EstimationError(
            f"{listing(names)} cannot be estimated: it is zero wherever there is a choice to "
            "make. Drop it, or pin it with `fixed`."
        )
    raise EstimationError(
        f"{listing(names, 12)} are collinear, so their coefficients are not unique. "
        "Drop one of them, or pin it with `fixed`."
    )


def _refuse_never_chosen(sample: Sample, coefficients: Coefficients) -> None:
    if not (coefficients.constants.any() and coefficients.free[coefficients.constants].all()):
        return
    chosen = np.bincount(sample.base[: len(sample)], minlength=sample.slots.codes.shape[1])
    if not (chosen := sample.store.over_hosts(chosen)).all():
        never = sample.slots.alternatives[sample.slots.codes[0, chosen == 0]].to_list()
        raise EstimationError(
            f"The alternative {listing(never)} is never chosen, so its constant "
            f"({listing(f'Intercept:{label}' for label in never)}) is infinite. "
            "Drop the alternative, or remove the constants with `| 0`."
        )


def _refuse_unreachable(
    solution: Solution,
    sample: Sample,
    coefficients: Coefficients,
    targets: Targets,
    spreads: np.ndarray,
) -> None:
    free, centring = np.flatnonzero(coefficients.free), coefficients.uncentring(-1)
    means = coefficients.uncentred_means(sample.base_means(len(centring)))
    lowest, highest = np.tile(means[free], (2, 1))
    for row, k in enumerate(free):
        margins = _margins(centring[:, k], sample)
        for bound, extreme in [(lowest, np.nanmax), (highest, np.nanmin)]:
            bound[row] -= np.average(extreme(margins, axis=1), weights=sample.sampling.mass)
    wanted = np.where(np.isnan(targets.external), means, targets.external)[free]
    names, pressure = coefficients.names[free], np.abs(solution.multipliers * spreads)[free]
    if error := unreachable_targets(names, wanted, lowest, highest):
        raise error
    advice = ""
    if (shares := np.nansum(targets.external[coefficients.constants])) >= 1:
        advice = f" The shares sum to {shares:.4g}, and must leave some to the reference."
    elif np.isnan(targets.external[free]).any():
        advice = " The other moments are the sample's, so weight it to the same population."
    residuals = np.asarray(solution.gradient @ centring)[free]
    raise EstimationError(f"{jointly_unreachable(names, residuals, pressure)}{advice}")


def _largest(solution: Solution, coefficients: Coefficients, spreads: np.ndarray) -> str:
    return listing(coefficients.names[np.argsort(-np.abs(solution.multipliers * spreads))[:3]])


def _margins(direction: np.ndarray, sample: Sample) -> np.ndarray:
    """How far each base alternative leads each other one; NaN where unavailable."""
    utility = np.asarray(utilities(direction, sample.design))[: len(sample)]
    at_base = np.take_along_axis(utility, sample.base[: len(sample), None], axis=1)
    return np.where(sample.available, at_base - utility, np.nan)


def _flat_direction(solution: Solution, hessian: np.ndarray, free: np.ndarray) -> np.ndarray | None:
    """How far the multipliers ran where the curvature has vanished. It needs no more passes."""
    basis = whitening_basis(hessian, free)[:, free]
    spreads, directions = np.linalg.eigh(basis.T @ np.nan_to_num(solution.hessian) @ basis)
    flat = basis @ directions[:, spreads < 1e-4]
    travel = flat @ (flat.T @ hessian @ solution.multipliers) * np.sqrt(np.diag(hessian))
    return (
        np.where(np.abs(travel) > 0.05 * np.abs(travel).max(), travel, 0) if travel.any() else None
    )


def _separating_direction(
    sample: Sample, coefficients: Coefficients, spreads: np.ndarray
) -> np.ndarray | None:
    """The sparsest direction in which no chosen alternative loses, by a linear program.

    Only violated rows are added as constraints, so the program stays small on any data.
    """
    free, size = coefficients.free, len(spreads)
    problem = Problem(sample.design, sample.base)
    mean_lead = -np.asarray(dual_gradient(np.zeros(size), problem, sample.weights))
    scale = np.where(free, 1 / np.where(free, spreads, 1), 0)
    signed = np.hstack([np.diag(scale), -np.diag(scale)])
    cost = np.tile(np.where(coefficients.constants, 1e-3, 1), 2)
    cuts = np.zeros((0, 2 * size))
    for _ in range(50):
        found = linprog(cost, cuts, np.zeros(len(cuts)), [mean_lead @ signed], [1])
        if not found.success:
            return None
        margins = np.nan_to_num(_margins(signed @ found.x, sample))
        if margins.min() > -1e-6 * max(1, margins.max()):
            return found.x[:size] - found.x[size:]
        cases = np.resize(np.argsort(margins.min(axis=1))[:_CUTS], _CUTS)
        slots = np.eye(margins.shape[1])
        mass = slots[margins[cases].argmin(axis=1)] - slots[sample.base[cases]]
        rows = case_sums(mass, Design(*(by_case[cases] for by_case in sample.design)))
        cuts = np.vstack([cuts, jax.device_get(rows) @ signed])
    return None
