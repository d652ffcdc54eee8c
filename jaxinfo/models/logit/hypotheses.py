"""Wald, likelihood-ratio and Hausman–McFadden tests of a fitted logit."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy import special

from jaxinfo.core.objective import Problem, case_gradients, dual_hessian
from jaxinfo.core.solver import solve
from jaxinfo.data.layouts import position_of
from jaxinfo.data.named import values_by_name
from jaxinfo.errors import DataError, EstimationError
from jaxinfo.inference.scores import left_by_fitting, robust_score_test
from jaxinfo.models.decomposition.contrasts import group_masks
from jaxinfo.models.hauser.estimation import InSample
from jaxinfo.models.logit.estimates import Estimate, Known
from jaxinfo.models.logit.profiles import Profile
from jaxinfo.models.logit.views import NamedCoefficients
from jaxinfo.models.resampling.statistics import Flattened
from jaxinfo.runtime.curvature import independent_columns
from jaxinfo.runtime.padding import unpad
from jaxinfo.runtime.preconditioners import whitening_basis


class ChiSquaredTest(NamedTuple):
    """A test's result, and how it was made.

    The statistic is χ² in large samples. With few or unequal units, the p-value allows for the
    error of its estimated variance, and `method` says how.
    """

    statistic: float
    degrees_of_freedom: int
    p_value: float
    method: str

    def __repr__(self) -> str:
        figures = f"χ² = {self.statistic:.5g} on {self.degrees_of_freedom} degrees of freedom"
        return f"{self.method[0].upper()}{self.method[1:]} test: {figures}, p = {self.p_value:.3g}"


def wald_test(estimate: Known, restrictions: Any, kind: str | None) -> ChiSquaredTest:
    """See `LogitFit.wald_test`."""
    coefficients, values = estimate.coefficients, estimate.values
    names = coefficients.shown
    if callable(restrictions):
        function = Flattened(lambda vector: restrictions(NamedCoefficients(names, vector)))
        gaps, slopes = function.named(values)[1], np.asarray(jax.jacfwd(function)(values))
    else:
        if isinstance(restrictions, Mapping):
            targets = values_by_name(restrictions, names, "coefficient")
        else:
            mask = group_masks({"": restrictions}, names, coefficients.terms[coefficients.order])
            targets = np.where(mask[""], 0, np.nan)
        tested = ~np.isnan(targets)
        gaps, slopes = (values - targets)[tested], np.eye(len(values))[tested]
    rows = slopes[:, coefficients.free[coefficients.order]]
    slopes, errors = estimate.widened(slopes @ coefficients.readout), estimate.errors(kind)
    count, freedom = len(gaps), errors.freedom(slopes[None])[0] if len(gaps) else np.inf
    lengths = np.linalg.norm(rows, axis=1)
    if not (count and lengths.all() and np.linalg.matrix_rank(rows / lengths[:, None]) == count):
        raise DataError("The restrictions must be independent, and about free coefficients.")
    if (
        kind is None
        and isinstance(estimate, Estimate)
        and estimate.has_profile
        and not callable(restrictions)
    ):
        return _chi_squared(
            Profile(estimate).ratio(slopes, gaps), count, "penalised likelihood ratio"
        )
    statistic = _quadratic_form(gaps, slopes @ errors.covariance @ slopes.T)
    if statistic is None or not freedom > count - 1:
        raise EstimationError(
            f"Too few independent units bear on these {count} restrictions to measure their joint "
            "error. Test fewer at a time."
        )
    if np.isinf(freedom):
        return _chi_squared(statistic, count, "Wald")
    # Hotelling's T², on the effective number of units.
    left = freedom - count + 1
    p_value = float(special.fdtrc(count, left, statistic * left / (freedom * count)))
    return ChiSquaredTest(statistic, count, p_value, f"Wald F({count}, {left:.1f})")


def nested_test(tested: InSample) -> ChiSquaredTest:
    """See `LogitFit.likelihood_ratio_test`."""
    found = tested.significance()
    if np.isnan(found.p_value):
        raise EstimationError(f"There is no likelihood-ratio test. {found.note}")
    method = (
        "penalised " * tested.estimate.has_profile + "likelihood ratio"
        if tested.estimate.sample.sampling.simple
        else "robust score"
    )
    return ChiSquaredTest(found.statistic, int(found.degrees_of_freedom), found.p_value, method)


def iia_test(estimate: Estimate, drop: Any, classic: bool) -> ChiSquaredTest:
    """Whether the choices among the alternatives that are left fit the same coefficients."""
    sample = estimate.sample
    if estimate.targets.any_external:
        raise EstimationError("The test of IIA needs a maximum-likelihood fit.")
    labels = drop if isinstance(drop, list | tuple | set) else [drop]
    codes = [position_of(label, sample.slots.alternatives) for label in labels]
    dropped = np.zeros(sample.design.log_prior.shape, dtype=bool)
    dropped[: len(sample)] = np.isin(sample.slots.codes, codes)
    log_p = sample.fitted(estimate.multipliers).log_prior
    chance_left = np.where(dropped, 0, np.exp(log_p)).sum(axis=1)
    smaller = sample.design._replace(
        log_prior=np.where(dropped & (chance_left > 0)[:, None], -np.inf, sample.design.log_prior)
    )
    left = ~dropped[np.arange(len(dropped)), sample.base]
    weights = sample.weights * (left if classic else chance_left)
    hessian = np.nan_to_num(np.asarray(dual_hessian(estimate.multipliers, smaller, weights)))
    least = 1e-10 * np.diag(estimate.mean_hessian)
    free = independent_columns(hessian, least, np.flatnonzero(estimate.coefficients.free))
    if not (codes and free.any()):
        raise DataError("Drop at least one alternative, and leave at least two.")
    problem = Problem(smaller, sample.base)
    if classic:
        return _difference_of_fits(estimate, problem, weights, free)
    return _score_of_smaller_fit(estimate, problem, left, hessian * weights.sum(), free)


def _score_of_smaller_fit(
    estimate: Estimate,
    smaller: Problem,
    left: np.ndarray,
    information: np.ndarray,
    free: np.ndarray,
) -> ChiSquaredTest:
    """McFadden's (1987) form. The scores' variance is the smaller model's expected information."""
    sample, at = estimate.sample, estimate.multipliers
    carried = information[free] @ estimate.inverse_hessian
    variance = information[np.ix_(free, free)] - carried @ information[:, free]
    tested = independent_columns(variance, 1e-9 * np.diag(information)[free], np.arange(free.sum()))
    if not (count := int(tested.sum())):
        raise EstimationError("The two fits cannot differ, so this model gives no test of IIA.")
    own = unpad(case_gradients(at, smaller), len(sample))[:, free] * left[: len(sample), None]
    scores = (own - np.concatenate(list(sample.gradients(at))) @ carried.T)[:, tested]
    if sample.sampling.simple:
        total, variance = sample.sampling.total([scores]), variance[np.ix_(tested, tested)]
        return _chi_squared(
            total @ np.linalg.solve(variance, total), count, "Hausman–McFadden score"
        )
    if sample.sampling.units <= count:
        raise EstimationError(f"There are too few independent units to test {count} coefficients.")
    shrinking = left_by_fitting(sample.units, sample.outcomes.available, estimate.free_count)
    statistic, p_value = robust_score_test(lambda: [scores], sample.sampling, shrinking)
    return ChiSquaredTest(statistic, count, p_value, "robust Hausman–McFadden score")


