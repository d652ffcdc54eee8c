"""Solving a choice model by the method that suits its family and its size."""

from dataclasses import replace

import jax
import numpy as np
import optax

from jaxinfo.core.newton import Solution
from jaxinfo.core.objective import Problem
from jaxinfo.core.solver import solve
from jaxinfo.families.logit import Logit
from jaxinfo.families.solving import Kernel, solve_family
from jaxinfo.models.logit import diagnosis
from jaxinfo.models.logit.coefficients import Coefficients
from jaxinfo.models.logit.samples import Sample
from jaxinfo.models.logit.targets import Targets
from jaxinfo.runtime.large_solver import Kernels, in_stages, is_large, solve_large
from jaxinfo.runtime.passes import Passes


def solve_model(
    sample: Sample,
    coefficients: Coefficients,
    targets: Targets,
    optimizer: optax.GradientTransformation | None = None,
    precision: str = "float64",
) -> Solution:
    """The optimum, or an error that says why there is none."""
    large = is_large(sample.store, len(coefficients.free)) or precision != "float64"
    in_passes = optimizer is None and large
    if sample.family == Logit():
        solution = _of_the_dual(sample, coefficients, targets, optimizer, in_passes, precision)
        diagnosis.require_solution(solution, sample, coefficients, targets)
        return solution
    # A penalty is no sum over cases, and passes read only the attributes.
    if in_passes and not (sample.family.is_penalised or sample.categories):
        solution = _in_passes(sample, coefficients, precision)
    else:
        solution = _on_the_device(sample, coefficients, optimizer)
    if not diagnosis.is_sound(solution, sample, coefficients):
        plain, layout = replace(sample, family=Logit()), coefficients.of_the_formula
        if sample.family.is_penalised:
            diagnosis.require_identified(plain, layout)
        else:
            solve_model(plain, layout, Targets.of_the_sample(len(sample), layout.size))
        raise diagnosis.family_error(solution, sample, coefficients)
    return solution


def _of_the_dual(
    sample: Sample,
    coefficients: Coefficients,
    targets: Targets,
    optimizer: optax.GradientTransformation | None,
    in_passes: bool,
    precision: str,
) -> Solution:
    weights, start, free = sample.weights, coefficients.starts, coefficients.free
    if in_passes:
        return solve_large(
            Passes(sample.store, weights), targets.shift(weights), start, free, precision
        )
    options = {} if optimizer is None else {"optimizer": optimizer}
    problem = Problem(sample.design, sample.base, targets.shift(weights))
    return jax.device_get(solve(problem, weights, start=start, free=free, **options))


def _in_passes(sample: Sample, coefficients: Coefficients, precision: str) -> Solution:
    slope, curvature = (Kernel(sample.family, sample.labels, dense) for dense in (False, True))
    kernels = Kernels(slope, curvature, curvature, int(coefficients.own.sum()))
    passes = Passes(sample.store, sample.weights)
    return solve_large(passes, None, coefficients.starts, coefficients.free, precision, kernels)


def _on_the_device(
    sample: Sample, coefficients: Coefficients, optimizer: optax.GradientTransformation | None
) -> Solution:
    data, start = jax.device_put(sample.likelihood(coefficients.free)), coefficients.starts
    options = {} if optimizer is None else {"optimizer": optimizer}
    for free in in_stages(coefficients.free, int(coefficients.own.sum())):
        solution, _ = solve_family(sample.family, data, start, np.eye(len(start)), free, **options)
        start = np.asarray(solution.multipliers)
    return jax.device_get(solution)
