"""Run the benchmarks and print their figures."""

import json
from typing import Annotated

import typer

from benchmarks.publishing import RESULTS, detail, headline, publish
from benchmarks.running import measure
from benchmarks.workloads import WORKLOADS


def main(
    names: Annotated[list[str] | None, typer.Argument(help="Prefixes of workloads' names.")] = None,
    size: Annotated[float, typer.Option(help="A factor for the size of the data.")] = 1.0,
    write_docs: Annotated[bool, typer.Option(help="Rewrite the manual's figures.")] = False,
) -> None:
    """Time jaxinfo beside whichever peers are installed."""
    chosen = [
        workload
        for workload in WORKLOADS.values()
        if (workload.name.startswith(tuple(names)) if names else workload.default)
    ]
    if not chosen:
        raise typer.BadParameter(f"Choose from {', '.join(WORKLOADS)}.")
    RESULTS.mkdir(exist_ok=True)
    for workload in chosen:
        try:
            measurements = measure(workload, size)
        except FileNotFoundError as missing:
            print(f"{workload.name}: skipped, for want of {missing.filename}\n")
            continue
        print(
            f"{workload.name}: {workload.title}",
            detail(measurements),
            headline(measurements),
            "",
            sep="\n",
            flush=True,
        )
        if size == 1:
            (RESULTS / f"{workload.name}.json").write_text(json.dumps(measurements))
    if write_docs:
        publish(WORKLOADS.values())


if __name__ == "__main__":
    typer.run(main)
