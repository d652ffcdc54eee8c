"""Trials of the default intervals for balancing weights and for entropies."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats

import jaxinfo as ji
from benchmarks.calibration.records import REPLICATES, Record, collect, intervals

_FAMILIES = {
    "normal": stats.norm(),
    "exponential": stats.expon(),
    "uniform": stats.uniform(),
    "t(3)": stats.t(3),
}


def balancing(
    generator: np.random.Generator, treated: int = 100, skewed: bool = False, weighted: bool = False
) -> Iterator[Record]:
    """500 controls, balanced to a treated sample whose outcome is higher by 1."""

    def people(size: int, shift: float, effect: float) -> pd.DataFrame:
        a, b, noise = generator.normal(size=(3, size))
        # Sampling that favours high b, which these weights undo.
        b += 0.5 * weighted
        weights = np.exp(-0.5 * weighted * b)
        a, b = np.exp(0.75 * (a + shift)) if skewed else a + shift, b + shift
        return pd.DataFrame({"a": a, "b": b, "w": weights, "y": a + b + effect + noise})

    def table() -> pd.DataFrame:
        controls, target = people(500, 0, 0), people(treated, 0.3, 1)
        fit = ji.fit_maxent("~ a + b", controls, moments=target, prior="w")
        return fit.bootstrap(REPLICATES, outcome="y", seed=_seed(generator)).intervals()

    mean = 0.3 + (math.exp(0.75 * 0.3 + 0.75**2 / 2) if skewed else 0.3)
    return intervals("balancing", table, {"mean(y)": mean, "effect(y)": 1, "b": 0.3})


def entropies(generator: np.random.Generator, size: int) -> Iterator[Record]:
    """That of one of SciPy's distributions, and those of two related columns of labels."""
    name = generator.choice([*_FAMILIES])
    sample = _FAMILIES[name].rvs(size, random_state=generator)
    spacings = ji.bootstrap(ji.measures.vasicek_entropy, sample, REPLICATES, seed=_seed(generator))
    yield from intervals(
        "vasicek_entropy",
        lambda: spacings.intervals().set_axis([name]),
        {name: float(_FAMILIES[name].entropy())},
    )
    joint = (1 + 3 * np.eye(4)) / np.arange(1, 5)[:, None] ** 1.5
    joint /= joint.sum()
    first, second = np.divmod(generator.choice(joint.size, size, p=joint.ravel()), len(joint))
    rows, columns, both = (special.entr(p).sum() for p in (joint.sum(1), joint.sum(0), joint))
    labels = {"first": first, "second": second}
    yield from intervals(
        "label entropies",
        ji.bootstrap(_of_labels, labels, REPLICATES, seed=_seed(generator)).intervals,
        {"entropy": rows, "mutual information": rows + columns - both},
    )


def _of_labels(data: Any, weights: Any) -> dict[str, Any]:
    first, second = data["first"], data["second"]
    return {
        "entropy": ji.measures.label_entropy(first, weights),
        "mutual information": ji.measures.label_mutual_information(first, second, weights),
    }


def _seed(generator: np.random.Generator) -> int:
    return int(generator.integers(2**31))


TRIALS: dict[str, Callable[[np.random.Generator], Iterator[Record]]] = {
    "target of 100": balancing,
    "skewed target of 25": partial(balancing, treated=25, skewed=True),
    "weighted target": partial(balancing, weighted=True),
    "sample of 50": partial(entropies, size=50),
    "sample of 250": partial(entropies, size=250),
}


def simulate(name: str, numbers: range) -> pd.DataFrame:
    """The records of one of the `TRIALS` on these data sets."""
    return collect(
        name, numbers, lambda n: TRIALS[name](np.random.default_rng([*name.encode(), n]))
    )
