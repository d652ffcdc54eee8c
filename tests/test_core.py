from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from jaxinfo import EstimationError, core
from jaxinfo.core import Problem, Status
from jaxinfo.core.anchored import sweep
from jaxinfo.core.descent import whitening
from jaxinfo.core.refits import refit_many
from jaxinfo.core.resamples import Urn, draw_weights
from jaxinfo.runtime.anchoring import make_anchor
from jaxinfo.runtime.preconditioners import whitening_basis
from tests.support import fit_trips


def random_problem(seed=0, cases=32, alternatives=3):
    generator = np.random.default_rng(seed)
    prior = generator.uniform(0.5, 2, (cases, alternatives))
    prior[::5, -1] = 0
    design = core.make_design(
        generator.normal(size=(cases, alternatives, 2)),
        individual=np.column_stack([np.ones(cases), generator.normal(size=cases)]),
        specific=generator.normal(size=(cases, alternatives, 1)),
        prior=prior,
    )
    choices = generator.integers(alternatives, size=cases) * (prior[:, -1] > 0)
    multipliers = generator.normal(size=design.size) / 3
    return Problem(design, choices), generator.uniform(0.5, 2, cases), multipliers


@pytest.mark.parametrize("alternatives", [3, 12])
def test_written_derivatives_and_the_sweep_match_autodiff(float64, alternatives):
    problem, weights, at = random_problem(alternatives=alternatives)
    gradient = jax.jit(jax.grad(core.dual))(at, problem, weights)
    hessian = jax.jit(jax.hessian(core.dual))(at, problem, weights)
    np.testing.assert_allclose(core.dual_gradient(at, problem, weights), gradient, atol=1e-13)
    np.testing.assert_allclose(core.dual_hessian(at, problem.design, weights), hessian, atol=1e-13)

    fitted = problem.design._replace(log_prior=core.log_probabilities(at / 2, problem.design))
    anchor = make_anchor(fitted, problem.choices, weights, np.zeros((32, 0)), None, 8)
    swept = jax.jit(sweep)(anchor, at / 2, np.ones(32))
    change = core.dual(at, problem, weights) - core.dual(at / 2, problem, weights)
    np.testing.assert_allclose(swept.gradient / weights.sum(), gradient, atol=1e-13)
    np.testing.assert_allclose(swept.loss / weights.sum(), change, atol=1e-7)


@pytest.mark.parametrize("varied", ["moments", "weights", "prior", "features"])
def test_implicit_derivatives_match_finite_differences(float64, varied):
    generator = np.random.default_rng(1)
    inputs = {
        "moments": np.array([0.2, -0.1]),
        "weights": generator.uniform(0.5, 2, 20),
        "prior": generator.uniform(0.5, 2, (20, 3)),
        "features": generator.normal(size=(20, 3, 2)),
    }
    direction = generator.normal(size=inputs[varied].shape)

    def outputs(step):
        at = inputs | {varied: inputs[varied] + step * direction}
        design = core.make_design(at["features"], prior=at["prior"])
        found = core.solve(Problem(design, moments=at["moments"]), at["weights"]).multipliers
        return found @ jnp.array([1.0, 2.0]) + core.information(found, design, at["weights"]).index

    step = 1e-4
    below, middle, above = jax.jit(jax.vmap(outputs))(jnp.array([-step, 0, step]))
    derivatives = jax.jit(lambda s: [d(outputs)(s) for d in (jax.grad, jax.jacfwd, jax.hessian)])
    reverse, forward, second = derivatives(0.0)
    np.testing.assert_allclose([reverse, forward], (above - below) / (2 * step), rtol=1e-6)
    np.testing.assert_allclose(second, (above - 2 * middle + below) / step**2, rtol=1e-4)


def test_features_can_be_trained_upstream_of_a_maximum_entropy_layer():
    generator = np.random.default_rng(0)
    x = generator.normal(size=(400, 3, 3)).astype(np.float32)
    choices = np.argmax(2 * np.tanh(2 * x[..., 0]) + generator.gumbel(size=(400, 3)), axis=1)

    def loss(layer):
        design = core.make_design(jnp.tanh(x @ layer))
        found = core.solve(Problem(design, choices))
        return -core.information(found.multipliers, design).index

    layer, optimizer = jnp.array([[0.1], [1.0], [1.0]]), optax.adam(0.1)
    state, descend = optimizer.init(layer), jax.jit(jax.value_and_grad(loss))
    for _ in range(80):
        value, gradient = descend(layer)
        updates, state = optimizer.update(gradient, state)
        layer = optax.apply_updates(layer, updates)
    assert -value > 0.3
    assert abs(layer[0, 0]) > 4 * np.abs(layer[1:]).max()


