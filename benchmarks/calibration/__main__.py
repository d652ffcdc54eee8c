"""Run the calibration study, and print its tables or write them to the manual."""

import time
from pathlib import Path
from typing import Annotated

import pandas as pd
import typer

from benchmarks.calibration import other_trials
from benchmarks.calibration.designs import DESIGNS
from benchmarks.calibration.summaries import misses, summary
from benchmarks.calibration.trials import GROUPS, simulate
from benchmarks.publishing import RESULTS, write_table

_EVERY_DESIGN = [*DESIGNS, *other_trials.TRIALS]


def _saved(design: str) -> Path:
    return RESULTS / f"calibration {design}.csv"


def main(
    designs: Annotated[list[str] | None, typer.Argument(help=", ".join(_EVERY_DESIGN))] = None,
    group: Annotated[list[str] | None, typer.Option(help=", ".join(GROUPS))] = None,
    data_sets: Annotated[int, typer.Option(help="The slowest methods get a quarter.")] = 200,
    first: Annotated[int, typer.Option(help="The first data set's number, for fresh ones.")] = 0,
    write_docs: Annotated[bool, typer.Option(help="Rewrite the manual's tables.")] = False,
) -> None:
    """Each design's answers are kept in benchmarks/results, and the manual gets all that are there.

    So a new design can be run alone. A run of only some groups is not kept.
    """
    RESULTS.mkdir(exist_ok=True)
    parts, numbers = [], range(first, first + data_sets)
    for name in designs or _EVERY_DESIGN:
        if name in DESIGNS:
            parts.append(simulate(DESIGNS[name], numbers, group or GROUPS))
        else:
            parts.append(other_trials.simulate(name, numbers))
        if not group:
            parts[-1].to_csv(_saved(name), index=False)
        print(f"{name}: done after {time.process_time():.0f} s", flush=True)
    if write_docs:
        parts = [pd.read_csv(_saved(name)) for name in _EVERY_DESIGN]
    records = pd.concat(parts, ignore_index=True)
    tables = {by: summary(records, by) for by in ("method", "design")} | {"misses": misses(records)}
    for name, table in tables.items():
        print(table.to_string(index=False), end="\n\n")
        if write_docs:
            write_table("calibration.md", name, [*table], table.to_numpy().tolist())


if __name__ == "__main__":
    typer.run(main)
