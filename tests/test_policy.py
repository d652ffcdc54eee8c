import math
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from scipy.special import logsumexp

import jaxinfo as ji
from tests.support import LONG, TRIP_LAYOUT, fit_trips, simulate


def mean_shares(fit, data, weights=None):
    return np.average(fit.predict(data), axis=0, weights=weights)


@pytest.mark.parametrize(
    "formula", ["choice ~ np.log(gc) + gc:hinc | hinc | invt", "choice ~ gc + I(ttme**2) | 0"]
)
def test_elasticities_and_effects_are_those_of_the_predictions(trips, formula):
    trips = trips.query("choice == 1 or index % 7 > 0").sample(frac=1, random_state=0)
    fit = fit_trips(trips, formula, weights="wesml_weight")
    weights = trips.groupby("individual")["wesml_weight"].first()
    labels, base = fit.predict().columns, mean_shares(fit, trips, weights)
    step = 1e-5 * (trips["mode"] == "train")
    for found, change, scale in [
        (fit.elasticities("gc"), step * trips["gc"], base),
        (fit.marginal_effects("gc"), step, 1),
    ]:
        up, down = (
            mean_shares(fit, trips.assign(gc=trips["gc"] + s * change), weights) for s in (1, -1)
        )
        np.testing.assert_allclose(
            found.loc["train", "estimate"][labels], (up - down) / 2e-5 / scale, rtol=1e-5
        )


def test_marginal_effects_and_their_errors_match_statsmodels():
    voters = ji.datasets.anes96().assign(rich=lambda d: np.where(d["income"] > 17, "yes", "no"))
    formula = "vote ~ selfLR + age + rich"
    found = (
        ji.fit_logit(formula, voters)
        .marginal_effects(data=voters)
        .xs(1, level="share")
        .droplevel(1)
    )
    expected = smf.logit(formula, voters).fit(disp=0).get_margeff(dummy=True)
    table = found.loc[["rich", "selfLR", "age"]]
    np.testing.assert_allclose(table["estimate"], expected.margeff, rtol=1e-6)
    np.testing.assert_allclose(table["standard_error"], expected.margeff_se, rtol=1e-5)


def test_a_jump_has_no_derivative(trips):
    with pytest.raises(ji.DataError, match="jumps"):
        fit_trips(trips, "choice ~ gc | I(hinc > 30)").marginal_effects("hinc")


def test_willingness_to_pay_by_both_methods(trip_fit):
    b, covariance = trip_fit.coefficients, trip_fit.covariance().loc[["ttme", "gc"], ["ttme", "gc"]]
    slopes = np.array([-1 / b["gc"], b["ttme"] / b["gc"] ** 2])
    row = trip_fit.willingness_to_pay("gc").loc["ttme"]
    assert row["estimate"] == pytest.approx(-b["ttme"] / b["gc"])
    assert row["standard_error"] == pytest.approx(np.sqrt(slopes @ covariance @ slopes))
    assert len(trip_fit.willingness_to_pay("gc", "hinc")) == 3
    result = trip_fit.bootstrap(300, statistics=lambda fit: {"worth": -fit["gc"] / fit["ttme"]})
    found = trip_fit.willingness_to_pay("ttme", "gc", bootstrap=result)
    np.testing.assert_allclose(found.iloc[0], result.intervals().loc["worth", found.columns])


