"""Measurements as text, and as the manual's table and chart."""

import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd
lazy from matplotlib.figure import Figure

from benchmarks.harness import Measurement, Workload

RESULTS = Path(__file__).parent / "results"
DOCS = Path(__file__).parents[1] / "docs"


def seconds(value: float) -> str:
    """A duration to three figures."""
    if value < 0.9995:
        return f"{value * 1e3:.3g} ms"
    return f"{value:.3g} s" if value < 999 else f"{value:,.0f} s"


def times(ratio: float) -> str:
    """A ratio of speeds."""
    return f"{ratio:,.0f}×" if ratio >= 10 else f"{ratio:.2g}×"


def detail(measurements: list[Measurement]) -> str:
    """Every contender's figures."""
    table = pd.DataFrame(measurements).drop(columns="peer").set_index("contender")
    table["peak_memory"] = [f"{value / 1e9:.2f} GB" for value in table["peak_memory"]]
    return table.to_string(float_format="{:.3g}".format, index_names=False)


def best_peer(measurements: list[Measurement]) -> Measurement | None:
    """The fastest peer that was accurate enough, or failing that the fastest."""
    peers = [measurement for measurement in measurements if measurement.peer]
    return min(peers, key=lambda peer: (not peer.accurate, peer.seconds), default=None)


def headline(measurements: list[Measurement]) -> str:
    """How jaxinfo compares with the best peer."""
    if (peer := best_peer(measurements)) is None:
        return "No peer was measured."
    compiled, first = (
        peer.seconds / measurements[0].seconds,
        peer.seconds / measurements[0].first_call,
    )
    return f"{times(compiled)} {peer.contender} once compiled, {times(first)} on the first call"


def write_table(page: str, name: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Replace the table that follows a marker in a page of the manual."""
    lines = [header, ["---"] * len(header), *rows]
    table = f"<!-- {name} -->\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)
    path = DOCS / page
    text = re.sub(rf"<!-- {name} -->\n(\|.*\n)*", lambda _: table, path.read_text("utf-8"))
    path.write_text(text, "utf-8")


def publish(workloads: Iterable[Workload]) -> None:
    """Write the latest result of every workload to the performance page."""
    rows, ratios = [], {}
    for workload in workloads:
        if not (path := RESULTS / f"{workload.name}.json").exists():
            continue
        measurements = [Measurement(*fields) for fields in json.loads(path.read_text())]
        own, peer = measurements[0], best_peer(measurements)
        others = [m for m in measurements[1:] if m is not peer]
        rows.append(
            [
                f"{workload.title} (`{workload.name}`)",
                seconds(own.seconds),
                f"{seconds(own.first_call)} ({seconds(own.compiling)})",
                f"{own.peak_memory / 1e9:.2f} GB",
                f"{own.error:.0e}",
                _named(peer) if peer else "",
                f"**{times(peer.seconds / own.seconds)}**" if peer else "",
                times(peer.seconds / own.first_call) if peer else "",
                "; ".join(map(_named, others)),
            ]
        )
        if peer:
            ratios[workload.title.replace("`", "")] = (
                peer.seconds / own.seconds,
                peer.seconds / own.first_call,
            )
    header = ["Work", "jaxinfo", "First call (in XLA)", "Peak memory", "Error", "Best peer"]
    write_table("performance.md", "speed", [*header, "Ratio", "On first call", "Others"], rows)
    _draw(ratios)


def _named(measurement: Measurement) -> str:
    caveat = "" if measurement.accurate else f" (error {measurement.error:.0e})"
    return f"{measurement.contender} {seconds(measurement.seconds)}{caveat}"


def _draw(ratios: dict[str, tuple[float, float]]) -> None:
    figure = Figure(figsize=(10, 1 + 0.26 * len(ratios)), layout="constrained")
    axes = figure.subplots()
    compiled, first = zip(*ratios.values(), strict=True)
    axes.hlines(list(ratios), first, compiled, color="0.8", zorder=0)
    axes.scatter(compiled, list(ratios), label="once compiled")
    axes.scatter(first, list(ratios), label="first call", facecolors="white", edgecolors="0.4")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", xlabel="Times as fast as the best peer", ylim=(len(ratios), -1))
    axes.xaxis.set_major_formatter("{x:g}×")
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    figure.savefig(DOCS / "speed.png", dpi=110)
