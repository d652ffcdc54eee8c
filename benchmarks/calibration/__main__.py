"""Run the calibration study, and print its tables or write them to the manual."""

import time
from typing import Annotated

import pandas as pd
import typer

from benchmarks.calibration import other_trials
from benchmarks.calibration.designs import DESIGNS
from benchmarks.calibration.summaries import misses, summary
from benchmarks.calibration.trials import GROUPS, simulate
from benchmarks.publishing import RESULTS, write_table

_EVERY_DESIGN = [*DESIGNS, *other_trials.TRIALS]


def main(
    designs: Annotated[list[str] | None, typer.Argument(help=", ".join(_EVERY_DESIGN))] = None,
    group: Annotated[list[str] | None, typer.Option(help=", ".join(GROUPS))] = None,
    data_sets: Annotated[int, typer.Option(help="The slowest methods get a quarter.")] = 240,
    first: Annotated[int, typer.Option(help="The first data set's number, for fresh ones.")] = 0,
    write_docs: Annotated[bool, typer.Option(help="Rewrite the manual's tables.")] = False,
) -> None:
    """Every answer is also saved, in benchmarks/results/calibration.csv."""
    parts, numbers = [], range(first, first + data_sets)
    for name in designs or _EVERY_DESIGN:
        if name in DESIGNS:
            parts.append(simulate(DESIGNS[name], numbers, group or GROUPS))
        else:
            parts.append(other_trials.simulate(name, numbers))
        print(f"{name}: done after {time.process_time():.0f} s", flush=True)
    records = pd.concat(parts, ignore_index=True)
    RESULTS.mkdir(exist_ok=True)
    records.to_csv(RESULTS / "calibration.csv", index=False)
    tables = {by: summary(records, by) for by in ("method", "design")} | {"misses": misses(records)}
    for name, table in tables.items():
        print(table.to_string(index=False), end="\n\n")
        if write_docs:
            write_table("calibration.md", name, [*table], table.to_numpy().tolist())


if __name__ == "__main__":
    typer.run(main)
