"""Data and independent answers that several test files use."""

import contextlib
import json
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp, softmax

import jaxinfo as ji

ROOT = Path(__file__).parents[1]
REFERENCE = ROOT.parent / "shared" / "reference"
LONG = {"case": "case", "alternative": "alternative"}
TRIP_MODEL = "choice ~ gc + ttme | hinc"
TRIP_LAYOUT = {"case": "individual", "alternative": "mode", "reference": "car"}


def fit_trips(data, formula=TRIP_MODEL, **options):
    return ji.fit_logit(formula, data, **(TRIP_LAYOUT | options))


def changed(data, row, **cells):
    """A copy with some cells of one row replaced."""
    data = data.astype({name: object if isinstance(v, str) else float for name, v in cells.items()})
    data.loc[row, list(cells)] = list(cells.values())
    return data


def reference_case(name):
    """A case's recorded results and its data. Skips the test if they are not at hand."""
    if not REFERENCE.exists():
        pytest.skip("no reference data beside this checkout")
    case = json.loads((REFERENCE / "reference.json").read_text())["cases"][name]
    return case, pd.read_csv(REFERENCE / case["file"])


def simulate(cases, slopes, alternatives=3, seed=0):
    """Long data from a conditional logit with attributes x0, x1, ...; also its features."""
    generator = np.random.default_rng(seed)
    x = generator.normal(size=(cases, alternatives, len(slopes)))
    chosen = np.argmax(x @ slopes + generator.gumbel(size=x.shape[:2]), axis=1)
    frame = pd.DataFrame(x.reshape(-1, len(slopes))).add_prefix("x")
    frame["case"], frame["alternative"] = np.divmod(np.arange(len(frame)), alternatives)
    frame["choice"] = frame["alternative"] == chosen[frame["case"]]
    return frame, x, chosen


def newton_logit(x, chosen, weights=None, log_prior=0.0):
    """A textbook conditional logit: coefficients, log-likelihood and probabilities."""
    weights = np.ones(len(x)) if weights is None else weights
    slopes, rows = np.zeros(x.shape[2]), np.arange(len(x))
    for _ in range(60):
        p = softmax(x @ slopes + log_prior, axis=1)
        centred = x - np.einsum("nj,njk->nk", p, x)[:, None]
        hessian = np.einsum("nj,njk,njl->kl", p * weights[:, None], centred, centred)
        step = np.linalg.solve(hessian, weights @ centred[rows, chosen])
        slopes = slopes + step
        if step @ hessian @ step < 1e-20:
            break
    utility = x @ slopes + log_prior
    likelihood = weights @ (utility[rows, chosen] - logsumexp(utility, axis=1))
    return slopes, likelihood, softmax(utility, axis=1)


def drawn_counts(units, replicates, seed=0, **options):
    """Each replicate's weights, read through the public engine."""
    found = ji.bootstrap(_weights_of, np.zeros(units), replicates, seed=seed, **options)
    return found.replicates.to_numpy()


def _weights_of(_, weights):
    return weights


@contextlib.contextmanager
def compilations():
    """Collects the functions lowered for compilation inside the block."""
    seen = []

    def listen(event, _, **details):
        if event.endswith("jaxpr_to_mlir_module_duration"):
            seen.append(details.get("fun_name"))

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield seen
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


def heteroscedastic():
    """The family that the manual builds, taken from its page."""
    page, names = (
        (ROOT / "docs" / "families.md").read_text("utf-8"),
        {"ji": ji, "__name__": __name__},
    )
    exec(next(part for part in page.split("```") if "(ji.Family)" in part)[len("python") :], names)
    return names["Heteroscedastic"]
