"""Information measures and Lyapunov exponents."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special, stats
lazy from dit.algorithms.channelcapacity import channel_capacity
lazy from sklearn.metrics import mutual_info_score

import jaxinfo as ji
from benchmarks.harness import Contender, Workload, ours

type Call = Callable[[], Any]
_CHANNELS_TIMED = 4
_STEPS = 10_000


def _distributions(*shape: float) -> np.ndarray:
    return np.random.default_rng(0).dirichlet(
        np.ones(int(shape[-1])), [max(10, int(n)) for n in shape[:-1]]
    )


def _pairs(size: float) -> tuple[np.ndarray, np.ndarray]:
    p = _distributions(1e5 * size, 100)
    return p, p[::-1].copy()


def _entropy_error(answer: tuple, data: tuple) -> float:
    exact = special.entr(data[0]).sum(axis=1), special.rel_entr(*data).sum(axis=1)
    return np.abs(np.subtract(answer, exact)).max()


def _labels(size: float) -> tuple[np.ndarray, np.ndarray]:
    first, noise = np.random.default_rng(0).integers(20, size=(2, int(1e6 * size)))
    return first, (first + noise // 2) % 20


def _scikit_learn(data: tuple, _: None) -> Call:
    return lambda: mutual_info_score(*data)


def _label_error(answer: float, data: tuple) -> float:
    table = stats.contingency.crosstab(*data).count
    return abs(
        answer - stats.entropy(table.ravel(), stats.contingency.expected_freq(table).ravel())
    )


def _dit(channels: np.ndarray, tolerance: float) -> Call:
    some = channels[:_CHANNELS_TIMED]
    return lambda: (
        np.log(2) * np.array([channel_capacity(c, rtol=tolerance, atol=tolerance)[0] for c in some])
    )


def _capacity_error(answer: np.ndarray, channels: np.ndarray) -> float:
    """From the upper bound that any input gives, with a near-optimal one."""
    some = channels[: len(answer)]
    output = np.einsum("bx,bxy->by", ji.measures.channel_capacity(some).input, some)
    return np.abs(stats.entropy(some, output[:, None], axis=2).max(axis=1) - answer).max()


def _numpy_exponents(rates: np.ndarray, _: None = None) -> Call:
    def call() -> np.ndarray:
        x, total = np.full_like(rates, 0.1), np.zeros_like(rates)
        for _ in range(_STEPS):
            total += np.log(np.abs(rates * (1 - 2 * x)))
            x = rates * x * (1 - x)
        return total / _STEPS

    return call


def _exponent_error(answer: np.ndarray, rates: np.ndarray) -> float:
    """Before chaos sets in, where rounding does not part two computations of one orbit."""
    calm = np.flatnonzero(rates < 3.5)[::50]
    return np.abs(answer[calm] - _numpy_exponents(rates[calm])()).max()


WORKLOADS = [
    Workload(
        "measures-entropy",
        "Entropy and divergence of 100,000 × 100",
        _pairs,
        [
            ours(lambda d, _: lambda: (ji.measures.entropy(d[0]), ji.measures.kl_divergence(*d))),
            Contender(
                "SciPy",
                lambda d, _: lambda: (stats.entropy(d[0], axis=1), stats.entropy(*d, axis=1)),
            ),
        ],
        _entropy_error,
        1e-12,
    ),
    Workload(
        "measures-labels",
        "Mutual information of 1,000,000 label pairs",
        _labels,
        [
            ours(lambda d, _: lambda: ji.measures.label_mutual_information(*d, corrected=False)),
            Contender("scikit-learn", _scikit_learn, "sklearn.metrics"),
        ],
        _label_error,
        1e-12,
    ),
    Workload(
        "measures-capacity",
        "Capacity of 1,000 channels, 16 × 16",
        lambda size: _distributions(1000 * size, 16, 16),
        [
            ours(lambda d, _: lambda: ji.measures.channel_capacity(d, tolerance=1e-6).capacity),
            Contender("dit", _dit, "dit.algorithms", [[1e-8, 1e-9]], _CHANNELS_TIMED / 1000),
        ],
        _capacity_error,
        1e-6,
    ),
    Workload(
        "measures-lyapunov",
        "Lyapunov exponents, 10,000 parameters × 10,000 steps",
        lambda size: np.linspace(2.8, 3.999, max(100, int(1e4 * size))),
        [
            ours(
                lambda r, _: (
                    lambda: ji.chaos.lyapunov_exponent(ji.chaos.logistic, 0.1, _STEPS, parameters=r)
                )
            ),
            Contender("NumPy", _numpy_exponents),
        ],
        _exponent_error,
        1e-9,
    ),
]
