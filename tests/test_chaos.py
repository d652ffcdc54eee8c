import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate, stats

import jaxinfo as ji
from jaxinfo import chaos


def test_orbits_are_float64_and_broadcast():
    found = chaos.orbit(chaos.logistic, [0.1, 0.2], 12, parameters=np.array([[3.5], [3.9], [4]]))
    x = np.array([0.1, 0.2])
    for _ in range(12):
        x = 3.9 * x * (1 - x)
    assert found.shape == (3, 2, 13) and not jax.config.jax_enable_x64
    np.testing.assert_allclose(found[1, :, -1], x, rtol=1e-11)


def test_known_exponents():
    assert chaos.lyapunov_exponent(chaos.logistic, 0.1, 100_003) == pytest.approx(
        np.log(2), abs=1e-3
    )
    found = chaos.lyapunov_exponent(chaos.logistic, 0.1, 1000, parameters=[2.5, 3.2], transient=500)
    np.testing.assert_allclose(found, [np.log(0.5), np.log(0.16) / 2])
    assert chaos.lyapunov_exponent(lambda x: 2 * x * (1 - x), 0.5, 20) == -np.inf
    spectrum = chaos.lyapunov_spectrum(chaos.henon, [0.1, 0.1], 100_000)
    assert spectrum.sum() == pytest.approx(np.log(0.3))
    assert spectrum[0] == pytest.approx(0.419, abs=0.005)
    largest = chaos.lyapunov_exponent(chaos.henon, [0.1, 0.1], 100_000, parameters=(1.4, 0.3))
    assert largest == pytest.approx(0.419, abs=0.005)


def test_a_coupled_map_is_not_taken_for_separate_starts():
    def coupled(x):
        return 0.5 * x + 0.25 * jnp.mean(x)

    assert chaos.lyapunov_exponent(coupled, [1.0, 2.0], 999) == pytest.approx(
        np.log(0.75), abs=1e-3
    )
    assert chaos.lyapunov_exponent(jnp.cos, [1.0, 2.0], 999).shape == (2,)


def test_it_runs_under_a_users_vmap():
    def exponent(rate):
        return chaos.lyapunov_exponent(lambda x: rate * x * (1 - x), 0.1, 1000, transient=500)

    np.testing.assert_allclose(jax.vmap(exponent)(jnp.array([2.5])), np.log(0.5), rtol=1e-6)


def test_a_collapsed_orbit_is_followed_again():
    with pytest.warns(ji.OrbitWarning, match="collapsed"):
        assert chaos.lyapunov_exponent(chaos.tent, 0.1, 10_000) == pytest.approx(np.log(2))
    with pytest.warns(ji.OrbitWarning, match="collapsed"):
        series = chaos.orbit(chaos.tent, 0.1, 20_000)
    assert stats.kstest(series[::20], "uniform").pvalue > 0.01
    with pytest.raises(ji.EstimationError, match="unstable cycle"):
        chaos.lyapunov_exponent(chaos.logistic, 0.0, 100)


def test_a_diverged_orbit_has_no_number():
    with pytest.warns(ji.OrbitWarning, match="1 of 2 orbits diverged"):
        found = chaos.lyapunov_exponent(chaos.logistic, 0.1, 1000, parameters=[3.9, 4.5])
    assert np.isnan(found).tolist() == [False, True]
    with pytest.raises(ji.EstimationError, match="diverged"):
        chaos.orbit(chaos.henon, [5, 5], 100)


def test_a_collapsed_series_is_refused_but_a_cycle_has_no_dimension():
    series = [0.1234]
    for _ in range(5000):
        series.append(2 * min(series[-1], 1 - series[-1]))
    with pytest.raises(ji.EstimationError, match="collapses"):
        chaos.information_dimension(series)
    assert (
        chaos.information_dimension(chaos.orbit(chaos.logistic, 0.1, 999, parameters=3.5)).dimension
        == 0
    )


def test_dimensions():
    digits = 2 * np.random.default_rng(0).integers(2, size=(50_000, 30))
    cantor = digits @ 3.0 ** -np.arange(1, 31)
    found = chaos.information_dimension(cantor)
    assert found.dimension == pytest.approx(np.log(2) / np.log(3), abs=0.01)
    assert found.scaling_range[0] < 1e-4 < 1e-2 < found.scaling_range[1]
    assert chaos.partition_entropy(cantor, 1 / 9, base=2) == pytest.approx(2, abs=0.01)
    henon = chaos.orbit(chaos.henon, [0.1, 0.1], 100_000, transient=100)
    assert chaos.information_dimension(henon).dimension == pytest.approx(1.25, abs=0.04)
    measured = chaos.information_dimension(henon[:, 0].round(3), embedding=2)
    assert measured.dimension == pytest.approx(1.25, abs=0.05)
    with pytest.raises(ji.EstimationError, match="no scaling range"):
        chaos.information_dimension(cantor[:50])


@pytest.mark.parametrize(
    ("noise", "peer"),
    [
        ({"noise": "gaussian"}, stats.norm),
        ({"noise": "laplace"}, stats.laplace),
        ({"noise": "student_t", "degrees_of_freedom": 3}, stats.t(3)),
        ({"noise": jax.scipy.stats.logistic.logpdf}, stats.logistic),
    ],
)
def test_equation_19_against_a_direct_divergence(noise, peer):
    near, far = chaos.orbit(chaos.logistic, [0.1, 0.1 + 1e-6], 5)[:, -1]
    shift = abs(far - near) / 0.05

    def excess(e):
        ratio = peer.logpdf(e) - peer.logpdf(e - shift)
        return peer.pdf(e) * (ratio + np.expm1(-ratio))

    divergence = integrate.quad(excess, -200, 200, points=[-5, 0, shift, 5], epsabs=0, epsrel=1e-6)[
        0
    ]
    found = chaos.discrimination(chaos.logistic, 0.1, 5, scale=0.05, **noise)
    assert np.exp(found.log_exponent[-1]) == pytest.approx(np.sqrt(divergence) / 1e-6, rel=1e-3)
    total = 2 * np.exp(2 * found.log_exponent).sum()
    assert np.exp(found.log_fisher_information[-1]) == pytest.approx(total)


def test_long_orbits_do_not_overflow_and_jumps_are_refused():
    found = chaos.discrimination(chaos.logistic, 0.1, 10_000, scale=0.1)
    assert found.rate == pytest.approx(np.log(2), abs=0.002)
    assert found.log_fisher_information[-1] == pytest.approx(20_000 * np.log(2), rel=0.002)
    with pytest.raises(ji.DataError, match="jump"):
        chaos.noise_information(jax.scipy.stats.expon.logpdf)


def test_each_step_of_the_logistic_map_forgets_about_a_bit():
    angles = np.arcsin(np.sqrt(chaos.orbit(chaos.logistic, 0.1, 100_000)))
    found = chaos.lagged_mutual_information(angles, 6, base=2)
    np.testing.assert_allclose(found, [4, 3, 2, 1, 0, 0, 0], atol=0.01)
