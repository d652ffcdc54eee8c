"""Single large fits. Ours include standard errors; the peers' do not, and get prepared arrays.

The error is the shortfall of the log-likelihood from its maximum.
"""

import functools
import tempfile
from collections.abc import Callable
from typing import Any

import numpy as np

import jaxinfo as ji
from benchmarks import choice_data, logit_peers
from benchmarks.choice_data import Choices
from benchmarks.harness import Contender, Workload, ours
from benchmarks.logit_peers import GLUM, SCIKIT_LEARN, STATSMODELS, XLOGIT, Peer

# The shortfall of coefficients that are 0.001 standard errors off, as a replicate's may be.
TOLERANCE = 5e-7


# Looser settings never reach it on data this large, and each trial takes seconds.
_SETTINGS = {
    SCIKIT_LEARN.name: [
        [("lbfgs", 3e-7), ("lbfgs", 1e-7), ("lbfgs", 1e-8)],
        [("newton-cholesky", 1e-5), ("newton-cholesky", 1e-8)],
    ],
    GLUM.name: [[("irls-ls", 1e-5), ("irls-ls", 1e-8)]],
    XLOGIT.name: [[1e-6, 1e-8, 1e-10, 1e-12]],
}


def finished(fit: Any) -> np.ndarray:
    fit.standard_errors()
    return fit.coefficients.to_numpy()


def _from_frame(data: Choices, _: None) -> Callable[[], np.ndarray]:
    frame, x = data.frame, data.x
    if x.nbytes > 2**27:
        # The harness's own second copy is not jaxinfo's memory, so it waits on disk.
        with tempfile.TemporaryFile() as file:
            x.tofile(file)
            data.x = np.memmap(file, x.dtype, "r", shape=x.shape)
    return lambda: finished(ji.fit_logit(data.formula, frame, **data.roles))


def as_arrays(data: Choices, x: Any) -> Callable[..., Any]:
    """`fit_arrays` for these choices, with `x` as the attributes."""
    part = "generic" if data.x.ndim == 3 else "individual"
    arrays = ji.Arrays(data.chosen, available=data.available, **{part: x})
    return functools.partial(ji.fit_arrays, arrays, constants=part == "individual")


def _from_arrays(precision: str, data: Choices, _: None) -> Callable[[], np.ndarray]:
    fit = as_arrays(data, data.x)
    return lambda: finished(fit(precision=precision))


def shortfall(answer: np.ndarray, data: Choices) -> float:
    """Half the squared Newton decrement at an answer."""
    better, hessian = logit_peers.newton(data, np.inf, None, answer)
    return (better - answer) @ hessian @ (better - answer) / 2


def _workload(
    name: str, title: str, make: Callable, *peers: Peer, precisions: tuple = ()
) -> Workload:
    contenders = [ours(_from_frame), ours(functools.partial(_from_arrays, "float64"), "arrays")]
    contenders += [ours(functools.partial(_from_arrays, p), f"arrays, {p}") for p in precisions]
    for peer in peers:
        call = lambda data, setting, fit=peer.fit: lambda: fit(data, setting, None, None)  # noqa: E731
        contenders.append(
            Contender(peer.name, call, peer.needs, _SETTINGS.get(peer.name, peer.settings))
        )
    return Workload(f"fit-{name}", f"One fit: {title}", make, contenders, shortfall, TOLERANCE)


def _conditional(name: str, cases: int, width: int, size: int, offered: float = 1) -> Workload:
    title = f"conditional {cases:,} × {width} × {size}" + f", {offered:.0%} available" * (
        offered < 1
    )
    return _workload(
        name, title, lambda s: choice_data.conditional(cases * s, width, size, offered), XLOGIT
    )


WORKLOADS = [
    _workload(
        "binary",
        "binary 1,000,000 × 100",
        lambda size: choice_data.classes(1e6 * size, 100, 2),
        *(SCIKIT_LEARN, GLUM, STATSMODELS),
        precisions=("mixed", "float32"),
    ),
    _workload(
        "multinomial",
        "multinomial 200,000 × 50 × 10 classes",
        lambda size: choice_data.classes(2e5 * size, 50, 10),
        SCIKIT_LEARN,
    ),
    _conditional("conditional", 1_000_000, 5, 20),
    _workload("swissmetro", "Swissmetro", lambda _: choice_data.swissmetro(), XLOGIT),
    _conditional("pairs", 200_000, 2, 2),
    _conditional("many-alternatives", 10_000, 200, 5),
    _conditional("many-coefficients", 20_000, 3, 300),
    _conditional("few-cases", 100, 3, 3),
    _conditional("sparse", 20_000, 60, 6, offered=0.1),
]
