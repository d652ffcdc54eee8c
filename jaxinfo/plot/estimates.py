"""Estimates with their uncertainty, and checks of a fit."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jaxinfo.backend.precision import in_float64
from jaxinfo.data.predictions import read_log_probabilities, read_outcomes
from jaxinfo.errors import DataError, require_count, unknown_name
from jaxinfo.models.logit.results import LogitFit
from jaxinfo.plot.drawing import (
    ACCENT,
    MAIN,
    MUTED,
    axes_for,
    draw_limits,
    label_rows,
    largest,
    plain,
)

_MOST_CURVES = 8
_FEWEST_JOINED = 5
_NOT_COEFFICIENTS = ["information_index", "usefulness"]


def coefficients(
    result: Any,
    ax: Axes | None = None,
    *,
    level: float = 0.95,
    names: Any = None,
    scaled: bool = False,
) -> Axes:
    """Estimates and intervals, of a fit, a bootstrap, or any table with such columns.

    Args:
        names: the rows to show; by default all but the constants, which would dwarf the rest.
        scaled: show each row in its own standard errors, for attributes of very different units.
    """
    table = result.table(level=level) if isinstance(result, LogitFit) else result
    if hasattr(result, "intervals"):
        table = result.intervals(level).drop(_NOT_COEFFICIENTS * (names is None), errors="ignore")
    if not {"estimate", "standard_error", "lower", "upper"} <= set(getattr(table, "columns", ())):
        raise DataError("Give one logit, one bootstrap, or a table of estimates with intervals.")
    slopes = ~table.index.map(str).str.startswith("Intercept")
    if names is None and slopes.any():
        table = table[slopes]
    for name in names or ():
        if name not in table.index:
            raise unknown_name("coefficient", name, table.index)
    table = table.loc[list(names)] if names else table
    table, ax = largest(table, table["estimate"] / table["standard_error"], ax)
    labels = [
        " → ".join(map(str, name)) if isinstance(name, tuple) else name for name in table.index
    ]
    if scaled:
        errors = table["standard_error"]
        table = table[["estimate", "lower", "upper"]].div(errors.where(errors > 0), axis=0)
    ax.plot(table["estimate"], label_rows(ax, labels), "o", color=MAIN, markersize=4)
    draw_limits(ax, table, MAIN)
    size = "" if hasattr(result, "columns") else f"{100 * level:g}% "
    ax.set_xlabel(f"Estimate{' in standard errors' * scaled}, with its {size}interval")
    return ax


def replicates(result: Any, statistic: str, ax: Axes | None = None, *, level: float = 0.95) -> Axes:
    """One statistic's bootstrap distribution, with the estimate and the default interval."""
    if statistic not in result.replicates:
        raise unknown_name("statistic", statistic, result.replicates)
    ax, row = axes_for(ax), result.intervals(level).loc[statistic]
    values = result.replicates[statistic].to_numpy()
    finite = values[np.isfinite(values)]
    ax.hist(finite, bins=int(np.clip(np.sqrt(len(finite)), 5, 60)), color=MAIN, alpha=0.6)
    ax.axvline(row["estimate"], color="black", label="estimate")
    for side, limit in enumerate(row[["lower", "upper"]]):
        if np.isfinite(limit):
            ax.axvline(
                limit, color=ACCENT, linestyle="--", label=f"{100 * level:g}% limits" * (not side)
            )
    failed = f" ({len(values) - len(finite):,} failed)" * (len(finite) < len(values))
    ax.set(xlabel=plain(statistic), ylabel=f"Replicates{failed}")
    ax.legend(frameon=False)
    return ax


@in_float64
def calibration(
    model: Any, observed: Any = None, ax: Axes | None = None, *, bins: int = 8, **cases: Any
) -> Axes:
    """How often alternatives were chosen, against their predicted probability.

    Args:
        model, observed: a fitted logit and optional hold-out data; or probabilities and choices.
        cases: `available`, `weights` and `frequencies`, as for `information_test`.
    """
    if isinstance(model, LogitFit):
        sample = model._tested(observed)
        outcomes, log_p = sample.outcomes, sample.log_probabilities(model._known.multipliers)
    else:
        outcomes = read_outcomes(model, observed, **cases)
        log_p = read_log_probabilities(model, outcomes, "predictions")
    ax, slots, bins = axes_for(ax), outcomes.slots, require_count(bins, "bins")
    chosen = outcomes.chosen[:, None] == np.arange(log_p.shape[1])
    weights = np.broadcast_to(outcomes.weights[:, None], log_p.shape)
    curves = {"all alternatives": np.isfinite(log_p)}
    if len(slots.alternatives) <= _MOST_CURVES:
        each = list(enumerate(slots.alternatives))[len(slots.alternatives) == 2 :]
        curves = {name: np.isfinite(log_p) & (slots.codes == code) for code, name in each}
    lines = []
    for rows in curves.values():
        p, hits, mass = np.exp(log_p[rows]), chosen[rows], weights[rows]
        group = np.minimum((p * bins).astype(int), bins - 1)
        total, predicted, found = (np.bincount(group, mass * v, bins) for v in (1, p, hits))
        x, y = (sums[total > 0] / total[total > 0] for sums in (predicted, found))
        joined = total[total > 0] >= _FEWEST_JOINED
        lines += ax.plot(x[joined], y[joined], linewidth=0.8, marker=".")
        ax.scatter(
            x,
            y,
            s=200 * np.sqrt(total[total > 0] / total.sum()),
            color=lines[-1].get_color(),
            alpha=0.5,
        )
    ax.plot([0, 1], [0, 1], color=MUTED, linewidth=0.8, zorder=0)
    ax.set(xlabel="Predicted probability (larger marks hold more cases)", ylabel="Share chosen")
    ax.legend(lines, [f" {plain(name)}" for name in curves], frameon=False)
    return ax


def balance(fit: Any, ax: Axes | None = None) -> Axes:
    """Each column's gap from its target, before and after the weighting of `fit_maxent`."""
    table = fit.balance()
    table, ax = largest(table, table["gap_before"], ax)
    rows = label_rows(ax, table.index)
    ax.plot(table["gap_before"], rows, "o", color=ACCENT, markerfacecolor="none", label="before")
    ax.plot(table["gap_after"], rows, "o", color=MAIN, label="after")
    ax.set_xlabel("Mean less target, in standard deviations")
    ax.legend(frameon=False, loc="lower right", bbox_to_anchor=(1, 1), ncols=2)
    return ax
