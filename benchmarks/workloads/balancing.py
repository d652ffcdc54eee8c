"""Entropy balancing, against empirical_calibration."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
lazy import empirical_calibration as ec

import jaxinfo as ji
from benchmarks.choice_data import correlated, terms
from benchmarks.harness import Contender, Workload, ours
from benchmarks.workloads.bootstraps import SAMPLED, first_weights

type Call = Callable[[], Any]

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


_CALIBRATION = Contender("empirical_calibration", _calibrate, "empirical_calibration")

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
]
