import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jaxinfo as ji
from jaxinfo.runtime.resamplers import Resampler
from tests.support import drawn_counts

SKEWED = np.random.default_rng(0).exponential(size=80)


def mean(x, weights):
    return jnp.average(x, weights=weights)


@pytest.mark.parametrize("method", ["percentile", "basic", "bca"])
def test_intervals_match_scipy(method):
    found = ji.bootstrap(mean, SKEWED, 20_000)
    expected = stats.bootstrap((SKEWED,), np.mean, n_resamples=20_000, method=method, rng=0)
    limits = found.intervals(method=method)[["lower", "upper"]].to_numpy()[0]
    noise = found.monte_carlo_error(method=method).to_numpy()[0]
    assert (np.abs(limits - expected.confidence_interval) < 4 * np.sqrt(2) * noise).all()
    assert (noise < 0.006).all()


def test_a_numpy_statistic_gets_the_same_replicates_and_acceleration():
    traced = ji.bootstrap(mean, SKEWED, 300)
    plain = ji.bootstrap(lambda x, w: np.repeat(x, w.astype(int)).mean(), SKEWED, 300)
    np.testing.assert_allclose(plain.replicates, traced.replicates)
    np.testing.assert_allclose(plain.intervals(method="bca"), traced.intervals(method="bca"))


def test_clusters_strata_and_blocks_keep_their_structure():
    groups = np.arange(60) // 5
    clusters = drawn_counts(60, 50, scheme=ji.schemes.Clusters(groups)).reshape(50, 12, 5)
    assert (np.ptp(clusters, axis=2) == 0).all() and clusters.std() > 0.8
    strata = drawn_counts(60, 50, scheme=ji.schemes.Strata(groups)).reshape(50, 12, 5)
    assert (strata.sum(axis=2) == 5).all() and strata.std() > 0.8
    blocks = drawn_counts(60, 2000, scheme=ji.schemes.Blocks(6))
    assert (blocks.sum(axis=1) == 60).all()
    np.testing.assert_allclose(blocks.mean(axis=0), 1, atol=0.1)
    assert np.corrcoef(blocks[:, 10], blocks[:, 11])[0, 1] > 0.7


def test_bayesian_weights_are_dirichlet():
    shares = drawn_counts(10, 2000, scheme="bayesian") / 10
    assert stats.kstest(shares[:, 3], stats.beta(1, 9).cdf).pvalue > 0.01


def test_jackknife_weights_give_the_textbook_error():
    scheme = ji.schemes.ReplicateWeights(1 - np.eye(80), scale=79 / 80)
    found = ji.bootstrap(mean, SKEWED, scheme=scheme).intervals()
    assert found["standard_error"].item() == pytest.approx(stats.sem(SKEWED))


def test_frequencies_are_repeated_rows():
    counts = np.arange(80) % 4
    frame = pd.DataFrame({"x": SKEWED, "n": counts})
    found = ji.bootstrap(lambda data, w: mean(data["x"], w), frame, 100, frequencies="n")
    repeated = ji.bootstrap(mean, np.repeat(SKEWED, counts), 100)
    np.testing.assert_allclose(found.replicates, repeated.replicates)


@pytest.mark.parametrize("scheme", [None, "bayesian"])
@pytest.mark.parametrize("counts", [np.arange(60) % 3, np.arange(60) % 2], ids=["mean 1", "most 1"])
def test_rows_are_drawn_as_often_as_their_frequencies_say(scheme, counts):
    drawn = drawn_counts(60, 2000, frequencies=counts, scheme=scheme)
    np.testing.assert_allclose(drawn.mean(axis=0), counts, rtol=0.1, atol=1e-12)


def test_an_extended_run_equals_a_long_one():
    extended = ji.bootstrap(mean, SKEWED, 70).extend(100)
    np.testing.assert_array_equal(extended.replicates, ji.bootstrap(mean, SKEWED, 170).replicates)


def test_an_interrupt_keeps_the_finished_replicates(monkeypatch):
    whole, draw = ji.bootstrap(mean, SKEWED, 5000), Resampler.weights

    def interrupted(self, seed, first, lanes):
        if first >= 1024:
            raise KeyboardInterrupt
        return draw(self, seed, first, lanes)

    monkeypatch.setattr(Resampler, "weights", interrupted)
    with pytest.warns(ji.BootstrapWarning, match="keeping 1,024 of 5,000"):
        found = ji.bootstrap(mean, SKEWED, 5000)
    np.testing.assert_array_equal(found.replicates, whole.replicates[:1024])


def test_failed_replicates_widen_the_interval():
    def fragile(x, weights):
        return jnp.where(weights[0] == 3, jnp.nan, mean(x, weights))

    with pytest.warns(ji.BootstrapWarning, match="undefined"):
        found = ji.bootstrap(fragile, SKEWED, 500)
    assert found.intervals()[["lower", "upper"]].to_numpy().tolist() == [[-np.inf, np.inf]]
    assert "failed" in str(found.summary())
