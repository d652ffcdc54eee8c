"""Users' functions, memory and settings are as they were, and limits on the process hold."""

import mmap
import time
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from threadpoolctl import threadpool_info, threadpool_limits

import jaxinfo as ji
from jaxinfo import chaos, measures, memory
from jaxinfo.backend import compiling
from jaxinfo.backend.threads import one_blas_thread
from tests.support import compilations

VALUES = np.arange(400.0)
HALVES = [(VALUES < 200) * 1.0, (VALUES >= 200) * 1.0]


def _in_a_lambda(mask):
    return lambda x, w: jnp.average(x, weights=w * mask)


@pytest.mark.parametrize("capture", [_in_a_lambda, lambda mask: jax.jit(_in_a_lambda(mask))])
def test_each_statistic_gets_its_own_captured_array(capture):
    means = [ji.bootstrap(capture(mask), VALUES, 64).replicates.mean().item() for mask in HALVES]
    assert means == pytest.approx([99.5, 299.5], abs=2)


def test_another_captured_array_compiles_nothing_more():
    ji.bootstrap(_in_a_lambda(HALVES[0]), VALUES, 64)
    with compilations() as seen:
        ji.bootstrap(_in_a_lambda(HALVES[1]), VALUES, 64)
    assert not [name for name in seen if "_evaluate" in name]


def test_maps_and_densities_get_their_own_captured_arrays():
    for value in (1.1, 1.7):
        table = np.full(400, value)

        def read(table=table):
            return jnp.median(jnp.asarray(table))

        def normal(x, read=read):
            return jax.scipy.stats.norm.logpdf(x, scale=read())

        assert chaos.lyapunov_exponent(
            lambda x, read=read: chaos.tent(x, read()), 0.3, 200
        ) == pytest.approx(np.log(value), rel=1e-12)
        assert measures.differential_entropy(normal) == pytest.approx(
            stats.norm(scale=value).entropy(), rel=1e-10
        )
        assert chaos.noise_information(normal) == pytest.approx(value**-2)
        assert measures.fisher_information(lambda x, m: normal(x - m), 0.0) == pytest.approx(
            value**-2
        )


def test_functions_that_differ_only_in_their_derivative_rule():
    for slope in (0.5, 0.25):
        rounded = jax.custom_jvp(lambda x: jnp.round(x))
        rounded.defjvps(lambda tangent, *_, slope=slope: slope * tangent)
        assert chaos.lyapunov_exponent(rounded, 0.3, 16) == pytest.approx(np.log(slope))


def test_a_statistic_that_has_changed_is_not_extended():
    mask = HALVES[0].copy()
    result = ji.bootstrap(_in_a_lambda(mask), VALUES, 64)
    mask[:] = HALVES[1]
    for later in (lambda: result.extend(10), lambda: result.intervals(method="bca")):
        with pytest.raises(ji.DataError, match="has changed"):
            later()


def test_replicates_that_do_not_vary_never_give_an_interval_of_no_width():
    for ignoring in (lambda x, w: x.mean(), lambda x, w: {"a": x @ w, "b": np.std(np.asarray(x))}):
        with pytest.raises(ji.DataError, match="ignores its weights"):
            ji.bootstrap(ignoring, VALUES, 64)
    partly = ji.bootstrap(lambda x, w: jnp.stack([x @ w, w.sum()]), VALUES, 64)
    assert partly.intervals()["lower"].isna().to_list() == [False, True]
    answers = np.repeat([1, 2, 3], [40, 24, 36])
    median = ji.bootstrap(lambda x, w: np.median(np.repeat(x, w.astype(int))), answers, 400)
    for method in (None, "percentile", "basic"):
        lower, upper = median.intervals(0.9, method).iloc[0][["lower", "upper"]]
        assert 1 <= lower <= 2 <= upper <= 3 and lower < upper


@pytest.mark.parametrize("kind", ["anonymous", "private file", "copy on write"])
def test_a_fit_leaves_a_private_mapping_as_it_was(kind, tmp_path):
    generator = np.random.default_rng(0)
    values, path = generator.normal(size=(60_000, 20)), tmp_path / "x"
    path.write_bytes(bytes(values.nbytes))
    if kind == "copy on write":
        x = np.asarray(np.memmap(path, float, "c", shape=values.shape))
    else:
        with path.open("rb") as file:
            number = -1 if kind == "anonymous" else file.fileno()
            pages = mmap.mmap(number, values.nbytes, access=mmap.ACCESS_COPY)
        x = np.ndarray(values.shape, buffer=pages)
    x[:] = values
    ji.fit_arrays(ji.Arrays(generator.random(len(x)) < 0.5, individual=x))
    assert np.array_equal(x, values)


def test_threads_leave_blas_as_it_was():
    def light_work(number):
        with one_blas_thread():
            time.sleep(1e-3 * (number % 3))

    with threadpool_limits(2, "blas"):
        before = threadpool_info()
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(light_work, range(100)))
        assert threadpool_info() == before


def test_making_room_keeps_the_users_compiled_code(monkeypatch):
    monkeypatch.setattr(compiling, "_jitted", set())
    theirs, ours = jax.jit(jnp.cosh), compiling.compiled()(lambda x: x + 2)
    theirs(1.0), ours(1.0)
    monkeypatch.setattr(compiling, "_count_maps", lambda: 10**6)
    for name in ("_next_check", "_maps_left"):
        monkeypatch.setattr(compiling, name, 0)
    with compilations() as seen:
        ours(1.0), theirs(1.0)
    assert len(seen) == 1 and "cosh" not in seen[0]


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/job/step",
            {
                "job/memory.max": "1000000000",
                "job/memory.stat": "anon 200000000\nfile 700000000",
                "job/step/memory.max": "max",
                "job/cpu.max": "100000 100000",
                "job/step/cpu.max": "max 100000",
            },
        ),
        (
            "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc",
            {
                "memory/memory.limit_in_bytes": "1000000000",
                "memory/memory.stat": "total_rss 200000000",
                "cpu,cpuacct/cpu.cfs_quota_us": "50000",
                "cpu,cpuacct/cpu.cfs_period_us": "100000",
            },
        ),
    ],
)
def test_a_containers_limits_are_respected(membership, files, tmp_path, monkeypatch):
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    assert memory.cores.__wrapped__() == 1
    with pytest.raises(ji.DataError, match=r"0\.8 GB of memory is free"):
        chaos.orbit(chaos.logistic, 0.1, 60_000_000)


def test_slurms_limits_are_respected(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "500")
    assert memory.cores.__wrapped__() == 1 and memory.free_memory() < 500 * 2**20


def test_series_are_paired_by_index():
    x = pd.Series(VALUES)
    found = ji.bootstrap(lambda pair, w: w @ (pair[0] * pair[1]), (x, x[::-1]), 64)
    assert found.intervals()["estimate"].item() == VALUES @ VALUES