def test_shares_and_surplus_when_an_alternative_goes_and_a_price_rises(trips, trip_fit):
    scenario = trips.query("mode != 'bus'").assign(gc=lambda d: d["gc"] + 10 * (d["mode"] == "car"))
    table = trip_fit.shares(scenario)["estimate"].unstack().sort_index(axis=1)
    np.testing.assert_allclose(table.loc["before"], np.array([58, 30, 59, 63]) / 210)
    np.testing.assert_allclose(table.loc["after"], mean_shares(trip_fit, scenario))
    b = trip_fit.coefficients

    def log_sum(data):
        own = [data["mode"].map(lambda m, n=n: b.get(f"{n}:{m}", 0)) for n in ("Intercept", "hinc")]
        utility = b["gc"] * data["gc"] + b["ttme"] * data["ttme"] + own[0] + own[1] * data["hinc"]
        return utility.groupby(data["individual"]).agg(logsumexp).mean()

    assert trip_fit.log_sums().mean() == pytest.approx(log_sum(trips))
    expected = (log_sum(trips) - log_sum(scenario)) / b["gc"]
    assert trip_fit.consumer_surplus(scenario, cost="gc")["estimate"].item() == pytest.approx(
        expected
    )
    dearer = trip_fit.consumer_surplus(trips.assign(gc=trips["gc"] + 3), cost="gc").iloc[0]
    np.testing.assert_allclose(dearer, [-3, 0, -3, -3], atol=1e-9)


def test_a_new_alternative_takes_a_share(trips):
    fit = fit_trips(trips, "choice ~ gc + ttme | 0")
    scenario = pd.concat([trips, trips.query("mode == 'bus'").assign(mode="coach")])
    table = fit.shares(scenario)["estimate"]
    assert table["before", "coach"] == 0 < table["after", "coach"] == table["after", "bus"]


def test_wald_and_likelihood_ratio_tests_and_criteria(trips, trip_fit):
    voters, formula = ji.datasets.anes96(), "vote ~ selfLR + age + educ"
    fit, peer = ji.fit_logit(formula, voters), smf.logit(formula, voters).fit(disp=0)
    assert (fit.aic, fit.bic) == pytest.approx((peer.aic, peer.bic))
    for ours, theirs in [
        (["age", "educ"], "age = 0, educ = 0"),
        ({"selfLR": 1}, "selfLR = 1"),
        (lambda b: b["age"] - b["educ"], "age = educ"),
    ]:
        assert fit.wald_test(ours).p_value == pytest.approx(
            peer.wald_test(theirs, scalar=True).pvalue
        )
    smaller = fit_trips(trips, "choice ~ gc + ttme")
    ratio = 2 * (trip_fit.log_likelihood - smaller.log_likelihood)
    assert trip_fit.likelihood_ratio_test(smaller)[:3] == pytest.approx(
        (ratio, 3, stats.chi2.sf(ratio, 3))
    )
    assert trip_fit.wald_test("hinc").degrees_of_freedom == 3
    assert smaller.likelihood_ratio_test(trip_fit) == trip_fit.likelihood_ratio_test(smaller)
    assert "188.47 on 5 degrees" in str(trip_fit.likelihood_ratio_test())
    with pytest.raises(ji.EstimationError, match="not a special case"):
        fit_trips(trips, "choice ~ invt").likelihood_ratio_test(trip_fit)


@pytest.mark.parametrize("reference", ["car", "air"])
def test_hausman_and_mcfadden_against_a_direct_refit(trips, reference):
    formula = "choice ~ gc + ttme + I(hinc * (mode == 'air'))"
    whole = fit_trips(trips, formula)
    fliers = trips.query("mode == 'air' and choice == 1")["individual"]
    part = fit_trips(
        trips[(trips["mode"] != "air") & ~trips["individual"].isin(fliers)], "choice ~ gc + ttme"
    )
    names = part.coefficients.index
    change = part.coefficients - whole.coefficients[names]
    expected = change @ np.linalg.solve(
        part.covariance() - whole.covariance().loc[names, names], change
    )
    found = fit_trips(trips, formula, reference=reference).iia_test("air", classic=True)
    assert (found.statistic, found.degrees_of_freedom) == pytest.approx((expected, 4), rel=1e-6)


def test_the_robust_test_of_iia_holds_its_size():
    found = []
    for seed in range(150):
        frame = simulate(400, [1.0, -0.5], 4, seed)[0].assign(w=lambda d: 1 + d["case"] % 3)
        found.append(
            ji.fit_logit("choice ~ x0 + x1 | 0", frame, **LONG, weights="w").iia_test(0).p_value
        )
    assert stats.kstest(found, "uniform").pvalue > 0.01


