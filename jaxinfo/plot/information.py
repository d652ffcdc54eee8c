"""Where information comes from."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from jaxinfo.errors import DataError
from jaxinfo.models.logit.results import LogitFit
from jaxinfo.plot.drawing import ACCENT, MAIN, MUTED, axes_for, draw_limits, label_rows, largest


def ladder(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Hauser's figure 2, from `information_ladder`: what each step explains, and what is left."""
    ax, left = axes_for(ax, len(table) + 2), table["uncertainty"].to_numpy()
    names = [f"total, under {table.index[0]}", *table.index[1:], "unexplained"]
    widths = np.array([left[0], *table["information"][1:], left[-1]])
    starts = np.array([0, *(left[0] - left[:-1]), left[0] - left[-1]])
    colors = [MUTED, *(MAIN if width >= 0 else ACCENT for width in widths[1:-1]), MUTED]
    bars = ax.barh(label_rows(ax, names), widths, left=starts, color=colors)
    ax.bar_label(bars, [f"{width / left[0]:.1%}" for width in widths], padding=3)
    ax.use_sticky_edges = False
    ax.margins(x=0.1)
    ax.set_xlabel("Nats per case")
    return ax


def importance(result: Any, ax: Axes | None = None, *, measure: str = "shapley") -> Axes:
    """Each term's part of I*, from a fit or its `importance`; with intervals from its bootstrap."""
    result = result.importance() if isinstance(result, LogitFit) else result
    return _bars(result, measure, f"Part of the information index I* ({measure})", ax)


def components(result: Any, ax: Axes | None = None) -> Axes:
    """Each one's value, from a fit or its `components`; with intervals from their bootstrap."""
    result = result.components() if isinstance(result, LogitFit) else result
    return _bars(result, "value", "Part of the index's quadratic form", ax)


def _bars(result: Any, measure: str, title: str, ax: Axes | None) -> Axes:
    if isinstance(result, pd.DataFrame):
        table = result.filter([measure]).set_axis(["estimate"] * (measure in result), axis=1)
    else:
        table = result.intervals()
        table = table[table.index.str.startswith(f"{measure}[")].rename(
            lambda n: n[len(measure) + 1 : -1]
        )
    if table.empty:
        raise DataError(f"This result has no {measure!r} values to draw.")
    table, ax = largest(table, table["estimate"], ax)
    ax.barh(label_rows(ax, table.index), table["estimate"], color=MAIN, alpha=0.6, height=0.6)
    if "lower" in table:
        draw_limits(ax, table, "black")
    ax.set_xlabel(title + ", with 95% intervals" * ("lower" in table))
    return ax
