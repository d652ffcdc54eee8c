"""What every family of choice models must do, a user's own among them."""

import functools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import jaxinfo as ji
from tests.support import LONG, drawn_counts, heteroscedastic

Heteroscedastic = heteroscedastic()
FAMILIES = {
    "logit": None,
    "nested": ji.Nested({"ab": ["a", "b"], "cd": ["c", "d"]}),
    "firth": ji.Firth(),
    "own": Heteroscedastic("group"),
}
PLAIN = {"nested": {"lambda(ab)": 1, "lambda(cd)": 1}, "own": {"log_scale(young)": 0}}
FORMULA, CASES = "choice ~ cost + time | income", 400

pytestmark = pytest.mark.parametrize("name", FAMILIES)


@functools.cache
def table():
    """Choice sets vary, and some cases have nothing of the second nest."""
    generator = np.random.default_rng(3)
    data = pd.DataFrame(generator.normal(size=(CASES * 4, 2)), columns=["cost", "time"])
    data["case"], slot = np.divmod(data.index, 4)
    data["alternative"] = np.array(list("abcd"))[slot]
    by_case = {
        "income": generator.normal(50, 10, CASES),
        "group": generator.choice(["old", "young"], CASES),
        "count": generator.integers(1, 3, CASES),
        "weight": generator.uniform(0.5, 2, CASES),
        "person": np.arange(CASES) // 4,
    }
    data = data.assign(**{name: values[data["case"]] for name, values in by_case.items()})
    noise = generator.normal(size=CASES * 2).repeat(2) + generator.gumbel(size=len(data))
    data["utility"] = noise - data["cost"] - 0.6 * data["time"]
    data = data[(slot < 2) | (generator.random(len(data)) < 0.8)]
    return data.assign(choice=data["utility"] == data.groupby("case")["utility"].transform("max"))


def fit_to(data, name, formula=FORMULA, **options):
    return ji.fit_logit(formula, data, family=FAMILIES[name], **LONG, **options)


@functools.cache
def fitted(name):
    return fit_to(table(), name)


def chosen_log_p(fit):
    chosen = table()[table()["choice"]]
    p = fit.predict(table())
    return np.log(p.to_numpy()[np.arange(CASES), p.columns.get_indexer(chosen["alternative"])])


def test_probabilities_sum_to_one_over_what_is_available(name):
    p = fitted(name).predict()
    assert_allclose(p.sum(axis=1), 1, rtol=1e-13)
    assert ((p > 0) == table().pivot(index="case", columns="alternative")["cost"].notna()).all(
        axis=None
    )
    assert_allclose(chosen_log_p(fitted(name)).sum(), fitted(name).log_likelihood, rtol=1e-12)
    entropy = -(p * np.log(p.where(p > 0, 1))).sum(axis=1).mean()
    index = 1 - entropy / np.log((p > 0).sum(axis=1)).mean()
    assert_allclose(fitted(name).information().index, index, rtol=1e-9)


def test_frequencies_are_repeated_cases(name):
    data = table()[table()["case"] < 260]
    again = data[data["count"] == 2]
    repeated = fit_to(pd.concat([data, again.assign(case=again["case"] + CASES)]), name)
    counted = fit_to(data, name, frequencies="count")
    for kind in (None, "robust", "adjusted"):
        assert_frame_equal(counted.table(kind), repeated.table(kind), rtol=1e-5)
    assert_allclose(counted.bic, repeated.bic)


def test_padding_changes_nothing(name):
    extra = table().assign(case=lambda data: data["case"] + CASES, cost=7.0, counted=0)
    padded = fit_to(pd.concat([table().assign(counted=1), extra]), name, frequencies="counted")
    assert_frame_equal(padded.table(), fitted(name).table(), rtol=1e-7)
    few = fitted(name).predict(table()[table()["case"] < 3])
    assert_allclose(few, fitted(name).predict().iloc[:3], rtol=1e-12)


def test_a_replicate_is_a_refit(name):
    fit, counts = fitted(name), drawn_counts(CASES, 64, seed=5)
    replicates, errors = fit.bootstrap(64, seed=5).replicates, fit.standard_errors()
    for row in (0, 31, 63):
        data = table().assign(drawn=counts[row][table()["case"]])
        refit = fit_to(data, name, frequencies="drawn")
        gaps = (replicates.iloc[row][errors.index] - refit.coefficients) / errors
        assert gaps.abs().max() < 3e-3
        found = replicates.iloc[row]
        assert_allclose(found["information_index"], refit.information().index, atol=1e-4)
        assert_allclose(found["usefulness"], refit.information_test().usefulness, atol=1e-4)


