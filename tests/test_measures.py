import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from jax.scipy import stats as densities
from scipy import integrate, stats
from sklearn.metrics import mutual_info_score

import jaxinfo as ji
from jaxinfo import measures as m


def tables(seed, *shape, axes=1):
    """Random distributions over the last axes, with some zeros."""
    generator = np.random.default_rng(seed)
    mass = generator.exponential(size=shape) * (generator.random(shape) > 0.15) + 0.0
    mass[..., 0] += 0.01
    return mass / mass.sum(axis=tuple(range(-axes, 0)), keepdims=True)


def test_entropy_and_divergence_match_scipy_in_float64():
    p, q = tables(0, 3, 50, 6), tables(1, 3, 50, 6)
    np.testing.assert_allclose(m.entropy(p, base=2), stats.entropy(p, base=2, axis=-1), atol=1e-14)
    np.testing.assert_allclose(m.kl_divergence(p, q), stats.entropy(p, q, axis=-1), atol=1e-14)
    np.testing.assert_allclose(m.cross_entropy(p, q), m.entropy(p) + m.kl_divergence(p, q))
    np.testing.assert_allclose(m.jeffreys_divergence(p, q), m.jeffreys_divergence(q, p))
    assert m.weight_of_evidence([0.5, 0.5, 0], pd.Series([0.25, 0.75, 0]), 2)[0] == 1


@pytest.mark.parametrize("seed", range(3))
def test_identities(seed):
    xyz = tables(seed, 4, 3, 5, axes=3)
    xy, flat = xyz.sum(axis=2), stats.entropy
    assert m.joint_entropy(xy) == pytest.approx(m.entropy(xy.sum(1)) + m.conditional_entropy(xy))
    independent = np.outer(xy.sum(axis=1), xy.sum(axis=0))
    assert m.mutual_information(xy) == pytest.approx(flat(xy.ravel(), independent.ravel()))
    assert m.mutual_information(xy[::-1].T) == pytest.approx(m.mutual_information(xy))
    assert xy.sum(axis=1) @ m.entropy_difference(xy) == pytest.approx(m.mutual_information(xy))
    by_z = [z.sum() * m.mutual_information(z / z.sum()) for z in xyz.transpose(2, 0, 1)]
    assert m.conditional_mutual_information(xyz) == pytest.approx(sum(by_z))
    assert m.mutual_information(xy @ tables(seed, 3, 3)) <= m.mutual_information(xy)


def test_a_statistic_loses_what_it_does_not_keep():
    p, q, groups = tables(0, 6), np.arange(1, 7) / 21, np.array([0, 0, 1, 2, 2, 2])
    kept = stats.entropy(np.bincount(groups, p), np.bincount(groups, q))
    assert m.information_loss(p, q, groups * 7.5) == pytest.approx(stats.entropy(p, q) - kept)


def test_gradients_are_finite_at_zeros_and_right_elsewhere():
    p, joint = jnp.array([0.25, 0.75, 0]), jnp.array([[0.5, 0, 0], [0.2, 0.3, 0], [0, 0, 0]])
    np.testing.assert_allclose(jax.grad(m.entropy)(p)[:2], -np.log(p[:2]) - 1, rtol=1e-6)
    functions = [
        lambda p, _: m.kl_divergence(p, p[::-1]) + m.cross_entropy(p, p),
        lambda p, _: m.information_loss(p, p, jnp.array([0, 0, 1])),
        lambda _, j: m.mutual_information(j) + m.entropy_difference(j).sum(),
        lambda p, j: m.channel_capacity(jnp.stack([p, j.sum(axis=1)])).capacity,
    ]
    for function in functions:
        assert all(np.isfinite(g).all() for g in jax.jit(jax.grad(function, (0, 1)))(p, joint))


@pytest.mark.parametrize("p", [[3, 1], [1.2, -0.2], [0.5, np.nan], 1.0])
def test_what_is_not_a_distribution_is_refused(p):
    with pytest.raises(ji.DataError, match="`p` must"):
        m.entropy(p)