def _difference_of_fits(
    estimate: Estimate, smaller: Problem, weights: np.ndarray, free: np.ndarray
) -> ChiSquaredTest:
    if not estimate.sample.sampling.simple:
        raise EstimationError("The classic test of IIA needs independent, unweighted cases.")
    found = jax.device_get(solve(smaller, weights, start=estimate.multipliers, free=free))
    if found.status:
        raise EstimationError("Without those alternatives the model has no finite estimate.")
    basis = whitening_basis(found.hessian, free)
    # The smaller model estimates these combinations of the coefficients, and no others.
    inverse = (basis @ basis.T)[free]
    shared = inverse @ found.hessian
    variance = inverse[:, free] / weights.sum() - shared @ estimate.inverse_hessian @ shared.T
    statistic = _quadratic_form((found.multipliers - estimate.multipliers)[free], variance)
    if statistic is None:
        raise EstimationError(
            "The classic difference of variances is not positive. Use the default."
        )
    return _chi_squared(statistic, int(free.sum()), "Hausman–McFadden")


def _chi_squared(statistic: float, count: int, method: str) -> ChiSquaredTest:
    return ChiSquaredTest(float(statistic), count, float(special.chdtrc(count, statistic)), method)


def _quadratic_form(gaps: np.ndarray, variance: np.ndarray) -> float | None:
    """gaps′ variance⁻¹ gaps; None unless the variance is positive definite."""
    if not (len(gaps) and np.all(np.diag(variance) > 0)):
        return None
    scale = np.sqrt(np.diag(variance))
    correlation = variance / np.outer(scale, scale)
    if np.linalg.eigvalsh(correlation)[0] < 1e-11:
        return None
    return float(gaps / scale @ np.linalg.solve(correlation, gaps / scale))
