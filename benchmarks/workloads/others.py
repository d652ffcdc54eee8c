"""Balancing, Shapley values, Hauser's test, the general bootstrap and RELR."""

import itertools
import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd
from scipy import special, stats

import jaxinfo as ji
from benchmarks import choice_data, logit_peers
from benchmarks.choice_data import Choices, correlated, terms
from benchmarks.harness import Contender, Workload, ours
from benchmarks.workloads.bootstraps import SAMPLED, first_weights

Call = Callable[[], Any]
TARGET = 0.1


def _rows(count: float, columns: int, resampled: bool) -> tuple[np.ndarray, np.ndarray | None]:
    x = correlated(np.random.default_rng(0), (max(int(count), 500), columns))
    return x, first_weights(len(x)) if resampled else None


def _balance(data: tuple, _: None) -> Call:
    x, draws = data
    frame, formula = pd.DataFrame(x).add_prefix("x"), f"~ {terms(x.shape[1])}"
    moments = dict.fromkeys(frame, TARGET)
    if draws is None:
        return lambda: ji.fit_maxent(formula, frame, moments=moments).probabilities.to_numpy()[None]
    fit = ji.fit_maxent(formula, frame, moments=moments)

    def call() -> np.ndarray:
        result = fit.bootstrap(1000, outcome="x0")
        result.intervals()
        multipliers = result.replicates.to_numpy()[:SAMPLED, : x.shape[1]]
        return draws * np.exp(multipliers @ x.T)

    return call


def _calibrate(data: tuple, _: None) -> Call:
    import empirical_calibration as ec

    x, draws = data
    target = np.full((1, x.shape[1]), TARGET)

    def one(counts: np.ndarray | None) -> np.ndarray:
        rows, weights = slice(None) if counts is None else counts > 0, np.zeros(len(x))
        base = None if counts is None else counts[rows] / counts.sum()
        weights[rows] = ec.calibrate(x[rows], target, base, objective=ec.Objective.ENTROPY)[0]
        return weights

    return lambda: np.array([one(counts) for counts in ([None] if draws is None else draws)])


def _imbalance(weights: np.ndarray, data: tuple) -> float:
    """In standard errors of a mean."""
    means = weights @ data[0] / weights.sum(axis=1, keepdims=True)
    return np.abs(means - TARGET).max() * math.sqrt(len(data[0]))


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
    from sklearn.metrics import log_loss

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


PLAIN = {"outcome": "choice", "degree": 1, "interactions": False, "selection": None}


def _relr_fit(options: dict, data: Choices, _: None) -> Call:
    frame = data.frame
    return lambda: ji.fit_relr(frame, **options).coefficients


def _cross_validated(data: Choices, _: None) -> Call:
    from sklearn.linear_model import LogisticRegressionCV

    def call() -> np.ndarray:
        with warnings.catch_warnings(action="ignore"):
            return LogisticRegressionCV().fit(data.x, data.chosen).coef_

    return call


def _relr_replicates(data: tuple, _: None) -> Call:
    fit = ji.fit_relr(data[0].frame, **PLAIN)

    def call() -> np.ndarray:
        result = fit.bootstrap(1000)
        result.intervals()
        return result.replicates.to_numpy()[:SAMPLED, :-2]

    return call


def _augmented(data: Choices, counts: np.ndarray) -> tuple[np.ndarray, ...]:
    """Rows, labels and weights on which a logit with no intercept maximises the RLL."""
    drawn, weights = logit_peers.drawn(data, counts)
    x, y = (a - np.average(a, axis=0, weights=weights) for a in (drawn.x, drawn.chosen))
    x, y = (a / np.sqrt(weights @ a**2 / weights.sum()) for a in (x, y))
    rho = (weights * y) @ x / weights.sum()
    t = rho * np.sqrt((weights.sum() - 2) / (1 - rho**2))
    extra = np.column_stack([0 * t, np.diag(2 * np.abs(t).sum() / t), 0 * t + 1])
    rows = np.vstack([np.column_stack([np.ones(len(x)), x, np.zeros(len(x))]), extra, -extra])
    return rows, *(np.append(a, np.ones(2 * len(t))) for a in (drawn.chosen, weights))


