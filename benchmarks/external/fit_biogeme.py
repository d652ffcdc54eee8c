"""A nested logit by Biogeme, compiled once: one fit with standard errors, or replicates."""

import logging

import numpy as np
import pandas as pd
from biogeme.biogeme import BIOGEME
from biogeme.database import Database
from biogeme.expressions import Beta, LinearTermTuple, LinearUtility, Variable
from biogeme.models import lognested
from biogeme.nests import NestsForNestedLogit, OneNestForNestedLogit
from biogeme.parameters import Parameters
from biogeme.results_processing import EstimationResults
from serving import Fit, nest_members, serve


def prepare(arrays: dict[str, np.ndarray]) -> Fit:
    x, members = arrays["x"], nest_members(arrays)
    cases, width, size = x.shape
    alternatives, available = list(range(width)), arrays["available"].reshape(cases, width)
    table = {f"x{j}_{k}": x[:, j, k] for j, k in np.ndindex(width, size)}
    table |= {f"available{j}": available[:, j] for j in alternatives} | {"chosen": arrays["chosen"]}
    table |= {"weight": np.ones(cases)}
    start = np.append(arrays["start"][:size], 1 / arrays["start"][size:]).tolist()  # its μ is 1/λ
    slopes = [Beta(f"b{k}", start[k], None, None, 0) for k in range(size)]
    scales = [Beta(f"mu{nest}", mu, 1, 10, 0) for nest, mu in enumerate(start[size:])]
    utilities = {
        j: LinearUtility([LinearTermTuple(b, Variable(f"x{j}_{k}")) for k, b in enumerate(slopes)])
        for j in alternatives
    }
    nests = tuple(OneNestForNestedLogit(*nest) for nest in zip(scales, members, strict=True))
    log_probability = lognested(
        utilities,
        {j: Variable(f"available{j}") for j in alternatives},
        NestsForNestedLogit(alternatives, nests),
        Variable("chosen"),
    )
    no_files = {"generate_html": False, "generate_yaml": False, "save_iterations": False}
    database = Database("choices", pd.DataFrame(table))
    formulas = {"log_like": log_probability}
    if "weights" in arrays:
        formulas["weight"] = Variable("weight")
    model = BIOGEME(database, formulas, parameters=Parameters(), **no_files)
    names = [beta.name for beta in slopes + scales]

    def parameters(results: EstimationResults) -> np.ndarray:
        values = np.array([results.get_parameter_value(name) for name in names])
        return np.append(values[:size], 1 / values[size:])

    def replicate(weights: np.ndarray) -> np.ndarray:
        # Its own bootstrap compiles again for each replicate, which takes far longer than this.
        evaluator = model.function_evaluator
        evaluator.data_jax = evaluator.data_jax.at[:, list(table).index("weight")].set(weights)
        return parameters(model.quick_estimate())

    def fit(method: str, tolerance: float, threads: int) -> np.ndarray:
        settings = {"optimization_algorithm": method, "tolerance": tolerance}
        model.biogeme_parameters.set_several_parameters(settings)
        if "weights" in arrays:
            return np.array([replicate(own) for own in arrays["weights"].reshape(-1, cases)])
        results = model.estimate(dict(zip(names, start, strict=True)))
        results.get_parameter_std_err(names[0])
        return parameters(results)

    return fit


logging.disable(logging.WARNING)
serve(prepare)
