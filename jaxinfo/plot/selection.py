"""RELR's coefficients and its selection."""

from typing import Any

from matplotlib.axes import Axes

from jaxinfo.plot.drawing import ACCENT, MAIN, MUTED, axes_for, plain

_NAMED = 4


def relr_coefficients(fit: Any, ax: Axes | None = None) -> Axes:
    """Coefficients against t. RELR shrinks each parity's toward a line through the origin."""
    ax, table = axes_for(ax), fit.table()
    for parity, color in [("odd", MAIN), ("even", ACCENT)]:
        if len(rows := table[table["parity"] == parity]):
            ax.scatter(
                rows["t"], rows["coefficient"], color=color, s=18, label=f"{parity} features"
            )
    for name in table["coefficient"].abs().nlargest(_NAMED).index:
        point = tuple(table.loc[name, ["t", "coefficient"]])
        ax.annotate(
            plain(name), point, (-5, 3), textcoords="offset points", ha="right", fontsize="small"
        )
    ax.axhline(0, color=MUTED, linewidth=0.8, zorder=0)
    ax.margins(x=0.12)
    ax.set(xlabel="t", ylabel="Coefficient per standard deviation")
    if len(table):
        ax.legend(frameon=False)
    return ax


def relr_path(fit: Any, ax: Axes | None = None) -> Axes:
    """The log-likelihoods as features are dropped, with the step that was selected."""
    ax, path = axes_for(ax), fit.path
    counts = path["features"].clip(lower=1)
    ax.plot(counts, path["observation_log_likelihood"], ".-", color=MAIN, label="OLL")
    ax.plot(counts, path["log_likelihood"], ".-", color=ACCENT, label="RLL")
    ax.axvline(counts[path["best"]].item(), color=MUTED, linestyle="--", label="best step")
    ax.set(xscale="log", xlabel="Features kept", ylabel="Log-likelihood")
    ax.xaxis.set_major_formatter("{x:g}")
    ax.invert_xaxis()
    ax.legend(frameon=False)
    return ax
