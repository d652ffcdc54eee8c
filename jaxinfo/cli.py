"""The `jaxinfo` command. Commands import what they need, so that --help answers at once."""

import time
from typing import Annotated

import typer

import jaxinfo as ji

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


@app.callback()
def main() -> None:
    """Maximum-entropy models: how much information they capture, and how surely."""


@app.command()
def demo(
    replicates: Annotated[int, typer.Option(min=2, help="Bootstrap replicates.")] = 2000,
    seed: Annotated[int, typer.Option(min=0, help="Seed of the resampling.")] = 0,
) -> None:
    """Fit the bundled TravelMode data, measure its information and bootstrap it."""
    trips = ji.datasets.travel_mode()
    fit = ji.fit_logit(
        "choice ~ gc + ttme | hinc", trips, case="individual", alternative="mode", reference="car"
    )
    print("How 210 travellers chose between air, train, bus and car (Greene and Hensher 1997).")
    print("gc is generalised cost, ttme is waiting time and hinc is household income.\n")
    print(fit.summary(), fit.information_test().summary(), sep="\n\n", end="\n\n", flush=True)
    started = time.perf_counter()
    print(fit.bootstrap(replicates, seed=seed).summary())
    print(f"\nThe bootstrap took {time.perf_counter() - started:.1f} s, compilation included.")
