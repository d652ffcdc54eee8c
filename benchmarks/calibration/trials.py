"""What is recorded on each simulated data set."""

import functools
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

import jaxinfo as ji
from benchmarks.calibration.populations import Population

REPLICATES = 512
type Trial = Callable[[Population, np.random.Generator], dict[str, Any]]


def rates(trial: Trial, population: Population, data_sets: int) -> dict[str, float]:
    """The mean of each record. A data set with no finite estimate has no interval to judge."""
    rows = []
    for number in range(data_sets):
        with warnings.catch_warnings(action="ignore", category=ji.BootstrapWarning):
            try:
                rows.append(trial(population, np.random.default_rng([2027, number])))
            except ji.EstimationError:
                continue
    return {"Data sets": len(rows)} | pd.DataFrame(rows).astype(float).mean().to_dict()


def _covered(table: pd.DataFrame, truth: Any) -> pd.Series:
    return (table["lower"] <= truth) & (truth <= table["upper"])


def coverage(population: Population, generator: np.random.Generator) -> dict[str, Any]:
    """Whether the default and the percentile intervals hold the truth."""
    fit = population.fit(population.draw(generator))
    result = fit.bootstrap(REPLICATES, seed=int(generator.integers(2**31)))
    truth = np.append(population.slopes, [population.index] * 2)
    default, percentile = (
        _covered(result.intervals(method=m), truth) for m in (None, "percentile")
    )
    return {
        "I*": default["information_index"],
        "U²": default["usefulness"],
        "All coefficients": default[population.terms].mean(),
        "The largest": default["x0"],
        "I*, percentile": percentile["information_index"],
        "The largest, percentile": percentile["x0"],
    }


@functools.cache
def _true_importance(population: Population) -> pd.DataFrame:
    whole = replace(population, cases=1_000_000, sampling="simple")
    table = whole.fit(whole.draw(np.random.default_rng(0))).importance()
    table.iloc[-1] = 0  # the last attribute is useless, and independent of the others
    return table


def importance(population: Population, generator: np.random.Generator) -> dict[str, Any]:
    """The same for the values of a strong, a weak and a useless term."""
    fit = population.fit(population.draw(generator))
    table = fit.bootstrap_importance(REPLICATES, seed=int(generator.integers(2**31))).intervals()
    covered = _covered(table, _true_importance(population).to_numpy().ravel("F"))
    return {
        f"{measure.capitalize()}, {strength}": covered[f"{measure}[{term}]"]
        for measure in ("partial", "shapley")
        for term, strength in zip(population.terms, ("strong", "weak", "useless"), strict=True)
    }


def size(population: Population, generator: np.random.Generator) -> dict[str, Any]:
    """Whether each test rejects at 5%. Only the last hypothesis is false."""
    training, held_out = population.draw(generator), population.draw(generator)
    fit = population.fit(training)
    nothing = replace(population, index=0)
    empty = nothing.fit(nothing.draw(generator))
    sharp = dict(zip(population.terms, 1.5 * population.slopes, strict=True))
    true = dict(zip(population.terms, population.slopes, strict=True))
    tests = {
        "Hold-out accuracy": fit.information_test(held_out).accuracy_p_value,
        "Accuracy as given": population.fit(held_out, fixed=true)
        .information_test()
        .accuracy_p_value,
        "Nested significance": fit.information_test(
            null=population.fit(training, population.terms[:-1])
        ).significance_p_value,
        "No information": empty.information_test().significance_p_value,
        "Power: overconfident": population.fit(held_out, fixed=sharp)
        .information_test()
        .accuracy_p_value,
    }
    assert not np.isnan(list(tests.values())).any(), tests
    return {name: p_value < 0.05 for name, p_value in tests.items()}


STUDIES = {"coverage": coverage, "importance": importance, "size": size}
