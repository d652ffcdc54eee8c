"""Lyapunov exponents, and the scaling of entropy."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jaxinfo.chaos.partitions import Dimension
from jaxinfo.plot.drawing import ACCENT, MAIN, MUTED, axes_for


def lyapunov(parameters: Any, exponents: Any, ax: Axes | None = None) -> Axes:
    """Exponents against a map's parameter. Chaos is shaded."""
    ax, exponents = axes_for(ax), np.asarray(exponents)
    largest = exponents.reshape(len(exponents), -1)[:, 0]
    ax.plot(parameters, exponents, color=MAIN, linewidth=0.6)
    ax.fill_between(
        parameters, 0, largest, where=largest > 0, color=ACCENT, alpha=0.35, linewidth=0
    )
    ax.axhline(0, color=MUTED, linewidth=0.8)
    # Superstable cycles have exponents of minus infinity, which would flatten all the rest.
    ax.set_ylim(bottom=min(0, np.quantile(exponents[np.isfinite(exponents)], 0.01)) * 1.2)
    ax.set(xlabel="Parameter", ylabel="Lyapunov exponent, in nats per step")
    return ax


def dimension(found: Dimension, ax: Axes | None = None) -> Axes:
    """Partition entropy against the size of the boxes, with the line over the scaling range."""
    ax, sizes, used = axes_for(ax), found.sizes, found.used
    ax.plot(
        sizes[~used],
        found.entropies[~used],
        "o",
        color=MUTED,
        markerfacecolor="none",
        label="not used",
    )
    ax.plot(sizes[used], found.entropies[used], "o", color=MAIN, label="scaling range")
    if sizes.all():
        rise = -found.dimension * np.log(sizes)
        line = rise + np.mean((found.entropies - rise)[used])
        ax.plot(sizes, line, color=ACCENT, label=f"slope {found.dimension:.3f}")
        ax.set_xscale("log")
    ax.set(xlabel="Side of a box, ε", ylabel="Entropy H(ε), in nats")
    ax.invert_xaxis()
    ax.legend(frameon=False)
    return ax
