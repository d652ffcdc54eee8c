"""Maximum-entropy distributions, against closed forms, a primal solve and R."""

import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import jaxinfo as ji
from tests.support import drawn_counts, reference_case

DIE = {"face": np.arange(1, 7)}


@pytest.fixture
def voters():
    voters = ji.datasets.anes96()
    return voters.assign(party=np.array(["left", "centre", "right"])[(voters["PID"] + 1) // 3])


def test_the_loaded_die():
    die = ji.fit_maxent("~ face", DIE, moments={"face": 4.5})
    assert die.multipliers["face"] == pytest.approx(0.371049, abs=1e-6)
    expected = [0.054353, 0.078772, 0.114160, 0.165447, 0.239774, 0.347494]
    assert_allclose(die.probabilities, expected, atol=1e-6)
    assert (die.entropy, die.information().index) == pytest.approx((1.613581, 0.099443), abs=1e-6)
    assert die.information().equivalent_outcomes == pytest.approx(5.0208, abs=1e-4)
    assert die.concentration_interval(100) == pytest.approx((1.5661, 1.6136), abs=1e-4)
    fair = ji.fit_maxent("~ 1", DIE, moments={})
    assert fair.concentration_interval(100) == pytest.approx((1.7364, 1.7918), abs=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_the_dual_solves_the_primal(seed):
    generator = np.random.default_rng(seed)
    x, prior = generator.normal(size=(12, 3)), generator.dirichlet(np.full(12, 5))
    targets = generator.dirichlet(np.full(12, 3)) @ x
    primal = optimize.minimize(
        lambda p: special.rel_entr(p, prior).sum(),
        prior,
        method="SLSQP",
        bounds=[(1e-9, 1)] * 12,
        constraints={"type": "eq", "fun": lambda p: np.append(p @ x - targets, p.sum() - 1)},
        options={"ftol": 1e-15, "maxiter": 500},
    )
    points = pd.DataFrame(x, columns=list("abc"))
    fit = ji.fit_maxent("~ .", points, moments=dict(zip("abc", targets, strict=True)), prior=prior)
    assert_allclose(fit.probabilities, primal.x, atol=1e-6)
    assert fit.divergence == pytest.approx(primal.fun, abs=1e-9)


@pytest.mark.parametrize("name", ["lalonde_means", "lalonde_squares"])
def test_balancing_matches_r(name):
    case, people = reference_case(name)
    formula = "~ age + educ + race + married + nodegree + re74 + re75"
    if name == "lalonde_squares":
        formula += " + I(age**2) + I(educ**2) + I(re74**2) + I(re75**2)"
    fit = ji.fit_maxent(formula, people.query("treat == 0"), moments=people.query("treat == 1"))
    assert_allclose(fit.probabilities, case["weights"], rtol=1e-6)
    for column in ("age", "educ", "re74"):
        assert fit.multipliers[column] == pytest.approx(case["coefficients"][column], rel=1e-6)
    found = (fit.divergence, fit.effective_sample_size, fit.mean("re78"))
    assert_allclose(
        found, [case[k] for k in ("kl_from_base", "effective_sample_size", "outcome_mean")]
    )
    assert fit.balance()["gap_after"].abs().max() < 1e-9
    if name == "lalonde_means":
        errors = fit.bootstrap(1000, outcome="re78").intervals()["standard_error"]
        assert errors["mean(re78)"] == pytest.approx(case["outcome_mean_se"], rel=0.15)


@pytest.mark.parametrize(
    "shares",
    [
        {"party": {"left": 0.5, "centre": 0.2, "right": 0.3}},
        {"party": {"left": 0.5, "centre": 0.2, "right": 0.3, "other": 0}},
        {"party[T.left]": 0.5, "party[T.right]": 0.3},
        {"C(party)[centre]": 0.2, "party[right]": 0.3},
    ],
)
def test_margins_may_be_redundant(shares, voters):
    fit = ji.fit_maxent("~ party + age", pl.from_pandas(voters), moments=shares | {"age": 40})
    assert_allclose(fit.probabilities.groupby(voters["party"]).sum(), [0.2, 0.5, 0.3])
    assert fit.mean("age") == pytest.approx(40)


@pytest.mark.parametrize(
    ("formula", "moments", "error", "message"),
    [
        ("~ age", {"age": 200}, ji.EstimationError, "between 19 and 91"),
        ("~ age", {"age": 19}, ji.EstimationError, "between 19 and 91"),
        ("~ vote", {"vote": 0}, ji.EstimationError, "between 0 and 1"),
        ("~ age + I(age**2)", {"age": 50, "I(age**2)": 2000}, ji.EstimationError, "residual"),
        ("~ age + I(2 * age)", {"age": 50, "I(2 * age)": 99}, ji.EstimationError, "contradict"),
        ("~ I(0 * age)", {"I(0 * age)": 1}, ji.EstimationError, "between 0 and 0"),
        ("~ party", {"party": {"left": 0.5, "green": 0.5}}, ji.EstimationError, "No row has"),
        ("~ party", pd.DataFrame({"party": ["green"]}), ji.EstimationError, "'green'"),
        (
            "~ party",
            {"party": {"left": 0.5, "centre": 0.3, "right": 0.3}},
            ji.EstimationError,
            "sum to 1",
        ),
        ("~ age + educ", {"age": 50}, ji.DataError, "no target for 'educ'"),
        ("~ age", {"aeg": 50}, ji.DataError, "Did you mean 'age'"),
        ("~ age", {"age": np.nan}, ji.DataError, "finite number"),
        ("~ age", None, ji.DataError, "Give `moments`"),
    ],
)
def test_bad_targets(formula, moments, error, message, voters):
    with pytest.raises(error, match=message):
        ji.fit_maxent(formula, voters, moments=moments)


@pytest.mark.parametrize(("scale", "shift"), [(1e6, 0), (1e-6, 0), (1, 1e6), (1, -40)])
def test_units_and_origin_do_not_matter(scale, shift, voters):
    expected = ji.fit_maxent("~ age + educ", voters, moments={"age": 40, "educ": 4}).probabilities
    voters["age"] = voters["age"] * scale + shift
    fit = ji.fit_maxent("~ age + educ", voters, moments={"age": 40 * scale + shift, "educ": 4})
    assert_allclose(fit.probabilities, expected, rtol=1e-8)


def test_a_large_support_with_a_rare_level():
    generator = np.random.default_rng(0)
    rows = pd.DataFrame({"x": np.sort(generator.normal(size=140_000)), "rare": 0.0})
    rows.loc[[5, 70_000], "rare"] = 1
    fit = ji.fit_maxent("~ x + rare", rows, moments={"x": 0.3, "rare": 0.01})
    assert_allclose(fit.probabilities @ rows, [0.3, 0.01], rtol=1e-9)


def test_a_contingency_table_matches_a_log_linear_model():
    table = pd.DataFrame(itertools.product("ab", "cde", "fgh"), columns=["u", "v", "w"])
    table["n"] = np.random.default_rng(0).poisson(12, len(table))
    fit = ji.fit_maxent("n ~ u:v + v:w + u:w", table)
    peer = smf.glm("n ~ (u + v + w)**2", table, family=sm.families.Poisson()).fit(tol=1e-13)
    assert_allclose(fit.probabilities * table["n"].sum(), peer.fittedvalues, rtol=1e-8)
    assert fit.discrimination()[:2] == pytest.approx((peer.deviance, peer.df_resid))
    assert "Discrimination" in fit.summary()


@pytest.mark.parametrize(
    ("formula", "lower", "upper", "known"),
    [
        ("~ x", 0, np.inf, stats.expon(scale=250)),
        ("~ x + I(x**2)", -np.inf, np.inf, stats.norm(100, 3)),
        ("~ x + log(x)", 0, np.inf, stats.gamma(0.6, scale=0.01)),
        ("~ log(x) + log(1 - x)", 0, 1, stats.beta(2, 5)),
        ("~ log(x)", 1, np.inf, stats.pareto(2.5)),
    ],
)
def test_densities_are_recovered_from_their_moments(formula, lower, upper, known):
    moments = {}
    for term in formula[2:].split(" + "):
        feature = eval(f"lambda x: {term}", {"log": np.log, "I": lambda x: x})
        moments[term] = sum(
            known.expect(feature, lb=a, ub=b, epsabs=1e-13, epsrel=1e-13)
            for a, b in itertools.pairwise([lower, *known.ppf([0.01, 0.5, 0.99]), upper])
        )
    fit = ji.fit_maxent(formula, ji.Interval("x", lower, upper), moments=moments)
    points = known.ppf([0.01, 0.3, 0.7, 0.99])
    assert_allclose(fit.density(points), known.pdf(points), rtol=1e-6)
    assert fit.entropy == pytest.approx(known.entropy(), abs=1e-6)


def test_a_normal_prior_is_shifted():
    fit = ji.fit_maxent("~ x", ji.Interval("x"), moments={"x": 1.5}, prior=stats.norm.pdf)
    assert fit.density(0.0) == pytest.approx(stats.norm.pdf(1.5))
    assert (fit.divergence, fit.entropy) == pytest.approx((1.5**2 / 2, stats.norm.entropy()))


def test_a_mean_alone_gives_no_density_on_the_line():
    with pytest.raises(ji.EstimationError, match="escapes to infinity"):
        ji.fit_maxent("~ x", ji.Interval("x"), moments={"x": 1})


def test_replicates_solve_the_weights_again(voters):
    options = {"formula": "~ age + educ", "moments": {"age": 40, "educ": 4}, "prior": "income"}
    result = ji.fit_maxent(data=voters, **options).bootstrap(20, outcome="vote")
    errors = result.intervals(method="bca")["standard_error"]
    for replicate, counts in zip(result.replicates.to_numpy(), drawn_counts(944, 20), strict=True):
        exact = ji.fit_maxent(data=voters.loc[voters.index.repeat(counts.astype(int))], **options)
        expected = [
            *exact.multipliers,
            exact.divergence,
            exact.effective_sample_size,
            exact.mean("vote"),
        ]
        assert np.max(np.abs(replicate - expected) / errors) < 1e-3


def test_replicates_that_lose_a_category_fail(voters):
    fit = ji.fit_maxent("~ rare", voters.assign(rare=voters.index < 1), moments={"rare": 0.01})
    with pytest.warns(ji.BootstrapWarning):
        result = fit.bootstrap(40, outcome="age")
    assert_allclose(result.status != "converged", drawn_counts(944, 40)[:, 0] == 0)
    assert np.isinf(result.intervals().loc["mean(age)", "upper"])


def test_uncertain_moments_of_a_die():
    means = np.random.default_rng(0).normal(5, 0.7, 200)
    posterior = ji.fit_maxent("~ face", DIE, moments={"face": 4.5}).posterior({"face": means})
    assert posterior.infeasible_share == np.mean(means >= 6) > 0
    exact = ji.fit_maxent("~ face", DIE, moments={"face": means[0]})
    assert_allclose(
        posterior.draws.loc[0, ["face", "entropy"]], [exact.multipliers["face"], exact.entropy]
    )
    assert posterior.intervals().eval("lower < median < upper").all()


def test_whole_numbers_name_the_levels_of_a_float_column(voters):
    shares = {"vote": {0: 0.3, 1: 0.7}}
    fit = ji.fit_maxent("~ C(vote)", voters.astype({"vote": float}), moments=shares)
    assert fit.mean("vote") == pytest.approx(0.7)
