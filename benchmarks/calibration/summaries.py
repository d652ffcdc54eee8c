"""From the records of many data sets to rates, and to the manual's tables."""

import numpy as np
import pandas as pd

TARGETS = frozendict(coverage=(0.93, 0.98), boundary=(0.93, 1.0), size=(0.03, 0.07))
_NOMINAL_VARIANCE = 0.05 * 0.95
_MOST_UNANSWERED = 0.05


def rates(records: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """For each group and measure: the ``rate`` among the answers, with its standard ``error``,
    the ``unanswered`` share, and the ``width``.

    The answers on one data set are not independent, so the error counts data sets. A width is
    the median interval over the range of the middle 95% of the estimates.
    """
    answered = records.dropna(subset="hit")
    quantities = answered.groupby(["design", "method", "quantity"])["estimate"]
    spread = quantities.transform("quantile", 0.975) - quantities.transform("quantile", 0.025)
    records = records.assign(width=answered["width"] / spread, unanswered=records["hit"].isna())
    keys = [*by, "measure"]
    groups = records.groupby(keys, sort=False)
    table = groups.agg(
        rate=("hit", "mean"),
        answers=("hit", "count"),
        unanswered=("unanswered", "mean"),
        width=("width", "median"),
    )
    records["residual"] = records["hit"] - groups["hit"].transform("mean")
    residuals = records.groupby([*dict.fromkeys([*keys, "design", "number"])])["residual"].sum()
    variance = (residuals**2).groupby(keys).sum() / table["answers"] ** 2
    # A rate of 0 or 1 shows no variance of its own.
    return table.assign(error=np.sqrt(np.fmax(variance, _NOMINAL_VARIANCE / table["answers"])))


def off_target(table: pd.DataFrame, errors: float) -> pd.DataFrame:
    """The rows of `rates` that lie outside their target by this many standard errors."""
    measures = table.index.get_level_values("measure")
    least, most = np.reshape([TARGETS.get(m, (0, 1)) for m in measures], (-1, 2)).T
    slack = errors * table["error"]
    return table[(table["rate"] < least - slack) | (table["rate"] > most + slack)]


def summary(records: pd.DataFrame, by: str) -> pd.DataFrame:
    """A row of text for each method or design, with the worst figure over the other of the two."""
    pooled, cells = rates(records, [by]), rates(records, ["method", "design"])["rate"]
    extremes = cells.groupby([by, "measure"]).agg(["min", "max"])
    rows = {}
    for name in records[by].unique():
        own, row = pooled.loc[name], {}
        for measure, heading in [("coverage", "Coverage"), ("size", "Size")]:
            if measure in own.index:
                least, most = 100 * extremes.loc[name, measure]
                shown = f"{100 * own.loc[measure, 'rate']:.1f}"
                row[heading] = shown + f" ({least:.0f}–{most:.0f})" * int(least < most)
        for measure, heading in [("boundary", "At zero"), ("power", "Power")]:
            if measure in own.index:
                row[heading] = f"{100 * own.loc[measure, 'rate']:.0f}"
        if "coverage" in own.index:
            row["Width"] = f"{own.loc['coverage', 'width']:.2f}"
        row["No answer"] = f"{100 * records.loc[records[by] == name, 'hit'].isna().mean():.1f}"
        rows[name] = row
    columns = ["Coverage", "Width", "At zero", "Size", "Power", "No answer"]
    table = pd.DataFrame.from_dict(rows, orient="index").reindex(index=[*rows], columns=columns)
    return table.fillna("").rename_axis(by.capitalize()).reset_index()


def misses(records: pd.DataFrame) -> pd.DataFrame:
    """A row of text for each cell that is off target, or that often has no answer.

    There are several times as many single quantities as cells, so they must be further off.
    """
    cells = rates(records, ["design", "method"])
    missed = off_target(cells, 1)
    singles = off_target(rates(records, ["design", "method", "quantity"]), 1.5)
    singles = singles[~singles.index.droplevel("quantity").isin(missed.index)]
    rows = [
        (design, method, " ".join([measure, *quantity]), f"{row.rate:.1%} ± {row.error:.1%}")
        for table in (missed, singles)
        for (design, method, *quantity, measure), row in table.iterrows()
    ]
    unanswered = records["hit"].isna().groupby([records["design"], records["method"]]).mean()
    rows += [
        (*cell, "no answer", f"{share:.0%}")
        for cell, share in unanswered[unanswered > _MOST_UNANSWERED].items()
    ]
    return pd.DataFrame(sorted(rows), columns=["Design", "Method", "What", "Rate"])
