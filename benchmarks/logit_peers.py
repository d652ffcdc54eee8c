"""An adapter for each package that fits a logit.

Each takes the data, a setting, case weights and a start, either of which may be None. It
returns the coefficients in jaxinfo's order, and computes no standard errors.
"""

import warnings
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
lazy from glum import GeneralizedLinearRegressor
lazy from sklearn.linear_model import LogisticRegression
lazy from statsmodels.discrete.discrete_model import Logit, MNLogit
lazy from xlogit import MultinomialLogit

from benchmarks.choice_data import Choices

type Start = np.ndarray | None
_TOLERANCES = [1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8]


class Peer(NamedTuple):
    """A package, its adapter, the module that it needs and the settings to try."""

    name: str
    fit: Any
    needs: str
    settings: list[list[Any]]


def drawn(data: Choices, weights: np.ndarray) -> tuple[Choices, np.ndarray]:
    """Without the cases that a resample missed, which saves a peer a third of its work."""
    kept = np.flatnonzero(weights)
    available = None if data.available is None else data.available[kept]
    return replace(data, x=data.x[kept], chosen=data.chosen[kept], available=available), weights[
        kept
    ]


def xlogit(data: Choices, tolerance: float, weights: Start, start: Start) -> np.ndarray:
    """xlogit's MultinomialLogit."""
    cases, width, size = data.x.shape
    model, alternatives = MultinomialLogit(), np.tile(np.arange(width), cases)
    with np.errstate(all="ignore"):
        model.fit(
            data.x.reshape(-1, size),
            alternatives == np.repeat(data.chosen, width),
            [f"x{k}" for k in range(size)],
            alternatives,
            np.repeat(np.arange(cases), width),
            weights=None if weights is None else np.repeat(weights, width),
            avail=None if data.available is None else data.available.ravel(),
            init_coeff=None if start is None else start.copy(),
            tol_opts={"ftol": tolerance},
            verbose=0,
            skip_std_errs=True,
        )
    return model.coeff_


def scikit_learn(data: Choices, setting: tuple, weights: Start, start: Start) -> np.ndarray:
    """LogisticRegression with no penalty."""
    model = LogisticRegression(C=np.inf, solver=setting[0], tol=setting[1], max_iter=2000)
    if start is not None:
        table = start.reshape(data.x.shape[1] + 1, -1)
        if table.shape[1] > 1:
            table = np.pad(table, ((0, 0), (1, 0)))
        model.warm_start, model.intercept_, model.coef_ = True, table[0].copy(), table[1:].T.copy()
    with warnings.catch_warnings(action="ignore"):
        model.fit(data.x, data.chosen, weights)
    table = np.vstack([model.intercept_, model.coef_.T])
    return (table if table.shape[1] == 1 else table[:, 1:] - table[:, :1]).ravel()


def glum(data: Choices, setting: tuple, weights: Start, start: Start) -> np.ndarray:
    """glum's binomial GLM with no penalty."""
    start = None if start is None else start.copy()
    options = {"solver": setting[0], "gradient_tol": setting[1], "start_params": start}
    model = GeneralizedLinearRegressor(family="binomial", alpha=0, **options)
    model.fit(data.x, data.chosen, sample_weight=weights)
    return np.append(model.intercept_, model.coef_)


def statsmodels(data: Choices, tolerance: float, weights: Start, start: Start) -> np.ndarray:
    """Logit or MNLogit by Newton's method. They take no weights, so rows are repeated."""
    rows = (
        slice(None) if weights is None else np.repeat(np.arange(len(weights)), weights.astype(int))
    )
    x = np.insert(data.x[rows], 0, 1, axis=1)
    model = (Logit if data.chosen.max() == 1 else MNLogit)(data.chosen[rows], x, check_rank=False)
    start = None if start is None else start.reshape(x.shape[1], -1).ravel("F")
    return np.ravel(model.fit(start, disp=0, tol=tolerance, skip_hessian=True).params)


def numpy_newton(data: Choices, tolerance: float, weights: Start, start: Start) -> np.ndarray:
    """Newton's method as one would write it by hand."""
    return newton(data, tolerance, weights, start)[0]


def newton(
    data: Choices, tolerance: float, weights: Start, start: Start
) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients and the Hessian. Stops once a step is under `tolerance` standard errors."""
    weights = np.ones(len(data.x)) if weights is None else weights
    if data.x.ndim == 3:
        derivatives, size = _conditional_derivatives, data.x.shape[2]
    else:
        data = replace(data, x=np.insert(data.x, 0, 1, axis=1))
        derivatives, size = _multinomial_derivatives, data.x.shape[1] * data.chosen.max()
    coefficients = np.zeros(size) if start is None else start
    for _ in range(50):
        score, hessian = derivatives(data, weights, coefficients)
        step = np.linalg.solve(hessian, score)
        coefficients = coefficients + step
        if step @ score < tolerance**2:
            break
    return coefficients, hessian


def _conditional_derivatives(data: Choices, weights: np.ndarray, coefficients: np.ndarray) -> tuple:
    rows = data.x.reshape(-1, len(coefficients))
    odds = np.exp(rows @ coefficients).reshape(data.x.shape[:2])
    odds = odds if data.available is None else odds * data.available
    p = odds / (odds @ np.ones(odds.shape[1]))[:, None]
    means = (p[:, None] @ data.x)[:, 0]
    score = weights @ (data.x[np.arange(len(p)), data.chosen] - means)
    return score, (rows.T * (p * weights[:, None]).ravel()) @ rows - (means.T * weights) @ means


def _multinomial_derivatives(data: Choices, weights: np.ndarray, coefficients: np.ndarray) -> tuple:
    x, size = data.x, data.x.shape[1]
    odds = np.exp(x @ coefficients.reshape(size, -1))
    others = odds.shape[1]
    p = odds / (1 + odds @ np.ones(others))[:, None]
    score = x.T @ (((data.chosen[:, None] == np.arange(1, others + 1)) - p) * weights[:, None])
    hessian = np.empty((size, others, size, others))
    for j, k in zip(*np.triu_indices(others), strict=True):
        variance = weights * p[:, j] * ((j == k) - p[:, k])
        hessian[:, j, :, k] = hessian[:, k, :, j] = (x.T * variance) @ x
    return score.ravel(), hessian.reshape(score.size, -1)


def _by_solver(*solvers: str) -> list[list[Any]]:
    return [[(solver, tolerance) for tolerance in _TOLERANCES] for solver in solvers]


XLOGIT = Peer("xlogit", xlogit, "xlogit", [[*_TOLERANCES, 1e-10, 1e-12]])
SCIKIT_LEARN = Peer(
    "scikit-learn", scikit_learn, "sklearn.linear_model", _by_solver("lbfgs", "newton-cholesky")
)
GLUM = Peer("glum", glum, "glum", _by_solver("irls-ls"))
STATSMODELS = Peer(
    "statsmodels", statsmodels, "statsmodels.discrete.discrete_model", [[1e-2, *_TOLERANCES]]
)
NEWTON = Peer("NumPy Newton", numpy_newton, "numpy", [[0.3, 0.1, 0.03, 1e-3]])