def test_capacity_matches_closed_forms_and_certifies_itself():
    z_channel = m.channel_capacity([[1, 0], [0.5, 0.5]], base=2)
    assert z_channel.capacity == pytest.approx(np.log2(1.25), abs=1e-9)
    np.testing.assert_allclose(z_channel.input, [0.6, 0.4], atol=1e-6)
    erasure = [[0.7, 0.3, 0, 0], [0, 0.3, 0.7, 0], [0, 0.3, 0.7, 0], [0.35, 0.3, 0.35, 0]]
    assert m.channel_capacity(erasure).capacity == pytest.approx(0.7 * np.log(2), abs=1e-9)
    for shape in [(200, 12, 12), (50, 30, 3)]:
        channels = tables(0, *shape) ** 3
        channels /= channels.sum(axis=2, keepdims=True)
        found = m.channel_capacity(channels)
        output = np.einsum("bx,bxy->by", found.input, channels)[:, None]
        gains = stats.entropy(channels, output, axis=2)
        np.testing.assert_allclose(found.capacity, np.sum(found.input * gains, 1), atol=1e-12)
        np.testing.assert_allclose(found.capacity, gains.max(axis=1), atol=2e-10)
        assert found.error_bound.max() < 2e-10


@pytest.mark.parametrize(
    ("first", "second", "peers"),
    [
        (m.Normal(1, 2), m.Normal(0, 3), (stats.norm(1, 2), stats.norm(0, 3))),
        (m.Exponential(2), m.Exponential(0.5), (stats.expon(0, 0.5), stats.expon(0, 2))),
        (m.Gamma(3, 2), m.Gamma(2, 1), (stats.gamma(3, 0, 0.5), stats.gamma(2))),
        (m.Beta(2, 15), m.Beta(3, 1.5), (stats.beta(2, 15), stats.beta(3, 1.5))),
        (m.Pareto(1.5, 3), m.Pareto(2, 1), (stats.pareto(1.5, 0, 3), stats.pareto(2))),
    ],
)
def test_closed_forms(first, second, peers):
    p, q = peers
    expected = integrate.quad(lambda x: p.pdf(x) * (p.logpdf(x) - q.logpdf(x)), *p.support())[0]
    assert m.differential_entropy(first) == pytest.approx(p.entropy(), rel=1e-10)
    assert m.differential_divergence(first, second) == pytest.approx(expected, rel=1e-7)


def test_the_multivariate_normal():
    covariance = np.array([[2, 0.5], [0.5, 1]])
    joint = m.MultivariateNormal([0, 0], covariance)
    apart = m.MultivariateNormal([0, 1], np.diag([2, 1]))
    assert m.differential_entropy(joint) == pytest.approx(
        stats.multivariate_normal(cov=covariance).entropy()
    )
    assert m.differential_divergence(joint, apart) == pytest.approx(0.5 - np.log(1 - 0.125) / 2)
    with pytest.raises(ji.DataError, match="positive"):
        m.differential_entropy(m.MultivariateNormal([0, 0], [[1, 2], [2, 1]]))


@pytest.mark.parametrize(
    ("log_density", "interval", "peer"),
    [
        (lambda x: densities.norm.logpdf(x, 1e4, 1e-3), (-np.inf, np.inf), stats.norm(1e4, 1e-3)),
        (lambda x: densities.laplace.logpdf(x, 3, 50), (-np.inf, np.inf), stats.laplace(3, 50)),
        (densities.cauchy.logpdf, (-np.inf, np.inf), stats.cauchy()),
        (lambda x: densities.gamma.logpdf(x, 0.3), (0, np.inf), stats.gamma(0.3)),
        (lambda x: jnp.log(6 * x * (1 - x)), (0, 1), stats.beta(2, 2)),
    ],
)
def test_quadrature_finds_any_location_and_scale(log_density, interval, peer):
    found = m.differential_entropy(log_density, interval=interval)
    assert found == pytest.approx(peer.entropy(), rel=1e-7)


def test_quadrature_is_differentiable_checked_and_never_stale():
    def entropy(scale):
        return m.differential_entropy(lambda x: densities.norm.logpdf(x, 0, scale))

    assert jax.jit(jax.grad(entropy))(2.0) == pytest.approx(0.5, rel=1e-3)
    with pytest.raises(ji.DataError, match="add up to 1"):
        m.differential_entropy(lambda x: -(x**2))
    shift = 1.0
    shifted = lambda x: densities.norm.logpdf(x, shift)  # noqa: E731
    assert m.differential_divergence(densities.norm.logpdf, shifted) == pytest.approx(0.5)
    shift = 2.0
    assert m.differential_divergence(densities.norm.logpdf, shifted) == pytest.approx(2)


