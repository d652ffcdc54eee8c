"""A practitioner's steps: the command line as a whole process, and the policy tools."""

import json
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import choice_data
from benchmarks.choice_data import Choices
from benchmarks.harness import Contender, Workload, ours
from benchmarks.publishing import RESULTS

_SWISSMETRO_LOG_LIKELIHOOD = -5331.252007
_COMMAND = ["-m", "jaxinfo", "fit", "--case", "case", "--alternative", "alternative", "--json"]
_SCRIPT = """
import json, sys, pandas as pd
from statsmodels.discrete.conditional_models import ConditionalLogit
data = pd.read_csv(sys.argv[1])
x = data[["time", "cost"]].join(pd.get_dummies(data["alternative"], drop_first=True, dtype=float))
fit = ConditionalLogit(data["CHOICE"].astype(int), x, groups=data["case"]).fit(method=sys.argv[2])
fit.summary()
print(json.dumps({"log_likelihood": fit.llf}))
"""


def _swissmetro_file(_: float) -> Path:
    choice_data.swissmetro().frame.to_csv(path := RESULTS / "swissmetro.csv", index=False)
    return path


def _process(*arguments: Any) -> Callable[[], float]:
    def call() -> float:
        output = subprocess.run(
            [sys.executable, *arguments], capture_output=True, check=True
        ).stdout
        return json.loads(output[output.index(b"{") :])["log_likelihood"]

    return call


def _policy(data: Choices, _: None) -> Callable[[], Any]:
    fit, scenario = data.fit(), data.frame.assign(x0=data.frame["x0"] * 1.1)
    return lambda: (fit.elasticities("x0"), fit.shares(scenario), fit.iia_test(0))[1]


def _share_error(shares: Any, data: Choices) -> float:
    return np.abs(shares.loc["before", "estimate"] - data.fit().predict().mean()).max()


WORKLOADS = [
    Workload(
        "command-line",
        "`jaxinfo fit` on Swissmetro, as a whole process",
        _swissmetro_file,
        [
            ours(lambda path, _: _process(*_COMMAND, path, "CHOICE ~ time + cost")),
            Contender(
                "statsmodels",
                lambda path, method: _process("-c", _SCRIPT, path, method),
                "statsmodels",
                [["bfgs"]],
            ),
        ],
        lambda answer, _: abs(answer - _SWISSMETRO_LOG_LIKELIHOOD),
        1e-3,
    ),
    *(
        Workload(
            f"policy-{name}",
            f"Elasticities, a scenario and the IIA test, {cases:,} × 4 × 10",
            lambda size, cases=cases: choice_data.conditional(cases * size, 4, 10),
            [ours(_policy)],
            _share_error,
            1e-10,
        )
        for name, cases in [("small", 500), ("large", 200_000)]
    ),
]
