"""Trials of the default intervals for balancing weights and for entropies from spacings."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

import jaxinfo as ji

REPLICATES = 320
type Intervals = dict[str, tuple[float, float, float]]
"""By statistic: the lower limit, the upper limit and the truth."""


def _against(table: pd.DataFrame, truths: dict[str, float]) -> Intervals:
    return {name: (*table.loc[name, ["lower", "upper"]], truth) for name, truth in truths.items()}


def balancing(
    generator: np.random.Generator, treated: int = 100, skewed: bool = False, weighted: bool = False
) -> Intervals:
    """1,000 controls, balanced to a treated sample whose outcome is higher by 1."""

    def people(size: int, shift: float, effect: float) -> pd.DataFrame:
        a, b, noise = generator.normal(size=(3, size))
        # Sampling that favours high b, which these weights undo.
        b += 0.5 * weighted
        weights = np.exp(-0.5 * weighted * b)
        a, b = np.exp(0.75 * (a + shift)) if skewed else a + shift, b + shift
        return pd.DataFrame({"a": a, "b": b, "w": weights, "y": a + b + effect + noise})

    fit = ji.fit_maxent("~ a + b", people(1000, 0, 0), moments=people(treated, 0.3, 1), prior="w")
    result = fit.bootstrap(REPLICATES, outcome="y", seed=int(generator.integers(2**31)))
    mean = 0.3 + (math.exp(0.75 * 0.3 + 0.75**2 / 2) if skewed else 0.3)
    return _against(result.intervals(), {"mean(y)": mean, "effect(y)": 1, "b": 0.3})


def spacings(generator: np.random.Generator, family: Any, size: int) -> Intervals:
    """The entropy of a sample from one of SciPy's distributions."""
    sample, seed = family.rvs(size, random_state=generator), int(generator.integers(2**31))
    result = ji.bootstrap(ji.measures.vasicek_entropy, sample, REPLICATES, seed=seed)
    return _against(result.intervals(), {"statistic": float(family.entropy())})


_FAMILIES = {
    "normal": stats.norm(),
    "exponential": stats.expon(),
    "uniform": stats.uniform(),
    "t(3)": stats.t(3),
}
TRIALS: dict[str, Callable[[np.random.Generator], Intervals]] = {
    "Balancing to 100": balancing,
    "Balancing to 25": partial(balancing, treated=25),
    "Balancing, skewed": partial(balancing, skewed=True),
    "Balancing, skewed, to 25": partial(balancing, treated=25, skewed=True),
    "Balancing, base weights": partial(balancing, weighted=True),
    **{
        f"Spacings, {name}, {size:,}": partial(spacings, family=family, size=size)
        for name, family in _FAMILIES.items()
        for size in (50, 200, 1000)
    },
}
