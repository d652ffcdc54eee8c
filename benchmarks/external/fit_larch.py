"""A nested logit with standard errors by Larch's numba engine."""

import larch as lx
import numba
import numpy as np
from serving import Fit, nest_members, serve


def prepare(arrays: dict[str, np.ndarray]) -> Fit:
    x, nests = arrays["x"], nest_members(arrays)
    cases, alternatives, size = x.shape
    columns = {f"x{k}": x[..., k] for k in range(size)}
    columns["available"] = arrays["available"].reshape(cases, -1).astype(np.int8)
    columns["chosen"] = np.eye(alternatives)[arrays["chosen"].astype(int)]
    data = lx.Dataset(
        {name: (("case", "alternative"), values) for name, values in columns.items()},
        {"case": np.arange(cases), "alternative": np.arange(1, alternatives + 1)},
        {"_caseid_": "case", "_altid_": "alternative"},
    )
    model = lx.Model(data, compute_engine="numba")
    model.utility_ca = sum(lx.P(f"b{k}") * lx.X(f"x{k}") for k in range(size))
    model.choice_ca_var, model.availability_ca_var = "chosen", "available"
    for nest, members in enumerate(nests):
        model.graph.new_node(parameter=f"lambda{nest}", children=[j + 1 for j in members])
    model.set_cap(25)
    names = [f"b{k}" for k in range(size)] + [f"lambda{nest}" for nest in range(len(nests))]
    order = [list(model.pnames).index(name) for name in names]

    def fit(method: str, tolerance: float, threads: int) -> np.ndarray:
        numba.set_num_threads(threads)
        model.pvals = dict(zip(names, arrays["start"], strict=True))
        options = {"ctol": tolerance, "maxiter": 500}
        coefficients = np.array(
            model.maximize_loglike(method=method, quiet=True, options=options).x
        )
        model.calculate_parameter_covariance()
        return coefficients[order]

    return fit


serve(prepare)
