import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import softmax
from sklearn.metrics import log_loss

import jaxinfo as ji
from tests.support import LONG, fit_trips, reference_case, simulate


def predictions(seed=0, cases=300, alternatives=4, sharpness=1.0):
    generator = np.random.default_rng(seed)
    utility = generator.normal(size=(cases, alternatives)) + np.arange(alternatives) / 3
    choices = np.argmax(utility + generator.gumbel(size=utility.shape), axis=1)
    return softmax(sharpness * utility, axis=1), choices


@pytest.mark.parametrize("seed", range(3))
class TestTheorems:
    def test_1_a_perfect_model_explains_all_the_entropy(self, seed):
        _, choices = predictions(seed)
        test = ji.information_test(np.eye(4)[choices], choices, null="shares")
        assert test.information == pytest.approx(stats.entropy(np.bincount(choices)))
        assert test.usefulness == pytest.approx(1)

    def test_2_expected_information_is_mutual_information(self, seed):
        p, choices = predictions(seed)
        test = ji.information_test(p, choices, null=np.tile(p.mean(axis=0), (len(p), 1)))
        mutual = stats.entropy(p.mean(axis=0)) - stats.entropy(p, axis=1).mean()
        assert test.expected_information == pytest.approx(mutual)

    def test_3_observed_information_is_normal_about_its_expectation(self, seed):
        scores = [ji.information_test(*predictions([seed, r])).accuracy for r in range(150)]
        assert stats.kstest(scores, "norm").pvalue > 0.01

    def test_4_and_5_usefulness_is_rho_squared_and_significance_the_likelihood_ratio(self, seed):
        p, choices = predictions(seed)
        test, loss = ji.information_test(p, choices, null="equal"), log_loss(choices, p)
        assert test.usefulness == pytest.approx(1 - loss / np.log(4))
        assert test.significance == pytest.approx(2 * 300 * (np.log(4) - loss))

    def test_6_and_7_information_adds_along_a_chain(self, seed):
        p, choices = predictions(seed)
        vague = predictions(seed, sharpness=0.3)[0]
        ladder = ji.information_ladder(["equal", "shares", vague, p], choices)
        steps = [
            ji.information_test(vague, choices, null="shares").information,
            ji.information_test(p, choices, null=vague).information,
        ]
        np.testing.assert_allclose(ladder["information"][2:], steps)
        whole = ji.information_test(p, choices, null="equal")
        assert ladder["information"].sum() == pytest.approx(whole.information)
        assert ladder["usefulness"].iloc[-1] == pytest.approx(whole.usefulness)


def test_travelmode_values(trip_fit):
    equal, shares = (trip_fit.information_test(null=null) for null in ("equal", "shares"))
    assert (equal.usefulness, shares.usefulness) == pytest.approx((0.348983, 0.332091), abs=1e-6)
    assert (equal.significance, shares.significance) == pytest.approx((203.1933, 188.4672))
    assert equal.first_preference_recovery == pytest.approx(0.738095)
    assert (equal.degrees_of_freedom, shares.degrees_of_freedom) == (8, 5)
    assert np.isnan(equal.accuracy)
    assert "by construction" in str(equal.summary())


def test_frames_match_by_label_and_frequencies_are_repeats():
    p, choices = predictions()
    labels, counts = np.array(list("dbca")), np.arange(300) % 3
    frame = pd.DataFrame(p, index=np.arange(300) + 1000, columns=labels)
    named = pd.Series(labels[choices], frame.index).sample(frac=1, random_state=0)
    found = ji.information_test(frame, named, frequencies=counts, null="shares", hold_out=True)
    rows = np.repeat(np.arange(300), counts)
    repeated = ji.information_test(p[rows], choices[rows], null="shares", hold_out=True)
    for name in ("usefulness", "accuracy", "significance_p_value", "share_error", "cases"):
        assert getattr(found, name) == pytest.approx(getattr(repeated, name))


def test_aggregate_tests():
    p, choices = predictions()
    test, shares = ji.information_test(p, choices), np.bincount(choices) / 300
    assert test.first_preference_recovery == pytest.approx(np.mean(p.argmax(axis=1) == choices))
    assert (test.chance_recovery, test.market_share_recovery) == pytest.approx(
        (0.25, shares @ shares)
    )
    assert test.share_error == pytest.approx(100 * np.sqrt(np.mean((p.mean(0) / shares - 1) ** 2)))


def test_choice_sets_come_only_from_availability():
    p = np.array([[0.7, 0.3, 0], [0.2, 0.3, 0.5]])
    assert ji.information_test(p, [0, 2]).uncertainty == pytest.approx(np.log(3))
    assert ji.information_test(p, [0, 2], available=p > 0).uncertainty == pytest.approx(
        np.log(6) / 2
    )


@pytest.mark.parametrize(
    ("p", "choices", "message"),
    [
        ([[0.5, 0.5], [0.5, 0.5]], [1, 2], "0-based"),
        ([[0.5, 0.5], [0.5, 0.5]], [1], "2 cases"),
        ([0.5, 0.5], [1, 0], "both columns"),
    ],
)
def test_bad_predictions_are_refused(p, choices, message):
    with pytest.raises(ji.DataError, match=message):
        ji.information_test(p, choices)