def test_results_survive_pickling(trips):
    fit = ji.fit_logit(
        "choice ~ I(gc / math.pi) + scale(ttme) | C(psize > 1)", trips, **TRIP_LAYOUT
    )
    die = ji.fit_maxent("~ np.log(x)", {"x": [1, 2, 3, 4]}, moments={"np.log(x)": 1})
    others = [
        die,
        fit.information_test(),
        fit.bootstrap(20, statistics=lambda b: b["Intercept:air"]),
    ]
    others += [ji.model_table([fit]), ji.bootstrap(lambda x, w: x @ w, np.arange(9.0), 20)]
    for result in [fit, fit.bootstrap_importance(20), *others]:
        assert str(pickle.loads(pickle.dumps(result))) == str(result)
    again = pickle.loads(pickle.dumps(fit))
    pd.testing.assert_frame_equal(again.predict(trips[:8]), fit.predict()[:2])
    pd.testing.assert_frame_equal(again.elasticities("gc"), fit.elasticities("gc"))
    assert len(pickle.loads(pickle.dumps(fit.bootstrap(20))).extend(5)) == 25
    assert b"invc" not in pickle.dumps(fit) and math.isfinite(again.aic)


def test_the_side_by_side_table_keeps_labels_as_text(trips, trip_fit, tmp_path):
    odd = fit_trips(trips.replace({"mode": {"bus": "<b>$x_1$[bold]"}}), "choice ~ gc")
    table = ji.model_table({"=1+1": trip_fit, "odd": odd})
    assert (
        "-0.0955***" in str(table) and "(0.0105)" in str(table) and "<b>$x_1$[bold]" in str(table)
    )
    assert "&lt;b&gt;" in table.to_html() and "<b>" not in table.to_html()
    assert r"\textless{}b\textgreater{}\$x\_1\${[}bold]" in table.to_latex()
    for name in ("t.csv", "t.xlsx"):
        ji.export_table(table, tmp_path / name)
    assert pd.read_csv(tmp_path / "t.csv").columns[1] == "'=1+1"
    assert pd.read_excel(tmp_path / "t.xlsx", engine="openpyxl").columns[1] == "=1+1"


@pytest.mark.parametrize("terms", ["gc + gc:hinc", "gc + I(gc**2)", "np.log(gc)"])
def test_money_needs_a_linear_cost(trips, terms):
    with pytest.raises(ji.DataError, match="once, and linearly"):
        fit_trips(trips, f"choice ~ {terms}").consumer_surplus(trips, cost=terms.split()[0])


def test_surplus_ignores_a_scenarios_own_weights(trips):
    fit = fit_trips(trips, "choice ~ I(gc / 10) + ttme", weights="wesml_weight")
    found = fit.consumer_surplus(trips.assign(wesml_weight=trips["hinc"]), cost="I(gc / 10)")
    assert found["estimate"].item() == pytest.approx(0, abs=1e-12)


def test_derivatives_at_zero(trips):
    fit = fit_trips(trips.assign(wait=trips["ttme"] * 1e4), "choice ~ gc + np.log1p(wait) | 0")
    p = fit.predict()["car"]  # nobody waits for a car
    found = fit.marginal_effects("wait").loc[("car", "car"), "estimate"]
    assert found == pytest.approx((p * (1 - p)).mean() * fit.coefficients.iloc[1], rel=1e-5)
    with pytest.raises(ji.DataError, match="no finite derivative"):
        fit_trips(trips, "choice ~ gc + np.sqrt(ttme)").marginal_effects("ttme")


@pytest.mark.parametrize("term", ["I(gc - gc.mean())", "I(gc / gc.std())", "gc.rank()"])
def test_a_term_of_the_whole_column_is_not_recomputed_on_new_data(trips, term):
    with pytest.raises(ji.DataError, match="whole column"):
        fit_trips(trips, f"choice ~ {term} + ttme").predict(trips[:8])


