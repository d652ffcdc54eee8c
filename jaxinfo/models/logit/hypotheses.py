"""Wald, likelihood-ratio and Hausman–McFadden tests of a fitted logit."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy import special

from jaxinfo.core.objective import Problem, dual_hessian
from jaxinfo.core.solver import solve
from jaxinfo.data.layouts import position_of
from jaxinfo.data.named import values_by_name
from jaxinfo.errors import DataError, EstimationError
from jaxinfo.models.decomposition.contrasts import group_masks
from jaxinfo.models.hauser.estimation import InSample
from jaxinfo.models.logit.estimates import Estimate
from jaxinfo.models.logit.views import NamedCoefficients
from jaxinfo.models.resampling.statistics import Flattened
from jaxinfo.runtime.curvature import independent_columns
from jaxinfo.runtime.preconditioners import whitening_basis
from jaxinfo.runtime.stores import Store


class ChiSquaredTest(NamedTuple):
    """A test's result, and how it was made."""

    statistic: float
    degrees_of_freedom: int
    p_value: float
    method: str

    def __repr__(self) -> str:
        figures = f"χ² = {self.statistic:.5g} on {self.degrees_of_freedom} degrees of freedom"
        return f"{self.method[0].upper()}{self.method[1:]} test: {figures}, p = {self.p_value:.3g}"


def wald_test(estimate: Estimate, restrictions: Any, kind: str | None) -> ChiSquaredTest:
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
    slopes = slopes @ coefficients.readout
    found = _quadratic_form(gaps, slopes @ estimate.covariance(kind) @ slopes.T, "Wald")
    if found is None:
        raise DataError("The restrictions must be independent, and about free coefficients.")
    return found


def nested_test(tested: InSample) -> ChiSquaredTest:
    """See `LogitFit.likelihood_ratio_test`."""
    found = tested.significance()
    if np.isnan(found.p_value):
        raise EstimationError(f"There is no likelihood-ratio test. {found.note}")
    method = "likelihood ratio" if tested.estimate.sample.sampling.simple else "robust score"
    return ChiSquaredTest(found.statistic, int(found.degrees_of_freedom), found.p_value, method)


def iia_test(estimate: Estimate, drop: Any) -> ChiSquaredTest:
    """Compare the fit with one to the cases and alternatives that are left."""
    sample, whole = estimate.sample, estimate.multipliers
    if estimate.targets.any_external:
        raise EstimationError("The test of IIA needs a maximum-likelihood fit.")
    labels = drop if isinstance(drop, list | tuple | set) else [drop]
    codes = [position_of(label, sample.slots.alternatives) for label in labels]
    dropped = np.zeros(sample.design.log_prior.shape, dtype=bool)
    dropped[: len(sample)] = np.isin(sample.slots.codes, codes)
    left = ~dropped[np.arange(len(dropped)), sample.base]
    log_prior = np.where(dropped & left[:, None], -np.inf, sample.design.log_prior)
    design, weights = sample.design._replace(log_prior=log_prior), sample.weights * left
    hessian = np.nan_to_num(np.asarray(dual_hessian(whole, design, weights)))
    least = 1e-10 * np.diag(estimate.mean_hessian)
    free = independent_columns(hessian, least, np.flatnonzero(estimate.coefficients.free))
    if not (codes and free.any()):
        raise DataError("Drop at least one alternative, and leave at least two.")
    found = jax.device_get(solve(Problem(design, sample.base), weights, start=whole, free=free))
    if found.status:
        raise EstimationError("Without those alternatives the model has no finite estimate.")
    basis, hessian = whitening_basis(found.hessian, free), np.asarray(found.hessian)
    # The smaller model estimates these combinations of the coefficients, and no others.
    inverse = (basis @ basis.T)[free]
    shared, inverse = inverse @ hessian, inverse / weights.sum()
    change, carried = (found.multipliers - whole)[free], shared @ estimate.inverse_hessian
    if sample.sampling.simple:
        variance = inverse[:, free] - carried @ shared.T
        if classic := _quadratic_form(change, variance, "Hausman–McFadden"):
            return classic
    # The variance of the difference itself, which is positive and needs no efficient estimator.
    smaller = replace(sample, store=Store(design, sample.base))
    own, full = (
        np.concatenate(list(part.gradients(at)))
        for part, at in [(smaller, found.multipliers), (sample, whole)]
    )
    terms = own * left[: len(sample), None] @ inverse.T - full @ carried.T
    robust = _quadratic_form(change, sample.sampling.outer_sum([terms]), "robust Hausman–McFadden")
    if robust is None:
        raise EstimationError("The two fits cannot differ, so this model gives no test of IIA.")
    return robust


def _quadratic_form(gaps: np.ndarray, variance: np.ndarray, method: str) -> ChiSquaredTest | None:
    """None unless the variance is positive definite."""
    if not (len(gaps) and np.all(np.diag(variance) > 0)):
        return None
    scale = np.sqrt(np.diag(variance))
    correlation = variance / np.outer(scale, scale)
    if np.linalg.eigvalsh(correlation)[0] < 1e-11:
        return None
    statistic = float(gaps / scale @ np.linalg.solve(correlation, gaps / scale))
    return ChiSquaredTest(statistic, len(gaps), float(special.chdtrc(len(gaps), statistic)), method)
