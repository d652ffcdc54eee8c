"""What the plots share."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
lazy from matplotlib import pyplot

from jaxinfo.report.tables import label

MAIN, ACCENT, MUTED = "#1f5f9f", "#c8551e", "#9a9a9a"
MOST_ROWS = 40


def axes_for(ax: Axes | None, rows: int = 0) -> Axes:
    """The given axes, or new ones that are tall enough for some labelled rows."""
    if ax is None:
        height = max(2.4, 1.2 + 0.27 * rows) if rows else 4.2
        ax = pyplot.subplots(figsize=(6.4, height), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def plain(value: Any) -> str:
    """A user's label, which matplotlib must not read as mathematics."""
    return label(value).replace("$", r"\$")


def label_rows(ax: Axes, names: Iterable[Any]) -> np.ndarray:
    """Name some rows from the top down, and return their positions."""
    texts = [plain(name) for name in names]
    ax.set_yticks(np.arange(len(texts)), texts)
    ax.set_ylim(len(texts) - 0.4, -0.6)
    ax.axvline(0, color=MUTED, linewidth=0.8, zorder=0)
    return np.arange(len(texts))


def largest(table: pd.DataFrame, size: pd.Series, ax: Axes | None) -> tuple[pd.DataFrame, Axes]:
    """As many of the largest rows as can be read, in their own order, and axes for them."""
    shown = table.iloc[np.sort(np.argsort(-size.abs().fillna(0).to_numpy())[:MOST_ROWS])]
    ax = axes_for(ax, len(shown))
    if len(shown) < len(table):
        ax.set_title(f"The {len(shown)} largest of {len(table):,}", loc="left", fontsize="medium")
    return shown, ax


def draw_limits(ax: Axes, table: pd.DataFrame, color: str) -> None:
    """A line for each row's interval. One with no limit runs off the edge."""
    limits = table[["lower", "upper"]].to_numpy()
    ax.plot(np.where(np.isfinite(limits), limits, np.nan), np.arange(len(table)), alpha=0)
    left, right = ax.get_xlim()
    ax.hlines(np.arange(len(table)), *limits.clip(left, right).T, color=color)
    ax.set_xlim(left, right)
