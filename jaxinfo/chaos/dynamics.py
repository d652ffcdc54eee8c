"""Orbits and Lyapunov exponents.

An orbit that collapses in floating point is followed again with noise in its last bits, with an
`OrbitWarning`. One that diverges gives NaN with a warning, or an error if no orbit is left.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxinfo.chaos import kernels
from jaxinfo.chaos.following import follow


def orbit(
    f: Callable, x0: Any, steps: int, *, parameters: Any = None, transient: int = 0
) -> np.ndarray:
    """The start and the `steps` states after it.

    Args:
        f: the map, ``f(x, *parameters)``.
        x0: one starting point, or an array of them.
        parameters: an array of values, or a tuple of arrays if the map takes several.
        transient: steps to take and discard first.

    >>> from jaxinfo.chaos import logistic
    >>> orbit(logistic, 0.1, 2).round(4)
    array([0.1   , 0.36  , 0.9216])
    """
    return follow(kernels.states, f, x0, steps, parameters, transient, kept=steps)


def lyapunov_exponent(
    f: Callable, x0: Any, steps: int, *, parameters: Any = None, transient: int = 0
) -> Any:
    """The mean of log |f′| along the orbit; in several dimensions, the largest exponent.

    The arguments are those of `orbit`. It is −inf for an orbit through a point where f′ is 0.

    >>> from jaxinfo.chaos import logistic
    >>> lyapunov_exponent(logistic, 0.1, 100_000, parameters=[3.2, 4.0]).round(2)
    array([-0.92,  0.69])
    """
    return follow(kernels.exponent, f, x0, steps, parameters, transient)


def lyapunov_spectrum(
    f: Callable, x0: Any, steps: int, *, parameters: Any = None, transient: int = 0
) -> np.ndarray:
    """Every exponent of a map in several dimensions, largest first, along the last axis."""
    x0 = x0 if np.ndim(x0) else [x0]
    return follow(kernels.spectrum, f, x0, steps, parameters, transient, vector=True)
