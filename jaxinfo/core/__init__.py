"""The pure, jitted functions under every model, for use inside your own `jit`, `vmap` and `grad`.

Arrays go in and pytrees come out. They follow their inputs' dtype, print nothing, and report
failure as a `Status` code.
"""

from jaxinfo.core.design import Design, make_design, utilities
from jaxinfo.core.hauser import Evidence, evidence
from jaxinfo.core.indices import Information, information
from jaxinfo.core.newton import Solution
from jaxinfo.core.objective import (
    Problem,
    dual,
    dual_gradient,
    dual_hessian,
    log_probabilities,
    probabilities,
)
from jaxinfo.core.quadratic import Components, components
from jaxinfo.core.relr.likelihood import (
    RelrParameters,
    RelrProblem,
    error_log_likelihood,
    error_probabilities,
    expected_errors,
    make_relr_problem,
    observation_log_likelihood,
    relr_coefficients,
    relr_log_likelihood,
)
from jaxinfo.core.relr.solver import RelrSolution, solve_relr
from jaxinfo.core.solver import solve
from jaxinfo.core.status import Status

__all__ = [
    "Components",
    "Design",
    "Evidence",
    "Information",
    "Problem",
    "RelrParameters",
    "RelrProblem",
    "RelrSolution",
    "Solution",
    "Status",
    "components",
    "dual",
    "dual_gradient",
    "dual_hessian",
    "error_log_likelihood",
    "error_probabilities",
    "evidence",
    "expected_errors",
    "information",
    "log_probabilities",
    "make_design",
    "make_relr_problem",
    "observation_log_likelihood",
    "probabilities",
    "relr_coefficients",
    "relr_log_likelihood",
    "solve",
    "solve_relr",
    "utilities",
]
