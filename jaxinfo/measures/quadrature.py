"""The tanh-sinh rule, which integrates accurately up to a singular end of an interval."""

import numpy as np
from scipy.special import expit, log_expit

# The outermost nodes are 1e-100 of the width from the ends.
_REACH = 5.0


def tanh_sinh(lower: float, upper: float, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes inside a finite interval, and the logarithms of their weights.

    Every other node, with twice its weight, is a rule of half the size. A node that rounds to
    an end is moved to the middle and has no weight.
    """
    steps, spacing = np.linspace(-_REACH, _REACH, count, retstep=True)
    logits, width = np.pi * np.sinh(steps), upper - lower
    nodes = np.where(steps < 0, lower + width * expit(logits), upper - width * expit(-logits))
    log_weights = np.log(width * spacing * np.pi * np.cosh(steps))
    log_weights += log_expit(logits) + log_expit(-logits)
    inside = (lower < nodes) & (nodes < upper)
    return np.where(inside, nodes, lower + width / 2), np.where(inside, log_weights, -np.inf)
