"""Plots. Each draws on the matplotlib axes that it is given, or on new ones, and returns them.

They need the ``plot`` extra.
"""

from jaxinfo.plot.chaotic import dimension, lyapunov
from jaxinfo.plot.estimates import balance, calibration, coefficients, replicates
from jaxinfo.plot.information import components, importance, ladder
from jaxinfo.plot.selection import relr_coefficients, relr_path
from jaxinfo.plot.triangle import path_information, simplex

__all__ = [
    "balance",
    "calibration",
    "coefficients",
    "components",
    "dimension",
    "importance",
    "ladder",
    "lyapunov",
    "path_information",
    "relr_coefficients",
    "relr_path",
    "replicates",
    "simplex",
]