def _augmented_loop(data: tuple, setting: tuple) -> Call:
    from sklearn.linear_model import LogisticRegression

    def one(counts: np.ndarray, start: np.ndarray | None) -> np.ndarray:
        model = LogisticRegression(
            C=np.inf, fit_intercept=False, solver=setting[0], tol=setting[1], warm_start=True
        )
        if start is not None:
            model.coef_ = start[None].copy()
        with warnings.catch_warnings(action="ignore"):
            return model.fit(*_augmented(data[0], counts)).coef_[0]

    whole = one(np.ones(len(data[0].x)), None)
    start = whole if setting[2] == "warm" else None
    return lambda: np.array([one(counts, start)[:-1] for counts in data[1]])


def _relr_error(answer: np.ndarray, data: tuple) -> float:
    exact = _augmented_loop(data, ("newton-cholesky", 1e-12, "cold"))()
    return np.abs((answer - exact) / exact.std(axis=0)).max()


def _wide_inputs(size: float) -> Choices:
    return choice_data.classes(5000 * size, max(10, int(1000 * size)), 2)


def _with_draws(data: Choices) -> tuple[Choices, np.ndarray]:
    return data, first_weights(len(data.x))


def _no_reference(*_: Any) -> float:
    return 0.0


_CALIBRATION = Contender("empirical_calibration", _calibrate, "empirical_calibration")
_SOLVERS = [
    [(solver, tolerance, start) for tolerance in (1e-4, 1e-6, 1e-8)]
    for solver, start in [
        ("newton-cholesky", "warm"),
        ("newton-cholesky", "cold"),
        ("lbfgs", "warm"),
    ]
]

WORKLOADS = [
    Workload(
        "balance-fit",
        "Balancing 1,000,000 rows to 20 moments",
        lambda size: _rows(1e6 * size, 20, False),
        [ours(_balance), _CALIBRATION],
        _imbalance,
        1e-3,
    ),
    Workload(
        "balance-bootstrap",
        "1,000 replicates: balancing 5,000 rows to 20 moments",
        lambda size: _rows(5000 * size, 20, True),
        [ours(_balance), replace(_CALIBRATION, share=SAMPLED / 1000)],
        _imbalance,
        1e-3,
    ),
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
            Contender("scikit-learn log_loss", _log_loss, "sklearn"),
        ],
        _usefulness_error,
        1e-10,
    ),
    Workload(
        "statistic",
        "10,000 replicates: a correlation of 10,000 rows",
        lambda size: tuple(_rows(10_000 * size, 2, False)[0].T.copy()),
        [ours(_our_interval), Contender("SciPy", _scipy_interval, "scipy", [[8], [100]])],
        _interval_error,
        0.3,
    ),
    Workload(
        "relr-fit",
        "RELR, 2,000 rows × 500 features",
        lambda size: choice_data.classes(2000 * size, max(10, int(500 * size)), 2),
        [
            ours(lambda *arguments: _relr_fit(PLAIN, *arguments)),
            ours(
                lambda *arguments: _relr_fit({"outcome": "choice"}, *arguments),
                "500 inputs, default selection",
            ),
            Contender("LogisticRegressionCV", _cross_validated, "sklearn"),
        ],
        _no_reference,
        0,
    ),
    Workload(
        "relr-bootstrap",
        "1,000 replicates: RELR, 1,000 × 50",
        lambda size: _with_draws(choice_data.classes(max(300, 1000 * size), 50, 2)),
        [
            ours(_relr_replicates),
            Contender("scikit-learn", _augmented_loop, "sklearn", _SOLVERS, SAMPLED / 1000),
        ],
        _relr_error,
        1e-3,
    ),
    Workload(
        "relr-screening",
        "RELR, 5,000 rows × 1,000 inputs and all their pairs",
        _wide_inputs,
        [ours(lambda *arguments: _relr_fit({"outcome": "choice"}, *arguments))],
        _no_reference,
        0,
    ),
]