def test_each_lane_has_its_own_status(float64):
    die = core.make_design(np.arange(1.0, 7.0).reshape(1, 6, 1))
    found = jax.vmap(lambda mean: core.solve(Problem(die, moments=mean)))(
        jnp.array([[4.5], [6.0], [7.0]])
    )
    assert found.status.tolist() == [Status.CONVERGED, Status.SEPARATED, Status.INFEASIBLE]


@pytest.mark.parametrize("ratio", [0.01, 0.5, 1.0, 4.0])
def test_soofis_example_3_1(ratio):
    """Outcomes 0 and 1, with the third at their mean under odds of `ratio` to 1."""
    third = 1 / (1 + ratio)
    design = core.make_design(np.array([0, 1, third]).reshape(1, 3, 1))
    found = core.solve(Problem(design, moments=np.array([third]))).multipliers
    np.testing.assert_allclose(found, -np.log(ratio), atol=1e-9)
    assert core.information(found, design).index < 1 - np.log(2) / np.log(3)


def test_the_index_of_example_3_1_approaches_its_bound():
    design = core.make_design(np.array([0, 1, 1e-9]).reshape(1, 3, 1))
    found = core.solve(Problem(design, moments=np.array([1e-9]))).multipliers
    assert core.information(found, design).index == pytest.approx(0.369070, abs=1e-6)


def test_hot_functions_lower_for_cuda_at_full_precision(float64, trips, monkeypatch):
    calls = []

    def record(*arrays, warm_up):
        calls.append(arrays)
        return refit_many(*arrays, warm_up=warm_up)

    monkeypatch.setattr("jaxinfo.runtime.refitter.refit_many", record)
    fit_trips(trips).bootstrap(2)
    problem, weights, _ = random_problem()
    for function, arguments in [
        (core.solve, (problem, weights)),
        (lambda *arrays: refit_many(*arrays, warm_up=True), calls[0]),
        (lambda *a: draw_weights(*a, lanes=8, size=128), (Urn(100), np.uint64(0), 0)),
    ]:
        text = jax.export.export(jax.jit(function), platforms=["cuda"])(*arguments).mlir_module()
        assert "callback" not in text
        products = [line for line in text.splitlines() if "stablehlo.dot_general" in line]
        assert all("HIGHEST" in line for line in products)


def test_chunks_may_factorise_batches_on_every_thread_at_once():
    """This deadlocks if jaxlib's LAPACK calls wait for the threads that they hold."""
    roots = np.random.default_rng(0).normal(size=(256, 40, 40))
    hessians, each = roots @ roots.mT + np.eye(40), jax.jit(jax.vmap(whitening))
    with ThreadPoolExecutor(8) as pool:
        for basis in pool.map(lambda _: np.asarray(each(hessians)), range(16), timeout=120):
            np.testing.assert_allclose(basis.mT @ hessians @ basis - np.eye(40), 0, atol=1e-3)


def test_a_singular_hessian_gives_an_error_and_no_basis():
    with pytest.raises(EstimationError, match="singular"):
        whitening_basis(np.ones((2, 2)), np.ones(2, bool))


@pytest.mark.parametrize("wrong", [3, -1, 2])
def test_an_impossible_choice_is_never_converged(wrong):
    generator = np.random.default_rng(0)
    design = core.make_design(
        generator.normal(size=(50, 3, 1)), prior=np.tile([1.0, 1, 0], (50, 1))
    )
    problem = core.Problem(design, np.append(generator.integers(2, size=49), wrong))
    assert core.solve(problem).status == core.Status.INFEASIBLE
    assert np.isnan(core.dual(np.zeros(1), problem, np.ones(50)))
    assert core.solve(problem, 1.0 * (np.arange(50) < 49)).status == core.Status.CONVERGED
