"""Run the calibration study, and print its tables or write them to the manual."""

import itertools
import json
from typing import Annotated

import typer

from benchmarks.calibration.populations import Population
from benchmarks.calibration.trials import STUDIES, rates
from benchmarks.publishing import RESULTS, write_table


def _cells(cases: list[int], sizes: list[int], indices: list[float], *samplings: str) -> list:
    grid = itertools.product(samplings, cases, sizes, indices)
    return [Population(n, size, index, sampling) for sampling, n, size, index in grid]


CELLS = {
    "coverage": [
        *_cells([200], [3, 20], [0, 0.01, 0.04, 0.4], "simple", "panel"),
        *_cells([1000], [8], [0, 0.04, 0.2], "simple", "panel"),
        *_cells([5000], [3], [0.04], "simple", "panel"),
        *_cells([5000], [20], [0, 0.4], "simple", "panel"),
    ],
    "importance": [
        *_cells([200], [3], [0.04, 0.4], "simple", "panel"),
        *_cells([1000], [3], [0.2], "simple", "panel"),
    ],
    "size": [
        *_cells([200], [3, 20], [0.2], "simple", "weights", "panel"),
        *_cells([1000], [8], [0.4], "simple", "weights", "panel"),
        *_cells([5000], [3], [0.04], "simple", "weights", "panel"),
    ],
}


def main(
    studies: Annotated[list[str] | None, typer.Argument(help=", ".join(CELLS))] = None,
    data_sets: Annotated[int, typer.Option(help="The least for each cell.")] = 1000,
    only: Annotated[str, typer.Option(help="Cells that start thus, as in panel-200-3.")] = "",
    write_docs: Annotated[bool, typer.Option(help="Rewrite the manual's tables.")] = False,
) -> None:
    """Finished cells are kept in benchmarks/results; delete them to start afresh."""
    RESULTS.mkdir(exist_ok=True)
    for study in studies or CELLS:
        rows = []
        for cell in CELLS[study]:
            name = f"{cell.sampling}-{cell.cases}-{cell.coefficients}-{cell.index}"
            path = RESULTS / f"calibration-{study}-{name}.json"
            found = json.loads(path.read_text()) if path.exists() else {"Data sets": 0}
            if found["Data sets"] < data_sets and name.startswith(only):
                found = rates(STUDIES[study], cell, data_sets)
                path.write_text(json.dumps(found))
            shown = {k: f"{v:,}" if k == "Data sets" else f"{v:.1%}" for k, v in found.items()}
            print(study, name, shown, flush=True)
            settings = (cell.sampling, f"{cell.cases:,}", str(cell.coefficients), str(cell.index))
            rows.append([*settings, *shown.values()])
        if write_docs:
            header = ["Sampling", "Cases", "Coefficients", "True I*", *shown]
            write_table("calibration.md", study, header, rows)


if __name__ == "__main__":
    typer.run(main)
