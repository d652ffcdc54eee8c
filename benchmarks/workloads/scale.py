"""Growth with size, streaming, and the two workloads that are meant for a large GPU."""

import importlib
import tempfile
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from benchmarks import choice_data, logit_peers
from benchmarks.choice_data import Choices
from benchmarks.harness import Contender, Workload, ours
from benchmarks.workloads import bootstraps, fits

STREAMING_BUDGET = 2e8


def _from_memory(place: Callable[[np.ndarray], Any], data: Choices, _: None) -> Callable[[], Any]:
    with jax.enable_x64(True):
        fit = fits.as_arrays(data, jax.block_until_ready(place(data.x)))
    return lambda: fits.finished(fit())


def _on_disk(size: float) -> Choices:
    """Written a part at a time, so that the peak memory is the fit's own."""
    generator, outcomes = np.random.default_rng(0), []
    slopes = generator.normal(size=100) / 10
    with tempfile.TemporaryFile() as file:
        for _ in range(max(1, int(100 * size))):
            (x := choice_data.correlated(generator, (10_000, 100))).tofile(file)
            outcomes.append(x @ slopes + generator.logistic(size=len(x)) > 0)
        x = np.memmap(file, float, "r").reshape(-1, 100)
    return Choices(x, np.concatenate(outcomes).astype(int), "")


def _streamed(data: Choices, _: None) -> Callable[[], Any]:
    return lambda: fits.finished(fits.as_arrays(data, data.x)(memory=STREAMING_BUDGET))


def _newton_loop(module: str, study: bootstraps.Study, tolerance: float) -> Callable[[], Any]:
    """Newton's method from the full-sample solution, with the data already on the card."""
    xp = importlib.import_module(module)
    place = {"device": "cuda"} if module == "torch" and xp.cuda.is_available() else {}
    x, start, weights = (
        xp.asarray(a, **place) for a in (study.choices.x, study.start, study.weights)
    )
    chosen = xp.asarray(study.choices.x[np.arange(len(x)), study.choices.chosen], **place)
    rows = x.reshape(-1, len(start))

    def one(w: Any) -> list[float]:
        slopes = start
        for _ in range(20):
            odds = xp.exp(x @ slopes)
            p = odds / odds.sum(1)[:, None]
            means = (p[..., None] * x).sum(1)
            score = w @ (chosen - means)
            hessian = (rows.T * (p * w[:, None]).reshape(-1)) @ rows - (means.T * w) @ means
            step = xp.linalg.solve(hessian, score)
            slopes = slopes + step
            if float(step @ score) < tolerance**2:
                break
        return slopes.tolist()

    return lambda: np.array([one(w) for w in weights])


def _conditional(name: str, cases: int, size: int, replicates: int, *peers: Contender) -> Workload:
    whole = bootstraps.workload(
        name,
        f"conditional {cases:,} × 4 × {size}",
        lambda scale: choice_data.conditional(cases * scale, 4, size),
        replicates=replicates,
    )
    return replace(whole, name=name, contenders=[whole.contenders[0], *peers], default=not peers)


def _binary(name: str, title: str, cases: float, place: Callable, default: bool = True) -> Workload:
    contender = ours(lambda *arguments: _from_memory(place, *arguments))
    make = lambda size: choice_data.classes(cases * size, 100, 2)  # noqa: E731
    return Workload(name, title, make, [contender], fits.shortfall, fits.TOLERANCE, default)


_LOOPS = [
    Contender(
        f"{name} Newton",
        lambda *arguments, module=module: _newton_loop(module, *arguments),
        module,
        logit_peers.NEWTON.settings,
        bootstraps.SAMPLED / 10_000,
    )
    for name, module in [("PyTorch", "torch"), ("CuPy", "cupy"), ("NumPy", "numpy")]
]

WORKLOADS = [
    _binary("scale-fewer-cases", "One fit: binary 100,000 × 100, arrays", 1e5, np.asarray),
    _conditional("scale-more-cases", 100_000, 10, 2000),
    _conditional("scale-more-replicates", 10_000, 10, 20_000),
    Workload(
        "scale-streaming",
        "One fit: binary 1,000,000 × 100, from an 800 MB file with a budget of 200 MB",
        _on_disk,
        [ours(_streamed)],
        fits.shortfall,
        fits.TOLERANCE,
    ),
    _conditional("gpu-bootstrap", 100_000, 20, 10_000, *_LOOPS),
    _binary(
        "gpu-fit", "One fit: binary 10,000,000 × 100, on the device", 1e7, jax.device_put, False
    ),
]