def test_log_sums_keep_the_level_of_specific_attributes(trips):
    fit = fit_trips(trips, "choice ~ gc | hinc | invt")
    b, cars = fit.coefficients, trips.query("mode == 'car'").set_index("individual")
    expected = b["gc"] * cars["gc"] + b["invt:car"] * cars["invt"] - np.log(fit.predict()["car"])
    np.testing.assert_allclose(fit.log_sums(), expected)


def test_scenarios_that_have_no_answer_are_refused(trips, trip_fit):
    with pytest.raises(ji.DataError, match="changes 'hinc'"):
        trip_fit.consumer_surplus(trips.eval("hinc = 1.1 * hinc"), cost="gc")
    poorer = trips.query("hinc < 30")
    with pytest.raises(ji.DataError, match="of the 210 cases"):
        trip_fit.shares(poorer)
    assert (trip_fit.shares(poorer, poorer).loc["change", "estimate"] == 0).all()


def test_an_updated_fit_has_the_policy_tools_of_the_whole_model(trips, trip_fit):
    shares = {"Intercept:air": 0.14, "Intercept:train": 0.13, "Intercept:bus": 0.09}
    updated = fit_trips(trips, "~ 1", prior=trip_fit, moments=shares, reference="car")
    refit = fit_trips(trips, fixed=trip_fit.coefficients.drop(list(shares)), moments=shares)
    toll = trips.assign(gc=trips["gc"] + 30 * (trips["mode"] == "car"))
    for ask in (
        lambda fit: fit.elasticities("gc")["estimate"],
        lambda fit: fit.marginal_effects("hinc")["estimate"],
        lambda fit: fit.consumer_surplus(toll, cost="gc")["estimate"],
        lambda fit: fit.log_sums(),
    ):
        np.testing.assert_allclose(ask(updated), ask(refit), rtol=1e-6)
    np.testing.assert_allclose(*(f.willingness_to_pay("gc", "ttme") for f in (updated, trip_fit)))
    replicates = updated.bootstrap(640)
    np.testing.assert_allclose(
        replicates.intervals()["standard_error"][:3], updated.standard_errors(), rtol=0.15
    )
    np.testing.assert_allclose(
        *(
            updated.shares(toll, bootstrap=b).loc["change", "standard_error"]
            for b in (replicates, None)
        ),
        rtol=0.15,
    )


def test_an_update_on_the_same_choices_has_the_error_of_both_stages(trips):
    """Adding to an earlier estimate what the same data says beyond it gives the same model."""
    earlier, whole = fit_trips(trips, "choice ~ gc"), fit_trips(trips, "choice ~ gc + ttme")
    updated = fit_trips(trips, "choice ~ gc + ttme", prior=earlier, reference="bus")
    found = updated.willingness_to_pay("gc", "ttme").iloc[0]
    b, covariance = (
        whole.coefficients,
        whole.covariance("robust").loc[["ttme", "gc"], ["ttme", "gc"]],
    )
    slopes = np.array([-1 / b["gc"], b["ttme"] / b["gc"] ** 2])
    assert found["estimate"] == pytest.approx(-b["ttme"] / b["gc"])
    assert found["standard_error"] == pytest.approx(np.sqrt(slopes @ covariance @ slopes))


def test_willingness_to_pay_runs_through_every_term(trips):
    trips["long"] = np.where(trips["invt"] > 500, "yes", "no")
    fit = fit_trips(trips, "choice ~ gc + ttme + I(ttme**2) + long + I((long == 'yes') * hinc)")
    b, p = (
        fit.coefficients,
        fit.predict().stack().loc[trips.set_index(["individual", "mode"]).index],
    )
    found = fit.willingness_to_pay("gc")["estimate"]
    slope = b["ttme"] + 2 * b["I(ttme ** 2)"] * trips["ttme"]
    assert found["ttme"] == pytest.approx(-np.average(slope, weights=p) / b["gc"], rel=1e-5)
    step = b["long[T.yes]"] + b.iloc[-1] * trips["hinc"].mean()
    assert found["long[T.yes]"] == pytest.approx(-step / b["gc"])


