"""Distributions over three outcomes: Soofi's figures 2 and 4 to 7."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jaxinfo.errors import DataError
from jaxinfo.measures import entropy, kl_divergence
from jaxinfo.models.maxent.fits import fit_maxent
from jaxinfo.plot.drawing import ACCENT, MAIN, MUTED, axes_for

_CORNERS = np.array([[0, 0], [1, 0], [0.5, np.sqrt(3) / 2]])
_GRID = 90
_CONSTRAINTS = 9


def simplex(
    ax: Axes | None = None,
    *,
    prior: Sequence[float] | None = None,
    values: Sequence[float] | None = None,
) -> Axes:
    """Entropy, or divergence from a `prior`, over all distributions of three outcomes.

    Args:
        values: of the outcomes. Lines of equal mean are then drawn, and the path of the ME
            distribution, which touches a contour on each.
    """
    ax = axes_for(ax)
    first, second = np.triu_indices(_GRID + 1)
    grid = np.column_stack([first, second - first, _GRID - second]) / _GRID
    heights = entropy(grid) if prior is None else kl_divergence(grid, _three(prior, "prior"))
    across, up = (grid @ _CORNERS).T
    filled = ax.tricontourf(across, up, np.asarray(heights), levels=14, cmap="Blues")
    ax.figure.colorbar(
        filled,
        ax=ax,
        label=f"{'Entropy' if prior is None else 'Divergence from the prior'}, in nats",
    )
    if values is not None:
        x = _three(values, "values")
        for mean in np.linspace(x.min(), x.max(), _CONSTRAINTS + 2)[1:-1]:
            lines = ax.plot(*(_ends(x, mean) @ _CORNERS).T, color=MUTED, linewidth=0.7)
        means = np.linspace(x.min(), x.max(), 60)[1:-1]
        lines += ax.plot(
            *(np.array([_solved(x, mean, prior) for mean in means]) @ _CORNERS).T, color=ACCENT
        )
        ax.legend(lines, ["equal means", "ME path"], frameon=False, loc="upper left")
    ax.fill(*_CORNERS.T, fill=False, edgecolor=MUTED)
    for number, (corner, shift) in enumerate(zip(_CORNERS, [-12, -12, 5], strict=True), 1):
        ax.annotate(
            f"π{number} = 1",
            (corner[0], corner[1]),
            (0, shift),
            textcoords="offset points",
            ha="center",
        )
    ax.set(aspect="equal", xlim=(-0.08, 1.08), ylim=(-0.08, 0.95))
    ax.set_axis_off()
    return ax


def path_information(
    values: Sequence[float], mean: float, ax: Axes | None = None, *, index: bool = False
) -> Axes:
    """Entropy along the ME path, and among all the distributions that have one `mean`.

    Args:
        values: of the three outcomes.
        index: show the information index 1 − H/log 3.
    """
    ax, x = axes_for(ax), _three(values, "values")
    path = np.array([_solved(x, at, None) for at in np.linspace(x.min(), x.max(), 60)[1:-1]])
    best = _solved(x, mean, None)[None]
    for p, style in [
        (path, {"color": ACCENT, "label": "the ME distribution of each mean"}),
        (
            np.linspace([1, 0], [0, 1], 60) @ _ends(x, mean),
            {"color": MAIN, "label": f"all with a mean of {mean:g}"},
        ),
        (best, {"color": "black", "marker": "o"}),
    ]:
        drawn: Any = style
        ax.plot(p[:, 0], 1 - entropy(p, 3) if index else entropy(p), **drawn)
    ax.set(xlabel="π1", ylabel="Information index" if index else "Entropy, in nats")
    ax.legend(frameon=False)
    return ax


def _three(numbers: Sequence[float], name: str) -> np.ndarray:
    found = np.asarray(numbers, dtype=float)
    if found.shape != (3,) or (found.min() <= 0 if name == "prior" else len(set(found)) < 3):
        raise DataError(
            f"`{name}` must be three {'positive' if name == 'prior' else 'different'} numbers."
        )
    return found


def _solved(x: np.ndarray, mean: float, prior: Any) -> np.ndarray:
    return fit_maxent("~ x", {"x": x}, moments={"x": mean}, prior=prior).probabilities.to_numpy()


def _ends(x: np.ndarray, mean: float) -> np.ndarray:
    """Where the distributions with this mean meet the triangle's edges."""
    low, middle, high = np.argsort(x)
    ends = np.zeros((2, 3))
    for end, (a, b) in zip(
        ends, [(low, high), (low, middle) if mean < x[middle] else (middle, high)], strict=True
    ):
        end[b] = (mean - x[a]) / (x[b] - x[a])
        end[a] = 1 - end[b]
    return ends