def test_an_overconfident_model_is_rejected():
    test = ji.information_test(*predictions(sharpness=2), hold_out=True)
    assert "overconfident" in test.verdicts["Accuracy"]
    assert "beats the null" in test.verdicts["Significance"]


def test_explainable_usefulness_needs_constant_predictions():
    p, people = np.repeat([[0.7, 0.3], [0.4, 0.6]], 4, axis=0), np.repeat([0, 1], 4)
    choices = [0, 0, 0, 1, 1, 1, 1, 0]
    test = ji.information_test(p, choices, panel=people)
    ceiling = np.log(2) - stats.entropy([3, 1])
    assert test.explainable_usefulness == pytest.approx(test.information / ceiling)
    changing = ji.information_test(np.roll(p, 1, axis=0), choices, panel=people)
    assert np.isnan(changing.explainable_usefulness)
    assert "change between occasions" in changing.notes["explainable_usefulness"]


def test_a_nested_fit_as_the_null(trips, trip_fit):
    smaller = fit_trips(trips, "choice ~ gc + ttme")
    test = trip_fit.information_test(null=smaller)
    ratio = 2 * (trip_fit.log_likelihood - smaller.log_likelihood)
    assert test.significance_p_value == pytest.approx(stats.chi2.sf(ratio, 3))
    other = fit_trips(trips, "choice ~ invt")
    assert "not a special case" in trip_fit.information_test(null=other).notes["significance"]


def test_models_are_compared_on_the_same_resamples():
    p, choices = predictions(cases=1000)
    vague = predictions(cases=1000, sharpness=0.3)[0]
    found = ji.compare_models({"vague": vague, "true": p}, choices, replicates=1000)
    table = found.intervals()
    gains = np.log(p / vague)[np.arange(1000), choices] / np.log(4)
    assert table.loc["true - vague", "estimate"] == pytest.approx(gains.mean())
    assert table.loc["true - vague", "standard_error"] == pytest.approx(stats.sem(gains), rel=0.1)
    assert table.loc["true - vague", "lower"] > 0
    assert np.isfinite(found.intervals(method="bca").to_numpy()).all()


def test_fits_are_refitted_when_compared(trips, trip_fit, monkeypatch):
    monkeypatch.setattr("jaxinfo.runtime.padding._issued", {384})  # another padding
    other = fit_trips(trips, "choice ~ invt + ttme")
    found = ji.compare_models({"cost": trip_fit, "time": other}, replicates=200)
    own = trip_fit.bootstrap(200).replicates["usefulness"]
    np.testing.assert_allclose(found.replicates["cost"], own, atol=1e-6)


@pytest.mark.parametrize("roles", [{}, {"panel": "person"}])
def test_the_simulated_p_value_agrees_with_theory(roles):
    frame, *_ = simulate(600, [0.05, 0, 0, 0], seed=2)
    frame["person"] = frame["case"] // 3
    fit = ji.fit_logit("choice ~ x0 + x1 + x2 + x3 | 0", frame, **LONG, **roles)
    expected = fit.information_test().significance_p_value
    assert fit.simulated_p_value() == pytest.approx(expected, abs=0.04)


def test_changing_attributes_give_no_ceiling():
    case, wide = reference_case("electricity")
    varying = {name: name + "{alt}" for name in ("pf", "cl")}
    long = ji.wide_to_long(wide, choice="choice", alternatives=[1, 2, 3, 4], varying=varying)
    fit = ji.fit_logit("choice ~ pf + cl | 0", long, **LONG, panel=case["layout"]["panel_id"])
    assert np.isnan(fit.information_test().explainable_usefulness)


def test_training_cases_are_not_hold_out_data(trips, trip_fit):
    first, rest = trips[:600], trips[600:]
    for fit, data in [(trip_fit, rest), (fit_trips(first), trips), (fit_trips(first), trips[400:])]:
        test = fit.information_test(data)
        assert np.isnan([test.accuracy, test.significance_p_value]).all() and test.usefulness > 0
        assert "fitted to some" in test.notes["accuracy"]
    renumbered = rest.assign(individual=rest["individual"] - 150)
    assert fit_trips(first).information_test(renumbered).significance_p_value < 0.01


def test_another_table_of_counts_is_hold_out_data():
    table = pd.DataFrame({"y": [0, 1, 0, 1], "x": [0, 0, 1, 1], "n": [30, 10, 10, 30]})
    fit = ji.fit_logit("y ~ x", table, frequencies="n")
    assert fit.information_test(table.assign(n=[10, 30, 30, 10])).usefulness < 0


def test_numbered_cases_are_not_matched_to_a_shuffled_wide_table():
    p, choices = predictions()
    shuffled = pd.Series(choices, np.random.default_rng(0).permutation(300))
    with pytest.raises(ji.DataError, match="index of `choices` differs"):
        ji.information_test(pd.DataFrame(p).rename_axis("case"), shuffled)


def test_a_model_that_predicts_worse_is_not_said_to_beat_the_null():
    test = ji.information_test(*predictions(sharpness=6), hold_out=True)
    assert test.information < 0 and "miscalibrated" in test.verdicts["Significance"]