def test_fisher_information():
    def normal(x, at):
        return densities.norm.logpdf(x, at[0], at[1])

    np.testing.assert_allclose(
        m.fisher_information(normal, [5, 2]), np.diag([0.25, 0.5]), atol=1e-9
    )
    draws = np.random.default_rng(0).normal(5, 2, 100_000)
    found = m.fisher_information(normal, [5, 2], samples=draws)
    np.testing.assert_allclose(found, np.diag([0.25, 0.5]), atol=0.02)
    found = m.fisher_information(densities.poisson.logpmf, 4, outcomes=np.arange(60))
    assert found == pytest.approx(0.25)


def test_lindleys_information_on_a_fine_grid_approaches_the_beta_binomial():
    grid = (np.arange(4000) + 0.5) / 4000
    prior = stats.beta(2, 8).pdf(grid) / 4000
    likelihood = stats.binom.pmf(np.arange(4), 3, grid[:, None])
    observed = m.observed_binomial_information(m.Beta(2, 8), np.arange(4), 3)
    np.testing.assert_allclose(m.observed_information(prior, likelihood), observed, atol=1e-5)
    assert observed[3] < 0 < observed[0]
    expected = m.expected_binomial_information(m.Beta(2, 8), 3)
    assert m.expected_information(prior, likelihood) == pytest.approx(expected, abs=1e-5)


def test_nested_monte_carlo_matches_the_linear_model_and_its_gradient():
    def simulated(design):
        return m.simulated_information(
            lambda key: jax.random.normal(key, (2,)),
            lambda key, theta, x: x @ theta + jax.random.normal(key, (3,)),
            lambda y, theta, x: densities.norm.logpdf(y, x @ theta).sum(),
            design,
            inner=300,
        )

    design = np.array([[1, 0.5], [1, -0.5], [0, 1]])
    found, exact = simulated(design), m.linear_model_information(design, np.eye(2))
    assert exact == pytest.approx(np.log(3 * 2.5) / 2)
    assert abs(found.value - exact) < 3 * found.standard_error + found.bias_bound < 0.1
    slopes = [
        jax.grad(f)(design)
        for f in (lambda x: simulated(x).value, lambda x: m.linear_model_information(x, np.eye(2)))
    ]
    np.testing.assert_allclose(*slopes, atol=0.05)


def test_the_gradient_for_discrete_outcomes_uses_their_score():
    def exact(dose):
        p = jax.nn.sigmoid(dose - jnp.array([-1.0, 1.0]))
        return m.expected_information(jnp.full(2, 0.5), jnp.stack([p, 1 - p], axis=1))

    def simulated(dose):
        return m.simulated_information(
            lambda key: jax.random.rademacher(key, ()) * 1.0,
            lambda key, theta, x: jax.random.bernoulli(key, jax.nn.sigmoid(x - theta)),
            lambda y, theta, x: jax.nn.log_sigmoid(jnp.where(y, 1, -1) * (x - theta)),
            dose,
            outer=20_000,
            inner=100,
        ).value

    assert jax.grad(simulated)(1.5) == pytest.approx(float(jax.grad(exact)(1.5)), abs=0.006)


def test_optax_moves_a_design_to_the_ends_of_its_range():
    def loss(angles):
        return -m.linear_model_information(jnp.vander(jnp.sin(angles), 2), jnp.eye(2))

    angles, optimizer = jnp.array([-0.2, -0.1, 0.1, 0.3]), optax.sgd(1.0)
    state, gradient = optimizer.init(angles), jax.jit(jax.grad(loss))
    for _ in range(200):
        updates, state = optimizer.update(gradient(angles), state)
        angles = optax.apply_updates(angles, updates)
    np.testing.assert_allclose(np.sin(angles), [-1, -1, 1, 1], atol=1e-3)


