"""Logits against results from R, statsmodels and the papers."""

import numpy as np
import optax
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import jaxinfo as ji
from tests.support import LONG, TRIP_LAYOUT, fit_trips, reference_case

AIR = "I(hinc * (mode == 'air'))"
FARE = "I(CO / 100 * (1 - GA * (alternative != 'CAR')))"
VOTERS = "logpopul + selfLR + age + educ + income"
MODELS = {
    "travelmode": (f"choice ~ gc + ttme + {AIR}", TRIP_LAYOUT),
    "travelmode_mixed": ("choice ~ gc + ttme | hinc", TRIP_LAYOUT),
    "travelmode_weighted": (
        f"choice ~ gc + ttme + {AIR}",
        TRIP_LAYOUT | {"weights": "wesml_weight"},
    ),
    "travelmode_prior": (f"choice ~ gc + ttme + {AIR} | 0", TRIP_LAYOUT | {"prior": "pop_share"}),
    "fishing_conditional": ("mode ~ price + catch | 0", LONG),
    "fishing_mixed": ("mode ~ price + catch | income", LONG),
    "fishing_three_part": ("mode ~ price | income | catch", LONG),
    "swissmetro": (f"CHOICE ~ I(TT / 100) + {FARE}", LONG | {"reference": "SM", "panel": "ID"}),
    "electricity": ("choice ~ pf + cl + loc + wk + tod + seas | 0", LONG | {"panel": "id"}),
    "anes96": (f"PID ~ {VOTERS}", {}),
    "anes96_vote": (f"vote ~ {VOTERS}", {}),
    "spector": ("GRADE ~ GPA + TUCE + PSI", {}),
}
NAMES = {"const": "Intercept", "hinc_air": AIR, "B_TIME": "I(TT / 100)", "B_COST": FARE}


def fit_reference(name, change=lambda data: data, **options):
    case, data = reference_case(name)
    layout = case["layout"]
    if layout.get("varying"):
        data = ji.wide_to_long(
            data,
            choice=layout["choice"],
            alternatives=layout.get("choice_codes", layout["alternatives"]),
            varying=layout["varying"],
            available=layout.get("availability"),
        )
    formula, roles = MODELS[name]
    return case, ji.fit_logit(formula, change(data), **roles, **options)


def assert_matches(found, recorded, rtol=1e-6):
    names = [NAMES.get(name, name.replace("asc:", "Intercept:")) for name in recorded]
    assert_allclose(found[names], list(recorded.values()), rtol=rtol)


@pytest.mark.parametrize("name", MODELS)
def test_reference_case(name):
    case, fit = fit_reference(name)
    assert len(fit.coefficients) == len(case["coefficients"])
    assert_matches(fit.coefficients, case["coefficients"])
    assert_matches(fit.standard_errors("hessian"), case["se_hessian"])
    assert_matches(fit.standard_errors("robust"), case["se_sandwich"])
    if "se_cluster" in case:
        assert_matches(fit.standard_errors("cluster"), case["se_cluster_adjusted"])
        # With hundreds of people, correcting for each one's leverage comes to nearly the same.
        assert_matches(fit.standard_errors(), case["se_cluster_adjusted"], rtol=1e-3)
    assert fit.log_likelihood == pytest.approx(case["loglik"], rel=1e-9)
    assert fit.information_test().usefulness == pytest.approx(case["rho2_equal"], rel=1e-6)
    against_constants = fit.information_test(null="constants")
    assert against_constants.usefulness == pytest.approx(case["rho2_constants"], rel=1e-6)
    if "entropy_of_fit" in case:
        total = fit.information().entropy * case["sum_of_weights"]
        assert total == pytest.approx(case["entropy_of_fit"], rel=1e-7)
    predicted = fit.predict().rename(columns=str).iloc[:3]
    expected = pd.DataFrame(case["fitted_first3"]).rename(columns={0: "1"})
    assert_allclose(predicted[expected.columns], expected, atol=1e-7)


@pytest.mark.parametrize("name", ["travelmode", "anes96_vote"])
def test_reference_bootstrap(name):
    case, fit = fit_reference(name)
    recorded = case["bootstrap"]
    errors = fit.bootstrap(2000).intervals()["standard_error"]
    assert_matches(errors, recorded["se"], rtol=0.15)
    assert errors["usefulness"] == pytest.approx(recorded["rho2_equal"]["se"], rel=0.15)

    first = recorded["first_replicate"]
    table = np.column_stack([first["times_each_unit_drawn"]] * 2)
    replicate = fit.bootstrap(scheme=ji.schemes.ReplicateWeights(table)).replicates.iloc[0]
    exact = {
        NAMES.get(k, k.replace("asc:", "Intercept:")): v for k, v in first["coefficients"].items()
    }
    assert ((replicate - pd.Series(exact)).dropna().abs() / fit.standard_errors()).max() < 1e-3
    assert replicate["usefulness"] == pytest.approx(first["rho2_equal"], abs=1e-6)


