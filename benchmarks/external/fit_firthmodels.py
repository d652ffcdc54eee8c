"""Firth's binary logit by firthmodels, whose fit includes standard errors."""

import numpy as np
from firthmodels import FirthLogisticRegression
from serving import Fit, serve


def prepare(arrays: dict[str, np.ndarray]) -> Fit:
    def fit(backend: str, tolerance: float, threads: int) -> np.ndarray:
        # It stops when both tests pass, so the one on the step is left to decide.
        model = FirthLogisticRegression(backend, gtol=np.finfo(float).max, xtol=tolerance)
        model.fit(arrays["x"], arrays["chosen"])
        return np.append(model.intercept_, model.coef_)

    return fit


serve(prepare)
