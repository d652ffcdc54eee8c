import pickle
import socket
import subprocess
import sys
import tracemalloc

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxinfo as ji
from jaxinfo.runtime import large_solver
from tests.support import LONG, ROOT, simulate


def binary(cases=60_000, size=20, seed=0):
    generator = np.random.default_rng(seed)
    x = generator.normal(size=(cases, size))
    return x, (x[:, :3].sum(axis=1) / 2 + generator.logistic(size=cases) > 0).astype(int)


def as_frame(x, y):
    return f"y ~ {' + '.join(f'x{k}' for k in range(x.shape[1]))}", pd.DataFrame(x).add_prefix(
        "x"
    ).assign(y=y)


@pytest.fixture
def dense(monkeypatch):
    """Runs a fit by the small-data solver, whatever its size."""

    def run(fit, *args, **options):
        with monkeypatch.context() as patch:
            patch.setattr("jaxinfo.models.logit.solving.is_large", lambda *_: False)
            return fit(*args, **options)

    return run


def assert_same(found, expected, tolerance=1e-6):
    errors = expected.standard_errors().to_numpy()
    gaps = found.coefficients.to_numpy() - expected.coefficients.to_numpy()
    assert (np.abs(gaps) <= tolerance * errors).all()
    np.testing.assert_allclose(found.standard_errors(), errors, rtol=tolerance)
    assert found.log_likelihood == pytest.approx(expected.log_likelihood, rel=tolerance / 1000)
    assert found.information() == pytest.approx(expected.information(), rel=tolerance)


@pytest.mark.parametrize("kind", ["plain", "sorted", "rare", "scaled", "correlated", "outlier"])
def test_the_large_solver_agrees_with_the_small_one(kind, dense):
    x, y = binary()
    if kind == "sorted":
        order = np.lexsort((x[:, 0], y))
        x, y = x[order], y[order]
    elif kind == "rare":
        x[:, 5] = np.isin(np.arange(len(x)), [*np.flatnonzero(y)[:4], np.argmin(y)])
    elif kind == "scaled":
        x = x * 10.0 ** np.linspace(-6, 6, 20) + 1e6 * (np.arange(20) == 12)
    elif kind == "correlated":
        x[:, 4] = x[:, 0] + 1e-3 * x[:, 4]
    elif kind == "outlier":
        x[:9, 7] *= 1e4
    expected = dense(ji.fit_logit, *as_frame(x, y))
    assert_same(ji.fit_logit(*as_frame(x, y)), expected)
    for precision, tolerance in [("float64", 1e-6), ("mixed", 1e-5), ("float32", 1e-3)]:
        found = ji.fit_arrays(ji.Arrays(y, individual=x), precision=precision)
        assert_same(found, expected, tolerance)


@pytest.mark.parametrize("seed", range(4))
def test_heavy_tails_with_strong_effects_are_not_taken_for_separation(seed, dense):
    generator = np.random.default_rng(seed)
    x = generator.standard_t(1.5, size=(60_000, 20))
    x[:, 2] += 30 * x[:, 3]
    y = x @ generator.normal(size=20) + generator.logistic(size=len(x)) > 0
    expected = dense(ji.fit_logit, *as_frame(x, y))
    for precision in ("float64", "mixed"):
        assert_same(ji.fit_arrays(ji.Arrays(y, individual=x), precision=precision), expected, 1e-5)


@pytest.mark.parametrize(
    ("column", "error", "message"),
    [
        (lambda x, y: y * (np.arange(len(y)) < 9), ji.EstimationError, "separated by 'x5'"),
        (lambda x, y: y + x[:, 5] / 100, ji.EstimationError, "separated by 'x5'"),
        (lambda x, y: x[:, 0] - x[:, 1], ji.EstimationError, "'x0', 'x1', 'x5' are collinear"),
        (
            lambda x, y: np.where(np.arange(len(y)) == 50_001, np.nan, 0),
            ji.DataError,
            "'x5'.*50001",
        ),
    ],
)
def test_the_checks_scale(column, error, message):
    x, y = binary()
    x[:, 5] = column(x, y)
    with pytest.raises(error, match=message):
        ji.fit_arrays(ji.Arrays(y, individual=x), memory=2**23)
    with pytest.raises(error, match=message):
        ji.fit_logit(*as_frame(x, y))


