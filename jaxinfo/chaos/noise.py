"""How well noisy observations of an orbit tell nearby starting points apart."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxinfo.backend.compiling import compiled
from jaxinfo.backend.functions import Traced
from jaxinfo.backend.precision import in_float64
from jaxinfo.chaos import kernels
from jaxinfo.chaos.following import follow
from jaxinfo.errors import DataError, unknown_name
from jaxinfo.measures.quadrature import discretise

_NOISES = ("gaussian", "laplace", "student_t")


class Discrimination(NamedTuple):
    """As logarithms, since these overflow within a thousand steps. Time is the last axis, from 1.

    Attributes:
        log_exponent: of ζ_t = lim √KL/Δx₀ = |dx_t/dx₀| √(I/2), Soofi's equation 19.
        log_fisher_information: about x₀ in the first t observations, I Σ (dx_s/dx₀)².
        rate: log ζ_t/t at the last step, which tends to the Lyapunov exponent.
    """

    log_exponent: np.ndarray
    log_fisher_information: np.ndarray
    rate: Any


@in_float64
def noise_information(
    noise: str | Callable = "gaussian", scale: float = 1.0, degrees_of_freedom: float | None = None
) -> float:
    """I, the Fisher information for the location of some noise.

    Args:
        noise: ``"gaussian"``, ``"laplace"``, ``"student_t"``, or a JAX log-density.
        scale: multiplies the noise.
    """
    if not 0 < scale < math.inf:
        raise DataError(f"`scale` must be positive, not {scale!r}.")
    if callable(noise):
        total, stretch, information = map(float, _score_moments(Traced.of(noise, 1.0)))
        # Integrating by parts gives E[x·score] = −1, unless the density jumps.
        if not (abs(total - 1) < 1e-5 and abs(stretch + 1) < 1e-3):
            raise DataError(
                "The noise must have a normalised log-density with no jumps. A jump gives "
                "infinite information."
            )
        return information / scale**2
    if noise not in _NOISES:
        raise unknown_name("noise", noise, _NOISES)
    if noise != "student_t":
        return 1 / scale**2
    if degrees_of_freedom is None or not degrees_of_freedom > 0:
        raise DataError("Student's t needs positive `degrees_of_freedom`.")
    return (1 - 2 / (degrees_of_freedom + 3)) / scale**2


@compiled()
def _score_moments(log_density: Traced) -> tuple[jax.Array, ...]:
    points, mass = discretise(log_density, -math.inf, math.inf)
    scores = jax.vmap(jax.grad(log_density))(points)
    about_middle = points - points[jax.numpy.argmax(mass)] + 1
    return mass.sum(), mass @ (about_middle * scores), mass @ scores**2


def discrimination(
    f: Callable,
    x0: Any,
    steps: int,
    *,
    parameters: Any = None,
    noise: str | Callable = "gaussian",
    scale: float = 1.0,
    degrees_of_freedom: float | None = None,
) -> Discrimination:
    """The information about x₀ in observations y_t = fᵗ(x₀) + noise.

    The arguments are those of `orbit` and `noise_information`. In several dimensions each
    coordinate has its own noise, and the information is about the first coordinate of x₀.
    """
    log_information = math.log(noise_information(noise, scale, degrees_of_freedom))
    logs = follow(kernels.log_sensitivities, f, x0, steps, parameters, 0, kept=steps)
    exponent = logs + (log_information - math.log(2)) / 2
    with np.errstate(invalid="ignore"):
        fisher = np.logaddexp.accumulate(2 * logs, axis=-1) + log_information
    return Discrimination(exponent, fisher, exponent[..., -1] / steps)
