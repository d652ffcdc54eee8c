"""Shapley values, Hauser's test, and the bootstrap of a user's statistic."""

import itertools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd
from scipy import special, stats
lazy from sklearn.metrics import log_loss

import jaxinfo as ji
from benchmarks import choice_data, logit_peers
from benchmarks.choice_data import Choices, correlated
from benchmarks.harness import Contender, Workload, ours

type Call = Callable[[], Any]


def _subset_values(fit: Any, data: Choices, setting: Any, subsets: list[tuple[int, ...]]) -> Any:
    whole, values = logit_peers.numpy_newton(data, 1e-3, None, None), []

    def call() -> np.ndarray:
        values.clear()
        for subset in map(list, subsets):
            x = data.x[..., subset]
            utility = x @ fit(replace(data, x=x), setting, None, whole[subset])
            chosen = special.log_softmax(utility, axis=1)[np.arange(len(x)), data.chosen]
            values.append(1 + chosen.mean() / np.log(x.shape[1]))
        return np.array(values)

    return call


_SUBSETS = [s for size in range(1, 11) for s in itertools.combinations(range(10), size)][::43]


def _shapley(data: Choices, _: None) -> Call:
    fit = data.fit()
    return lambda: fit.importance()


def _shapley_error(answer: Any, data: Choices) -> float:
    ours = isinstance(answer, pd.DataFrame)
    subsets = [tuple(range(k + 1)) for k in range(10)] if ours else _SUBSETS
    exact = _subset_values(logit_peers.numpy_newton, data, 1e-6, subsets)()
    return np.abs((answer["partial"].cumsum() if ours else answer) - exact).max()


def _predictions(size: float) -> tuple[np.ndarray, np.ndarray]:
    generator = np.random.default_rng(0)
    utility = generator.normal(size=(int(1e6 * size), 10))
    return special.softmax(utility, axis=1), np.argmax(
        utility + generator.gumbel(size=utility.shape), 1
    )


def _log_loss(data: tuple, _: None) -> Call:
    return lambda: 1 - log_loss(data[1], data[0]) / np.log(10)


def _usefulness_error(answer: float, data: tuple) -> float:
    return abs(answer - 1 - np.log(data[0][np.arange(len(data[1])), data[1]]).mean() / np.log(10))


def _correlation(data: tuple, weights: Any) -> Any:
    x, y = data
    total, mx, my, xx, yy, xy = jnp.stack([jnp.ones_like(x), x, y, x * x, y * y, x * y]) @ weights
    return (total * xy - mx * my) / jnp.sqrt((total * xx - mx**2) * (total * yy - my**2))


def _our_interval(data: tuple, _: None) -> Call:
    return lambda: (
        ji.bootstrap(_correlation, data, 10_000).intervals(method="percentile").iloc[0, -2:]
    )


def _scipy_interval(data: tuple, batch: int) -> Call:
    def correlation(x: np.ndarray, y: np.ndarray, axis: int) -> np.ndarray:
        count, mx, my = x.shape[axis], x.sum(axis), y.sum(axis)
        xx, yy, xy = np.vecdot(x, x), np.vecdot(y, y), np.vecdot(x, y)
        return (count * xy - mx * my) / np.sqrt((count * xx - mx**2) * (count * yy - my**2))

    options = {"n_resamples": 10_000, "paired": True, "method": "percentile", "batch": batch}
    return lambda: (
        stats.bootstrap(data, correlation, vectorized=True, **options).confidence_interval
    )


def _interval_error(answer: Any, data: tuple) -> float:
    """In standard errors, from Fisher's interval."""
    limits = stats.pearsonr(*data).confidence_interval()
    return np.abs(np.subtract(list(answer), limits)).max() * math.sqrt(len(data[0]))


def _correlated_pair(size: float) -> tuple[np.ndarray, ...]:
    return tuple(correlated(np.random.default_rng(0), (max(500, int(1e4 * size)), 2)).T.copy())


WORKLOADS = [
    Workload(
        "shapley",
        "Shapley values of 10 terms, 10,000 × 4",
        lambda size: choice_data.conditional(10_000 * size, 4, 10),
        [
            ours(_shapley),
            Contender(
                "xlogit",
                lambda data, setting: _subset_values(logit_peers.xlogit, data, setting, _SUBSETS),
                "xlogit",
                logit_peers.XLOGIT.settings,
                len(_SUBSETS) / 1024,
            ),
        ],
        _shapley_error,
        1e-8,
    ),
    Workload(
        "information-test",
        "Hauser's test, 1,000,000 × 10",
        _predictions,
        [
            ours(lambda data, _: lambda: ji.information_test(*data).usefulness),
            Contender("scikit-learn log_loss", _log_loss, "sklearn.metrics"),
        ],
        _usefulness_error,
        1e-10,
    ),
    Workload(
        "statistic",
        "10,000 replicates: a correlation of 10,000 rows",
        _correlated_pair,
        [ours(_our_interval), Contender("SciPy", _scipy_interval, "scipy", [[8], [100]])],
        _interval_error,
        0.3,
    ),
]