def test_arrays_give_what_a_frame_gives():
    frame, x, chosen = simulate(500, [1.0, -0.5, 0.3])
    generator = np.random.default_rng(0)
    z = generator.normal(size=(500, 1)) + 50
    weights = generator.random(500)
    people = np.arange(500) // 4
    available = (generator.random((500, 3)) < 0.8) | (np.arange(3) == chosen[:, None])
    case = frame["case"]
    frame = frame.assign(z=z[case, 0], w=weights[case], person=people[case], on=available.ravel())
    roles = {"available": "on", "weights": "w", "panel": "person", "fixed": {"x1": -0.4}}
    expected = ji.fit_logit("choice ~ x0 + x1 | z | x2", frame, **LONG, **roles)
    x[~available] = np.nan
    parts = {
        "generic": x[..., :2],
        "individual": jnp.asarray(z.astype("f")),
        "specific": x[..., 2:],
    }
    arrays = ji.Arrays(
        chosen, **parts | {"individual": z}, available=available, weights=weights, panel=people
    )
    found = ji.fit_arrays(arrays, names=["x0", "x1", "z", "x2"], fixed={"x1": -0.4})
    assert type(found) is type(expected)
    assert_same(found, expected)
    pd.testing.assert_series_equal(found.moments, expected.moments)
    by_reference = np.where(chosen == 0, x[:, 0, 2], 0)
    assert found.moments["x2:0"] == pytest.approx(np.average(by_reference, weights=weights))
    predicted = found.predict(ji.Arrays(**parts, available=available))
    np.testing.assert_allclose(predicted, expected.predict(), atol=1e-6)
    np.testing.assert_allclose(
        *(fit.bootstrap(64).replicates for fit in (found, expected)), atol=1e-5
    )
    assert found.information_test(arrays).usefulness == pytest.approx(
        expected.information_test().usefulness
    )


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        (ji.Arrays([0, 1], individual=np.ones(2)), "must have 2 axes"),
        (ji.Arrays([0, 1, 1], individual=np.eye(2)), "2 cases"),
        (ji.Arrays([0, 2], generic=np.ones((2, 2, 1))), "is 2 in case 1"),
        (ji.Arrays([0, 0.5], individual=np.eye(2)), "is 0.5 in case 1"),
        (
            ji.Arrays([0, 1], np.ones((2, 2, 1)), available=[[1, 1], [1, 0]]),
            "unavailable in case 1",
        ),
        (ji.Arrays([0, 1], individual=np.eye(2), weights=[1, -1]), "negative in case 1"),
    ],
)
def test_bad_arrays_are_named(arrays, message):
    with pytest.raises(ji.DataError, match=message):
        ji.fit_arrays(arrays)


def test_files_stream_within_the_budget(tmp_path):
    x, y = binary(100_000, 80)
    np.save(tmp_path / "x.npy", x)
    _, frame = as_frame(x, y)
    frame.to_parquet(tmp_path / "it's.parquet")
    expected, budget = ji.fit_arrays(ji.Arrays(y, individual=x)), x.nbytes / 4
    decoded = [ji.parquet_array(tmp_path / "it's.parquet", c) for c in ("y", list(frame)[:-1])]
    for choices, stored in [(y, np.load(tmp_path / "x.npy", mmap_mode="r")), decoded]:
        ji.fit_arrays(ji.Arrays(choices, individual=stored), memory=budget)
        tracemalloc.start()
        found = ji.fit_arrays(ji.Arrays(choices, individual=stored), memory=budget)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < budget
        assert_same(found, expected)
    np.testing.assert_allclose(*(f.standard_errors("robust") for f in (found, expected)), rtol=1e-6)
    with pytest.raises(ji.DataError, match="Raise `memory`"):
        found.bootstrap()
    with pytest.raises(ji.DataError, match="Did you mean 'x1'"):
        ji.parquet_array(tmp_path / "it's.parquet", ["X1"])


@pytest.mark.parametrize("classes", [2, 5])
def test_many_coefficients_need_no_hessian(classes, dense, monkeypatch):
    monkeypatch.setattr(large_solver, "_MOST_DENSE", 5)
    x, _ = binary(3000, 9)
    y = np.argmax(x[:, :classes] + np.random.default_rng(1).gumbel(size=(3000, classes)), axis=1)
    found = ji.fit_logit(*as_frame(x, y))
    assert found._estimate.solution.hessian is None
    assert_same(found, dense(ji.fit_logit, *as_frame(x, y)))
    x[:, 5] = x[:, 0] + x[:, 1]
    with pytest.raises(ji.EstimationError, match="collinear"):
        ji.fit_logit(*as_frame(x, y))


def test_the_paired_hessian_of_a_multinomial_logit_matches_statsmodels():
    import statsmodels.api as sm

    voters = ji.datasets.anes96()
    columns = ["selfLR", "age", "educ", "income", "TVnews", "ClinLR", "DoleLR"]
    found = ji.fit_logit(f"PID ~ {' + '.join(columns)}", voters)
    expected = sm.MNLogit(voters["PID"], sm.add_constant(voters[columns])).fit(disp=0)
    np.testing.assert_allclose(found.standard_errors(), np.ravel(expected.bse), rtol=1e-6)