def test_labels_match_scikit_learn_however_they_are_passed():
    generator = np.random.default_rng(0)
    a = generator.integers(5, size=300)
    b = (a + generator.integers(3, size=300)) * 10**7
    expected = pytest.approx(mutual_info_score(a, b), rel=1e-5)
    assert m.label_mutual_information(a, b, corrected=False) == expected
    assert m.label_mutual_information(pd.Series(a).astype(str), -b / 3, corrected=False) == expected
    traced = jax.jit(lambda a, b: m.label_mutual_information(a, b, corrected=False))
    assert traced(np.stack([a, a]), b)[1] == expected
    assert m.label_entropy([0, 1], [3, 1]) == pytest.approx(stats.entropy([3, 1]) + 1 / 8)
    with pytest.raises(ji.DataError, match="missing"):
        m.label_entropy(["a", None])


def test_the_correction_removes_the_bias_and_the_bootstrap_gives_intervals():
    a, b = np.random.default_rng(0).integers(4, size=(2, 400, 200))
    assert abs(m.label_mutual_information(a, b).mean()) < 0.002
    assert m.label_mutual_information(a, b, corrected=False).mean() > 0.02
    found = ji.bootstrap(m.label_entropy, a[0] // 3).intervals().iloc[0]
    assert found["lower"] < stats.entropy([3, 1]) < found["upper"] < found["lower"] + 0.2


def test_vasicek():
    generator = np.random.default_rng(0)
    x = generator.normal(size=(400, 50))
    expected = stats.differential_entropy(x, axis=1, method="vasicek")
    np.testing.assert_allclose(m.vasicek_entropy(x, corrected=False), expected)
    counts = generator.multinomial(50, np.full(50, 0.02))
    repeated = m.vasicek_entropy(x[0].repeat(counts), corrected=False)
    assert m.vasicek_entropy(x[0], counts, corrected=False) == pytest.approx(repeated)
    assert np.mean(m.vasicek_test(3 * x + 1).p_value < 0.05) == pytest.approx(0.05, abs=0.025)
    skewed = generator.exponential(size=(400, 50))
    assert np.mean(m.vasicek_test(skewed).p_value < 0.05) > 0.95
    assert np.mean(m.vasicek_test(skewed, "exponential").p_value < 0.05) < 0.08
    with pytest.raises(ji.DataError, match="ties"):
        m.vasicek_entropy(np.arange(100) % 2)


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (m.kl_divergence, ([0.5, 0.5], [1.0]), "same number"),
        (m.kl_divergence, (pd.Series([0.9, 0.1]), pd.Series([0.1, 0.9], [1, 0])), "Align"),
        (m.label_entropy, ([1, 2], [0.5, 0.5]), "counts"),
        (m.observed_binomial_information, (m.Beta(1, 1), 5, 3), "not defined"),
        (m.linear_model_information, (np.ones((3, 2)), -np.eye(2)), "not defined"),
        (m.linear_model_information, (np.ones((3, 2)), np.eye(3)), "do not fit"),
        (m.differential_entropy, (stats.norm.logpdf,), "jax.numpy"),
    ],
)
def test_wrong_arguments_are_named(function, arguments, message):
    with pytest.raises(ji.DataError, match=message):
        function(*arguments)


def test_a_divergent_integral_is_infinite():
    assert m.differential_divergence(densities.cauchy.logpdf, densities.norm.logpdf) == np.inf


def test_the_vectorised_logarithm_and_batches_are_as_exact_as_numpy():
    generator = np.random.default_rng(0)
    p = np.append(10.0 ** generator.uniform(-300, 0, 600_000), 1 - generator.random(5000) / 1e6)
    found = m.weight_of_evidence(np.column_stack([p, 1 - p]), np.tile([1.0, 0], (len(p), 1)))
    np.testing.assert_allclose(found[:, 0], np.log(p), rtol=5e-16)


def test_a_heavy_tail_has_a_finite_divergence_until_its_variance_is_infinite():
    normal = jax.scipy.stats.norm.logpdf
    for freedom in (2.2, 2.05, 2.0):
        found = m.differential_divergence(
            lambda x, f=freedom: jax.scipy.stats.t.logpdf(x, f), normal
        )
        t = stats.t(freedom)
        assert found == pytest.approx((t.var() + np.log(2 * np.pi)) / 2 - t.entropy(), rel=1e-5)
