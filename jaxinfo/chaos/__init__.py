"""Information diagnostics for iterated maps (Soofi 1994, section 4), always in float64.

A map is ``f(x, *parameters)``, written with `jax.numpy`. Starting points and parameters
broadcast against each other. For a map in several dimensions, x is the last axis.
"""

from jaxinfo.chaos.dynamics import lyapunov_exponent, lyapunov_spectrum, orbit
from jaxinfo.chaos.maps import henon, logistic, tent
from jaxinfo.chaos.noise import Discrimination, discrimination, noise_information
from jaxinfo.chaos.partitions import (
    Dimension,
    information_dimension,
    lagged_mutual_information,
    partition_entropy,
)

__all__ = [
    "Dimension",
    "Discrimination",
    "discrimination",
    "henon",
    "information_dimension",
    "lagged_mutual_information",
    "logistic",
    "lyapunov_exponent",
    "lyapunov_spectrum",
    "noise_information",
    "orbit",
    "partition_entropy",
    "tent",
]