def test_travelmode_diagnostics(trip_fit):
    information = trip_fit.information()
    assert trip_fit.log_likelihood == pytest.approx(-189.525153, abs=1e-6)
    assert information.index == pytest.approx(0.348983, abs=1e-6)
    assert information.equivalent_outcomes == pytest.approx(2.465762, abs=1e-6)
    equal, shares = (trip_fit.information_test(null=null) for null in ("equal", "shares"))
    assert (equal.usefulness, shares.usefulness) == pytest.approx((0.348983, 0.332091), abs=1e-6)
    assert (equal.significance, shares.significance) == pytest.approx(
        (203.1933, 188.4672), abs=1e-4
    )
    assert (equal.degrees_of_freedom, shares.degrees_of_freedom) == (8, 5)
    assert equal.first_preference_recovery == pytest.approx(0.738095, abs=1e-6)


def test_categories_and_transforms_match_statsmodels():
    voters = ji.datasets.anes96()
    formula = "vote ~ C(educ) + np.log(age) + selfLR * income"
    fit, peer = ji.fit_logit(formula, voters), smf.logit(formula, voters).fit(disp=0, tol=1e-12)
    assert_allclose(fit.coefficients[peer.params.index], peer.params, rtol=1e-7)
    assert_allclose(fit.standard_errors()[peer.params.index], peer.bse, rtol=1e-7)
    assert_allclose(fit.predict(voters[:5])[1], peer.predict(voters[:5]), rtol=1e-7)


def test_multinomial_matches_statsmodels():
    voters = ji.datasets.anes96()
    fit = ji.fit_logit(f"PID ~ {VOTERS}", voters)
    peer = smf.mnlogit(f"PID ~ {VOTERS}", voters).fit(disp=0, tol=1e-12)
    assert_allclose(fit.coefficients, peer.params.to_numpy().ravel(), rtol=1e-7)
    assert_allclose(fit.standard_errors(), peer.bse.to_numpy().ravel(), rtol=1e-7)


@pytest.mark.parametrize(
    "convert", [pl.from_pandas, pa.Table.from_pandas, lambda data: pl.from_pandas(data).lazy()]
)
def test_other_tables_give_the_same_fit(convert, trips, trip_fit):
    assert_allclose(fit_trips(convert(trips)).coefficients, trip_fit.coefficients, rtol=1e-10)


@pytest.mark.parametrize("optimizer", [optax.lbfgs(), optax.adam(0.05)])
def test_a_users_optimiser_does_the_work(optimizer, trips, trip_fit):
    fit = fit_trips(trips, optimizer=optimizer)
    assert_allclose(fit.coefficients, trip_fit.coefficients, rtol=1e-8)
    assert fit._estimate.solution.optimizer_steps > 5 and fit._estimate.solution.steps <= 2


def test_fixing_a_coefficient_at_zero_drops_it(trips):
    pinned, dropped = fit_trips(trips, fixed={"gc": 0}), fit_trips(trips, "choice ~ ttme | hinc")
    assert_allclose(pinned.coefficients.drop("gc"), dropped.coefficients, rtol=1e-8)
    assert_allclose(pinned.standard_errors().drop("gc"), dropped.standard_errors(), rtol=1e-8)
    assert pinned.standard_errors()["gc"] == 0


def test_fixing_coefficients_at_their_estimates_changes_nothing(trips, trip_fit):
    fixed = trip_fit.coefficients[["Intercept:air", "ttme"]]
    assert_allclose(fit_trips(trips, fixed=fixed).coefficients, trip_fit.coefficients, rtol=1e-8)


def test_frequencies_are_repeated_cases(trips):
    trips["count"] = trips["individual"] % 3
    copies = [
        trips[trips["count"] > k].eval(f"individual = individual + {1000 * k}") for k in (0, 1)
    ]
    counted, repeated = fit_trips(trips, frequencies="count"), fit_trips(pd.concat(copies))
    assert_allclose(counted.table("robust"), repeated.table("robust"), rtol=1e-7)
    assert_allclose(counted.table(), repeated.table(), rtol=1e-7)
    tests = counted.information_test(), repeated.information_test()
    assert tests[0].significance == pytest.approx(tests[1].significance)


def test_default_inference_ignores_the_scale_of_weights(trips):
    fit = fit_trips(trips, weights="wesml_weight")
    scaled = fit_trips(trips.eval("wesml_weight = wesml_weight * 1e4"), weights="wesml_weight")
    assert_allclose(scaled.table(), fit.table(), rtol=1e-7)
    assert scaled.log_likelihood == pytest.approx(1e4 * fit.log_likelihood)
    p_values = [f.information_test().significance_p_value for f in (fit, scaled)]
    assert p_values[0] == pytest.approx(p_values[1], rel=1e-6)


def test_moments_are_the_means_of_the_chosen_rows(trips, trip_fit):
    chosen = trips[trips["choice"] == 1]
    by_air = chosen["mode"] == "air"
    expected = [by_air.mean(), chosen["gc"].mean(), (chosen["hinc"] * by_air).mean()]
    assert_allclose(trip_fit.moments[["Intercept:air", "gc", "hinc:air"]], expected, rtol=1e-9)
