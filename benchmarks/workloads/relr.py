"""RELR, against scikit-learn."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
lazy from sklearn.linear_model import LogisticRegression, LogisticRegressionCV

import jaxinfo as ji
from benchmarks import choice_data, logit_peers
from benchmarks.choice_data import Choices
from benchmarks.harness import Contender, Workload, ours
from benchmarks.workloads.bootstraps import SAMPLED, first_weights

type Call = Callable[[], Any]

PLAIN = {"outcome": "choice", "degree": 1, "interactions": False, "selection": None}


def _relr_fit(options: dict, data: Choices, _: None) -> Call:
    frame = data.frame
    return lambda: ji.fit_relr(frame, **options).coefficients


def _cross_validated(data: Choices, _: None) -> Call:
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
        "relr-fit",
        "RELR, 2,000 rows × 500 features",
        lambda size: choice_data.classes(2000 * size, max(10, int(500 * size)), 2),
        [
            ours(lambda *arguments: _relr_fit(PLAIN, *arguments)),
            ours(
                lambda *arguments: _relr_fit({"outcome": "choice"}, *arguments),
                "500 inputs, default selection",
            ),
            Contender("LogisticRegressionCV", _cross_validated, "sklearn.linear_model"),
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
            Contender(
                "scikit-learn", _augmented_loop, "sklearn.linear_model", _SOLVERS, SAMPLED / 1000
            ),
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