def test_it_reduces_to_the_plain_logit(name):
    plain = fitted("logit")
    if name == "firth":  # whose penalty fades as the sample grows
        fit = fit_to(table().assign(many=10**7), name, frequencies="many")
        assert_allclose(fit.coefficients, plain.coefficients, rtol=1e-6)
        return
    fit, names = fit_to(table(), name, fixed=PLAIN.get(name)), plain.coefficients.index
    for kind in ("hessian", "robust", "adjusted"):
        assert_frame_equal(fit.table(kind).loc[names], plain.table(kind), rtol=1e-6)
    assert_frame_equal(fit.elasticities("cost"), plain.elasticities("cost"), rtol=1e-6)
    assert_allclose(fit.importance(), plain.importance(), rtol=1e-6)
    dearer = table().eval("cost = cost + 0.5 * (alternative == 'a')")
    surplus = (each.consumer_surplus(dearer, cost="cost") for each in (fit, plain))
    assert_frame_equal(*surplus, rtol=1e-6)
    assert_allclose(
        fit.information_test().significance_p_value,
        plain.information_test().significance_p_value,
        rtol=1e-5,
    )


def test_elasticities_and_log_sums_agree_with_finite_differences(name):
    fit, data = fitted(name), table()
    up, down = (data.eval(f"cost = cost + {h} * (alternative == 'c')") for h in (1e-5, -1e-5))
    slopes = (fit.predict(up) - fit.predict(down)).mean() / 2e-5
    assert_allclose(fit.marginal_effects("cost").loc["c", "estimate"], slopes, rtol=1e-6)
    # Roy's identity: an alternative's probability is the log-sum's slope in its utility.
    gains = (fit.log_sums(up) - fit.log_sums(down)) / 2e-5 / fit.coefficients["cost"]
    assert_allclose(gains, fit.predict()["c"], atol=1e-6)


def test_weights_and_panels_give_errors_that_the_bootstrap_confirms(name):
    fit = fit_to(table(), name, weights="weight", panel="person")
    errors = fit.standard_errors()
    assert_allclose(errors, fit.standard_errors("cluster"), rtol=0.1)
    spread = fit.bootstrap(256).replicates[errors.index].quantile([0.16, 0.84]).diff().iloc[1] / 2
    assert_allclose(spread, errors, rtol=0.3)
    rescaled = fit_to(
        table().eval("weight = weight * 1000"), name, weights="weight", panel="person"
    )
    assert_frame_equal(rescaled.table(), fit.table(), rtol=1e-6)
    smaller = fit_to(table(), name, "choice ~ cost | income", weights="weight", panel="person")
    assert fit.likelihood_ratio_test(smaller).p_value < 1e-6


def test_tests_and_decompositions(name):
    fit, smaller = fitted(name), fit_to(table(), name, "choice ~ cost + time")
    ratio, wald = fit.likelihood_ratio_test(smaller), fit.wald_test("income")
    assert ratio.degrees_of_freedom == wald.degrees_of_freedom == 3
    assert_allclose(ratio.statistic, wald.statistic, rtol=0.15)
    if name != "firth":
        assert_allclose(ratio.statistic, 2 * (fit.log_likelihood - smaller.log_likelihood))
    assert fit.information_test().significance_p_value < 1e-20
    assert fit.simulated_p_value(199) == 1 / 200
    assert 0.003 < fit.optimism(64).optimism < 0.05
    shares = fit.importance().iloc[:, 0]
    assert shares["cost"] > shares["time"] > shares["income"]
    assert np.isfinite(fit.bootstrap_importance(64).intervals()["upper"]).all()
    assert np.isfinite(fit.bootstrap(64, scheme="parametric").replicates).all(axis=None)


def test_saving_preserves_predictions(name, tmp_path):
    fit, without_d = fitted(name), table()[table()["alternative"] != "d"]
    fit.save(tmp_path / "model.json")
    loaded = ji.load(tmp_path / "model.json", {"Heteroscedastic": Heteroscedastic})
    assert str(loaded.summary()) == str(fit.summary())
    for data in (table(), without_d):
        assert_frame_equal(loaded.predict(data), fit.predict(data), check_exact=True)
        assert_frame_equal(loaded.shares(data, table()), fit.shares(data, table()))
    assert_frame_equal(*(f.willingness_to_pay("cost", data=table()) for f in (loaded, fit)))
