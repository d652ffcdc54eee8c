"""Errors for few or unequal units, against their textbook forms in dense matrices."""

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, stats
from scipy.special import expit

import jaxinfo as ji
from tests.support import drawn_counts, fit_trips

FORMULA = "y ~ a + b + c"


def clustered(sizes, seed=0):
    generator, group = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    x = generator.normal(size=(len(group), 3)) + generator.normal(size=(len(sizes), 3))[group]
    y = generator.random(len(group)) < expit(
        0.5 * x[:, 0] + generator.normal(size=len(sizes))[group]
    )
    weights = generator.lognormal(size=len(group))
    return pd.DataFrame(x, columns=list("abc")).assign(y=y * 1, group=group, w=weights)


def textbook(fit, data, groups, weights, power):
    """The covariance, and each unit's map from residuals, in the logit's working regression."""
    p = fit.predict()[1].to_numpy()
    root = np.sqrt(weights * p * (1 - p))
    x = np.column_stack([np.ones(len(data)), data[list("abc")]]) * root[:, None]
    residuals, bread = weights * (data["y"].to_numpy() - p) / root, np.linalg.inv(x.T @ x)
    maker = np.eye(len(x)) - x @ bread @ x.T
    maps, terms = [], []
    for rows in (np.flatnonzero(groups == group) for group in np.unique(groups)):
        own = bread @ x[rows].T @ linalg.fractional_matrix_power(maker[np.ix_(rows, rows)], -power)
        maps.append(own.real @ maker[rows])
        terms.append(own.real @ residuals[rows])
    return np.transpose(terms) @ terms, np.array(maps)


def test_few_clusters_get_cr2_with_satterthwaites_and_hotellings_degrees():
    data = clustered([8, 12, 15, 20, 20, 25, 30, 45, 80, 10])
    fit = ji.fit_logit(FORMULA, data, panel="group")
    covariance, maps = textbook(fit, data, data["group"], 1.0, 0.5)
    np.testing.assert_allclose(fit.covariance(), covariance, rtol=1e-8)
    grams = np.einsum("gkn,hkn->kgh", maps, maps)
    freedom = np.trace(grams, axis1=1, axis2=2) ** 2 / np.sum(grams**2, axis=(1, 2))
    table = fit.table()
    np.testing.assert_allclose(table["degrees_of_freedom"], freedom, rtol=1e-8)
    np.testing.assert_allclose(table["p_value"], 2 * stats.t.sf(table["z"].abs(), freedom))

    tested = maps[:, 2:]
    tested = linalg.inv(linalg.sqrtm(np.einsum("gsn,gtn->st", tested, tested))) @ tested
    pairs = np.einsum("gsn,htn->ghst", tested, tested)
    eta = 6 / (np.einsum("ghss,ghtt->", pairs, pairs) + np.einsum("ghst,ghts->", pairs, pairs))
    b = fit.coefficients.to_numpy()[2:]
    statistic = b @ np.linalg.solve(covariance[2:, 2:], b)
    right = stats.f.sf(statistic * (eta - 1) / (2 * eta), 2, eta - 1)
    assert fit.wald_test(["b", "c"])[:3] == pytest.approx((statistic, 2, right))
    assert fit.wald_test(["b", "c"], "cluster").method == "Wald"


def test_unequal_weights_get_hc3_whatever_their_scale():
    data = clustered([50] * 6)
    for scale in (1, 1e4):
        fit = ji.fit_logit(FORMULA, data.assign(w=scale * data["w"]), weights="w")
        right = textbook(fit, data, np.arange(300), data["w"].to_numpy(), 1)[0]
        np.testing.assert_allclose(fit.covariance(), right, rtol=1e-8)


def test_what_rests_on_one_cluster_has_no_error_and_the_rest_keeps_its_own():
    data = clustered([40] * 12).assign(treated=lambda d: (d["group"] == 3) * 1)
    fit = ji.fit_logit("y ~ a + treated", data, panel="group")
    assert fit.table()["lower"].isna().to_list() == [False, False, True]
    assert "single person" in " ".join(str(fit).split())
    with pytest.raises(ji.EstimationError, match="Too few independent units"):
        fit.wald_test("treated")
    with pytest.raises(ji.EstimationError, match="Too few independent units"):
        ji.fit_logit(FORMULA, clustered([60] * 3), panel="group").wald_test(list("abc"))


def test_strata_of_two_keep_their_variance_and_one_is_refused():
    strata = np.repeat(["north", "south", "west"], [2, 2, 5])
    counts = drawn_counts(9, 4000, scheme=ji.schemes.Strata(strata))
    np.testing.assert_allclose(counts.mean(axis=0), 1, atol=0.05)
    np.testing.assert_allclose(counts.var(axis=0), 1, atol=0.07)
    with pytest.raises(ji.DataError, match="stratum 'east'"):
        drawn_counts(10, 10, scheme=ji.schemes.Strata(np.append(strata, "east")))


def test_the_score_test_of_iia_is_that_of_added_variables(trips):
    """McFadden's variables are the attributes, centred among the alternatives that are left."""
    fit = fit_trips(trips, "choice ~ gc + ttme | 0")
    p = fit.predict().to_numpy()
    x = np.dstack(
        [trips.pivot(index="individual", columns="mode", values=n) for n in ("gc", "ttme")]
    )
    chosen = trips.pivot(index="individual", columns="mode", values="choice").to_numpy()
    left = p * [0, 1, 1, 1]
    added = (x - (left[:, None] @ x) / left.sum(axis=1)[:, None, None]) * (left > 0)[..., None]
    features = np.dstack([x, added])
    features -= p[:, None] @ features
    score = np.einsum("nj,njk->k", chosen, features)
    information = np.einsum("nj,njk,njl->kl", p, features, features)
    assert fit.iia_test("air")[:2] == pytest.approx(
        (score @ np.linalg.solve(information, score), 2)
    )


def test_the_exact_shares_of_an_attribute_split_its_likelihood_ratio(trips, trip_fit):
    smaller = fit_trips(trips, "choice ~ gc + ttme")
    p, q = trip_fit.predict(), smaller.predict()
    parts = 2 * (p * np.log(p / q)).sum()
    assert parts.sum() == pytest.approx(trip_fit.likelihood_ratio_test(smaller).statistic)
    np.testing.assert_allclose(trip_fit.attribute_shares().loc["exact(hinc)"], parts / parts.sum())
