"""Score every method on every data set, and print the tables or write them to the manual."""

import time
from collections.abc import Iterator
from typing import Annotated, Any

import numpy as np
import pandas as pd
import typer
from sklearn.metrics import brier_score_loss, log_loss
from sklearn.model_selection import StratifiedKFold, StratifiedShuffleSplit

from benchmarks.publishing import RESULTS, seconds, write_table
from benchmarks.relr.data_sets import data_sets
from benchmarks.relr.methods import METHODS

BASELINE, DEFAULT = "Ridge, raw", "RELR, default"
SPLITS = {
    "40 rows": StratifiedShuffleSplit(10, train_size=40, random_state=1),
    "Ten folds": StratifiedKFold(10, shuffle=True, random_state=1),
}


def _scores(inputs: pd.DataFrame, y: pd.Series) -> Iterator[dict[str, Any]]:
    for design, splitter in SPLITS.items():
        for method, fit in METHODS.items():
            truth, predicted, coefficients, times = [], [], [], []
            for train, test in splitter.split(inputs, y):
                started = time.perf_counter()
                p, slopes = fit(inputs.iloc[train], y.iloc[train], inputs.iloc[test])
                times.append(time.perf_counter() - started)
                truth += list(y.iloc[test])
                predicted += list(p)
                coefficients.append(slopes / (np.linalg.norm(slopes) or 1))
            directions = pd.DataFrame(coefficients).fillna(0).to_numpy()
            cosines = (directions @ directions.T)[np.triu_indices(len(directions), 1)]
            yield {
                "design": design,
                "method": method,
                "brier": brier_score_loss(truth, predicted),
                "log_loss": log_loss(truth, predicted),
                "stability": cosines.mean(),
                "seconds": np.median(times),
            }


def _by_method(scores: pd.DataFrame) -> Iterator[list[str]]:
    for (design, method), rows in scores.groupby(["design", "method"], sort=False):
        base = scores.query("design == @design and method == @BASELINE")
        ratios = rows["log_loss"].to_numpy() / base["log_loss"].to_numpy()
        means = [
            f"{rows[k].mean():.4f} ({rows[k].mean() / base[k].mean() - 1:+.0%})"
            for k in ("brier", "log_loss")
        ]
        spread = [f"{np.median(ratios):.2f}", f"{(ratios < 1).sum()} of {len(ratios)}"]
        rest = [f"{rows['stability'].mean():.2f}", seconds(rows["seconds"].median())]
        yield [design, method, *means, *spread, *rest]


def _by_data_set(scores: pd.DataFrame) -> Iterator[list[str]]:
    for name, rows in scores.set_index(["design", "method"]).groupby("data_set", sort=False):
        pairs = (
            (rows.loc[(design, DEFAULT), score], rows.loc[(design, BASELINE), score])
            for design in SPLITS
            for score in ("brier", "log_loss")
        )
        yield [
            name,
            *(f"{ours:.3f} / {peer:.3f}{' ▼' * bool(ours > peer)}" for ours, peer in pairs),
        ]


def main(
    write_docs: Annotated[bool, typer.Option(help="Rewrite the manual's tables.")] = False,
) -> None:
    """Finished data sets are kept in benchmarks/results; delete them to start afresh."""
    RESULTS.mkdir(exist_ok=True)
    parts = []
    for name, inputs, y in data_sets():
        if not (path := RESULTS / f"relr-scores-{name}.csv").exists():
            pd.DataFrame(_scores(inputs, y)).to_csv(path, index=False)
        parts.append(pd.read_csv(path).assign(data_set=name))
    scores = pd.concat(parts)
    header = ["Training", "Method", "Brier score", "Log loss", "Median ratio", "Wins", "Stability"]
    by_design = [f"{design}: {score}" for design in SPLITS for score in ("Brier", "log loss")]
    for marker, columns, rows in [
        ("methods", [*header, "Time"], list(_by_method(scores))),
        ("data-sets", ["Data", *by_design], list(_by_data_set(scores))),
    ]:
        print(pd.DataFrame(rows, columns=columns).to_string(index=False), end="\n\n")
        if write_docs:
            write_table("relr-accuracy.md", marker, columns, rows)


if __name__ == "__main__":
    typer.run(main)
