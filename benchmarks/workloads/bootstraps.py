"""The bootstrap of a fitted logit, against loops over other packages.

A peer gets prepared arrays, the full-sample solution as its start and ready-drawn weights, and
computes no indices. Errors are in standard errors, against an exact refit.
"""

import functools
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks import choice_data, logit_peers
from benchmarks.choice_data import Choices
from benchmarks.harness import Contender, Workload, ours
from benchmarks.logit_peers import GLUM, NEWTON, SCIKIT_LEARN, STATSMODELS, XLOGIT, Peer
from benchmarks.publishing import RESULTS
from jaxinfo.backend.threads import one_blas_thread

SAMPLED = 12
_DRAW = """
import sys, numpy, jaxinfo
found = jaxinfo.bootstrap(lambda _, w: numpy.asarray(w), numpy.zeros({units}), {replicates})
numpy.save(sys.argv[1], found.replicates.to_numpy())
"""


@dataclass
class Study:
    """A logit with its solution, and the case weights of its first replicates."""

    choices: Choices
    start: np.ndarray
    errors: np.ndarray
    weights: np.ndarray

    @functools.cached_property
    def exact(self) -> np.ndarray:
        """The coefficients of those replicates."""
        with one_blas_thread():
            return _looped(logit_peers.numpy_newton, self, 1e-4)()


def first_weights(units: int, replicates: int = SAMPLED) -> np.ndarray:
    """jaxinfo's draws, made in another process so that this one has compiled nothing."""
    path = RESULTS / f"weights-{units}-{replicates}.npy"
    if not path.exists():
        script = _DRAW.format(units=units, replicates=replicates)
        subprocess.run([sys.executable, "-c", script, path], check=True)
    return np.load(path)


def _study(choices: Choices) -> Study:
    start, hessian = logit_peers.newton(choices, 1e-6, None, None)
    people = np.arange(len(choices.x)) if choices.people is None else choices.people
    weights = first_weights(people.max() + 1)[:, people]
    return Study(choices, start, np.sqrt(np.diag(np.linalg.inv(hessian))), weights)


def _ours(replicates: int, study: Study, _: None) -> Callable[[], np.ndarray]:
    fit = study.choices.fit()

    def call() -> np.ndarray:
        result = fit.bootstrap(replicates)
        result.intervals()
        return result.replicates.to_numpy()[:SAMPLED, : len(study.start)]

    return call


def _looped(fit: Any, study: Study, setting: Any) -> Callable[[], np.ndarray]:
    def one(weights: np.ndarray) -> np.ndarray:
        choices, weights = logit_peers.drawn(study.choices, weights)
        return fit(choices, setting, weights, study.start)

    return lambda: np.array([one(weights) for weights in study.weights])


def _error(answer: np.ndarray, study: Study) -> float:
    return np.max(np.abs(answer - study.exact) / study.errors)


def workload(
    name: str, title: str, make: Callable[[float], Choices], *peers: Peer, replicates: int = 2000
) -> Workload:
    contenders = [ours(functools.partial(_ours, replicates))]
    for peer in (*peers, NEWTON):
        loop, share = functools.partial(_looped, peer.fit), SAMPLED / replicates
        contenders.append(
            Contender(peer.name, loop, peer.needs, peer.settings, share, peer != NEWTON)
        )
    title = f"{replicates:,} replicates: {title}"
    return Workload(f"bootstrap-{name}", title, lambda s: _study(make(s)), contenders, _error, 1e-3)


def _conditional(
    name: str, cases: int, alternatives: int, size: int, offered: float = 1
) -> Workload:
    title = f"conditional {cases:,} × {alternatives} × {size}"
    title += f", {offered:.0%} available" * (offered < 1)
    return workload(
        name,
        title,
        lambda s: choice_data.conditional(cases * s, alternatives, size, offered),
        XLOGIT,
    )


WORKLOADS = [
    _conditional("conditional", 10_000, 4, 10),
    workload("travelmode", "TravelMode", lambda _: choice_data.travel_mode(), XLOGIT),
    workload("swissmetro", "Swissmetro by person", lambda _: choice_data.swissmetro(), XLOGIT),
    workload(
        "binary",
        "binary 50,000 × 30",
        lambda size: choice_data.classes(50_000 * size, 30, 2),
        *(SCIKIT_LEARN, GLUM, STATSMODELS),
    ),
    workload(
        "multinomial",
        "multinomial 20,000 × 20 × 5 classes",
        lambda size: choice_data.classes(20_000 * size, 20, 5),
        *(SCIKIT_LEARN, STATSMODELS),
    ),
    _conditional("pairs", 20_000, 2, 2),
    _conditional("many-alternatives", 2_000, 200, 5),
    _conditional("many-coefficients", 10_000, 3, 300),
    _conditional("few-cases", 100, 3, 3),
    _conditional("sparse", 5_000, 60, 6, offered=0.1),
]
