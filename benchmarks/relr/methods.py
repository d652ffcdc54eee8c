"""Each method takes training inputs, their outcomes and test inputs.

It returns the test probabilities, and its coefficients of standardised features by name.
"""

import functools
import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV

import jaxinfo as ji

type Found = tuple[np.ndarray, pd.Series]
_TUNED = {"Cs": np.logspace(-3, 2, 11), "scoring": "neg_log_loss", "use_legacy_attributes": False}
_MODELS = {
    "Logit": lambda: LogisticRegression(C=np.inf),
    "Ridge": lambda: LogisticRegressionCV(l1_ratios=(0,), **_TUNED),
    "Lasso": lambda: LogisticRegressionCV(l1_ratios=(1,), solver="liblinear", tol=1e-2, **_TUNED),
}


def _relr(options: dict, train: pd.DataFrame, y: pd.Series, test: pd.DataFrame) -> Found:
    fit = ji.fit_relr(train.assign(outcome=y), outcome="outcome", **options)
    return fit.predict(test)[1].to_numpy(), fit.coefficients[1:]


def _standardised(table: pd.DataFrame, training: int) -> pd.DataFrame:
    table = table.loc[:, table[:training].std() > 1e-9]
    return ((table - table[:training].mean()) / table[:training].std(ddof=0)).fillna(0)


def _expanded(raw: pd.DataFrame, train: pd.DataFrame, y: pd.Series) -> pd.DataFrame:
    """The features that pass default RELR's screening."""
    names = ji.fit_relr(train.assign(outcome=y), outcome="outcome").t_values.index
    known = raw[: len(train)]
    z = _standardised(raw.clip(known.min(), known.max(), axis=1), len(train))

    def feature(name: str) -> Any:
        if name.startswith("missing("):
            return raw[name[8:-1]].isna().astype(float)
        base, _, power = name.partition("^")
        return z[base.split(":")].to_numpy().prod(axis=1) ** int(power or 1)

    return pd.DataFrame({name: feature(name) for name in names})


def _peer(model: str, expand: bool, train: pd.DataFrame, y: pd.Series, test: pd.DataFrame) -> Found:
    table = pd.get_dummies(pd.concat([train, test], ignore_index=True), prefix_sep="[", dtype=float)
    table = table.rename(columns=lambda name: name + "]" * ("[" in name))
    table = _standardised(_expanded(table, train, y) if expand else table, len(train))
    with warnings.catch_warnings(action="ignore"):
        fit = _MODELS[model]().fit(table[: len(train)].to_numpy(), y)
    slopes = pd.Series(fit.coef_[0], table.columns)
    return fit.predict_proba(table[len(train) :].to_numpy())[:, 1], slopes


_RELR = {
    "default": {},
    "explicit": {"selection": "explicit"},
    "implicit": {"selection": "implicit"},
    "plain": {"degree": 1, "interactions": False, "selection": None},
}
METHODS = {f"RELR, {name}": functools.partial(_relr, options) for name, options in _RELR.items()}
METHODS |= {
    f"{model}, {inputs}": functools.partial(_peer, model, inputs == "expanded")
    for inputs in ("raw", "expanded")
    for model in _MODELS
}