def study(rows=slice(None), **options):
    """What a child process computes, and this one too."""
    x, y = binary()
    people = np.arange(len(y)) // 10
    arrays = ji.Arrays(
        y[rows], individual=x[rows], weights=1 + people[rows] / 999, panel=people[rows]
    )
    fit = ji.fit_arrays(arrays, **options)
    found = [fit.coefficients, fit.standard_errors(), fit.standard_errors("hessian"), fit.moments]
    return np.concatenate([*found, fit.information(), [fit.log_likelihood]])


def replicates():
    frame, *_ = simulate(400, [1.0, 0.5])
    return ji.fit_logit("choice ~ x0 + x1", frame, **LONG).bootstrap(300).replicates.to_numpy()


def children(*scripts):
    start = "import jax, pickle, sys; jax.config.update('jax_platforms', 'cpu'); "
    end = "; sys.stdout.flush(); sys.stdout.buffer.write(b'result' + pickle.dumps(found))"
    started = [
        subprocess.Popen(
            [sys.executable, "-c", start + script + end], stdout=subprocess.PIPE, cwd=ROOT
        )
        for script in scripts
    ]
    try:
        return [
            pickle.loads(child.communicate(timeout=200)[0].partition(b"result")[2])
            for child in started
        ]
    finally:
        for child in started:
            child.kill()


def test_four_devices_give_the_results_of_one():
    ((count, fitted, drawn),) = children(
        "jax.config.update('jax_num_cpu_devices', 4); from tests.test_scale import *; "
        "found = jax.local_device_count(), study(), replicates()"
    )
    assert count == 4
    np.testing.assert_allclose(fitted, study(), rtol=1e-6)
    np.testing.assert_allclose(drawn, replicates(), rtol=1e-9)


def test_two_hosts_give_the_results_of_one():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{free.getsockname()[1]}"
    found = children(
        *(
            f"jax.distributed.initialize({address!r}, 2, {host}, "
            f"coordinator_bind_address={address!r}, "
            "cluster_detection_method='deactivate'); from tests.test_scale import *; "
            f"found = study({rows}, distributed=True)"
            for host, rows in enumerate([slice(0, 21_000), slice(21_000, None)])
        )
    )
    np.testing.assert_array_equal(*found)
    np.testing.assert_allclose(found[0], study(), rtol=1e-6)


def test_cases_of_zero_weight_are_not_counted():
    x, y = binary(60_000)
    weights, people = (np.arange(len(y)) >= 50) * 1.0, np.arange(len(y)) // 25
    found = ji.fit_arrays(ji.Arrays(y, individual=x, weights=weights, panel=people))
    expected = ji.fit_arrays(ji.Arrays(y[50:], individual=x[50:], panel=people[50:]))
    assert_same(found, expected)
    assert found.bic == pytest.approx(expected.bic, abs=1e-6)


@pytest.mark.parametrize("sentinel", [9_999_999, -9_999_999, 1e20])
@pytest.mark.parametrize("outcome", [False, True])
def test_one_sentinel_gives_the_same_answer_at_every_size(sentinel, outcome, dense):
    x, y = binary()
    x[7, 0], y[7] = sentinel, outcome
    large, small = ji.fit_logit(*as_frame(x, y)), dense(ji.fit_logit, *as_frame(x, y))
    np.testing.assert_allclose(large.coefficients, small.coefficients, rtol=1e-4)
    without = ji.fit_logit(*as_frame(np.delete(x, 7, 0), np.delete(y, 7))).coefficients.iloc[1]
    agrees = (sentinel * without > 0) == outcome
    assert small.coefficients.iloc[1] == pytest.approx(without * agrees, abs=1e-5)


@pytest.mark.parametrize("cases", [300, 60_000])
def test_a_column_that_is_constant_but_for_rounding(cases):
    x, y = binary(cases)
    x[:, 3] = np.random.default_rng(0).dirichlet([1, 1, 1], cases).sum(axis=1)
    with pytest.raises(ji.EstimationError, match="'x3' is the same in every case"):
        ji.fit_arrays(ji.Arrays(y, individual=x))
    long = simulate(cases, [1.0])[0]
    long["age"] = x[long["case"], 0] * (long["x0"] / 3) / long["x0"]
    with pytest.raises(ji.EstimationError, match="'age' does not vary within any case"):
        ji.fit_logit("choice ~ x0 + age", long, **LONG)