def test_limits_of_a_ratio_are_where_its_wald_test_rejects(trip_fit):
    row = trip_fit.willingness_to_pay("gc", "ttme").iloc[0]
    for limit in row[["lower", "upper"]]:
        test = trip_fit.wald_test(lambda b, limit=limit: b["ttme"] + limit * b["gc"])
        assert test.p_value == pytest.approx(0.05)
    wide = trip_fit.willingness_to_pay("gc", "ttme", level=0.999).iloc[0]
    assert (wide["lower"], wide["upper"]) == (-np.inf, np.inf)


def test_a_dummy_of_the_alternatives_steps_from_0_to_1(trips):
    trips["slow"] = (trips["invt"] > 500) * 1
    fit = fit_trips(trips, "choice ~ gc + ttme + slow")
    on, off = (trips.assign(slow=trips["slow"].mask(trips["mode"] == "bus", v)) for v in (1, 0))
    found = fit.marginal_effects("slow").loc["bus", "estimate"].sort_index()
    np.testing.assert_allclose(found, mean_shares(fit, on) - mean_shares(fit, off))


@pytest.mark.parametrize("design", [{}, {"weights": "wesml_weight"}])
def test_the_samples_own_shares_have_the_error_of_a_proportion(trips, design):
    fit, chosen = fit_trips(trips, **design), trips.query("choice == 1")
    weights = chosen["wesml_weight"] if design else np.ones(210)
    marks = (chosen["mode"] == "air").to_numpy()
    error = np.linalg.norm(weights * (marks - np.average(marks, weights=weights))) / weights.sum()
    own, given = (fit.shares(trips, data).loc[("before", "air")] for data in (None, trips))
    assert own["standard_error"] == pytest.approx(error, rel=0.04)
    assert given["standard_error"] != pytest.approx(error, rel=0.04)


def test_a_failed_coefficient_spoils_only_what_moves_with_it(trips):
    took = trips.query("choice == 1").groupby("mode")["individual"].agg(list)
    offered = trips["individual"].isin(took["air"][:2] + took["car"][:8])
    trips["promo"] = 2.0 * (offered & (trips["mode"] == "air"))
    fit = fit_trips(trips, "choice ~ gc + ttme + promo")
    with pytest.warns(ji.BootstrapWarning):
        replicates = fit.bootstrap(320)
    worth = fit.willingness_to_pay("gc", ["ttme", "promo"], bootstrap=replicates)
    assert np.isfinite(worth.loc["ttme"]).all() and worth.loc["promo", "lower"] == -np.inf
    assert np.isfinite(fit.elasticities("gc", bootstrap=replicates)).all(axis=None)


def test_the_side_by_side_table_shows_references_that_differ(trips, trip_fit):
    table = ji.model_table([trip_fit, fit_trips(trips, reference="bus")]).to_frame()
    assert table.loc["Reference"].to_list() == ["car", "bus"]


@pytest.mark.parametrize(
    ("slip", "message"),
    [
        (lambda fit: fit.bootstrap(2, statistics=lambda b: np.exp(b["gc"])), "jax.numpy"),
        (lambda fit: fit.wald_test(lambda b: float(b["gc"])), "jax.numpy"),
        (lambda fit: fit.wald_test(fit), "Name terms"),
        (lambda fit: ji.export_table(fit.summary(), "t.csv"), "not a table"),
        (lambda fit: ji.plot.coefficients({"a": fit}), "one logit"),
        (lambda fit: ji.wide_to_long({"a": [1]}, alternatives="ab", varying=["a"]), "maps"),
    ],
)
def test_ordinary_slips_say_what_to_pass(slip, message, trip_fit):
    with pytest.raises(ji.DataError, match=message):
        slip(trip_fit)
