"""The nested logit, Firth's logit, ranks and counts, against independent answers."""

import json

import numpy as np
import optax
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import jaxinfo as ji
from tests.support import LONG, REFERENCE, changed, fit_trips, reference_case, simulate
from tests.test_logit_reference import FARE, fit_reference

GROUND = ji.Nested({"ground": ["train", "bus", "car"]})
MODEL = "choice ~ gc + ttme"
SEPARATED = {
    "y": [0, 0, 1, 0, 1, 0, 1, 1, 1, 1],
    "x": [1, 2, 3, 4, 5, 6, 7, 8, 2, 5],
    "rare": [0] * 8 + [1, 1],
}
GAMES = {"case": "case", "alternative": "platform", "reference": "PC"}


def recorded(name):
    reference_case("spector")
    found = json.loads((REFERENCE / "families.json").read_text())
    return found.get("cases", found)[name]


def assert_matches(found, expected):
    names = [{"time": "I(TT / 100)", "cost": FARE}.get(name, name) for name in expected]
    assert len(found) == len(names)
    assert_allclose(found[names], list(expected.values()), rtol=1e-5)


@pytest.fixture
def games():
    reference_case("spector")
    return pd.read_csv(REFERENCE / "game.csv")


@pytest.mark.parametrize("name", ["travelmode_nested", "swissmetro_nested", "game_ranked"])
def test_reference_case(name, trips, games):
    fit = {
        "travelmode_nested": lambda: fit_trips(trips, MODEL, family=GROUND),
        "swissmetro_nested": lambda: fit_reference(
            "swissmetro", family=ji.Nested({"existing": ["TRAIN", "CAR"]})
        )[1],
        "game_ranked": lambda: ji.fit_logit("ranking(rank) ~ own | hours + age", games, **GAMES),
    }[name]()
    case = recorded(name)
    assert_matches(fit.coefficients, case["coefficients"])
    assert_matches(fit.standard_errors("hessian"), case["se_hessian"])
    if "se_sandwich" in case:
        assert_matches(fit.standard_errors("robust"), case["se_sandwich"])
    assert_allclose(fit.log_likelihood, case["loglik"], rtol=1e-9)


@pytest.mark.parametrize("name", ["spector_firth", "separated_firth"])
def test_firth_and_its_profile_limits(name):
    formula, data = "GRADE ~ GPA + TUCE + PSI", reference_case("spector")[1]
    if name == "separated_firth":
        formula, data = "y ~ x + rare", pd.DataFrame(SEPARATED)
    table, case = ji.fit_logit(formula, data, family=ji.Firth()).table(), recorded(name)
    assert_matches(table["estimate"], case["coefficients"])
    assert_matches(table["lower"], case["profile_lower"])
    assert_matches(table["upper"], case["profile_upper"])


def test_firth_adds_a_half_to_each_cell_of_a_saturated_table():
    counts = np.array([[5, 0, 2], [1, 4, 0]])
    data = pd.DataFrame({"x": [0, 0, 0, 1, 1, 1], "y": list("abcabc"), "n": counts.ravel()})
    with pytest.raises(ji.EstimationError, match=r"ji\.Firth"):
        ji.fit_logit("y ~ x", data, frequencies="n")
    fit = ji.fit_logit("y ~ x", data, frequencies="n", family=ji.Firth())
    expected = (counts + 0.5) / (counts + 0.5).sum(axis=1, keepdims=True)
    assert_allclose(fit.predict(data.iloc[[0, 3]]), expected, rtol=1e-7)


def test_shared_and_fixed_lambdas(trips):
    nests = {"public": ["train", "bus"], "private": ["air", "car"]}
    shared = fit_trips(trips, MODEL, family=ji.Nested(nests, shared=True))
    value = shared.coefficients["lambda(all)"]
    pinned = {"lambda(public)": value, "lambda(private)": value}
    fixed = fit_trips(trips, MODEL, family=ji.Nested(nests), fixed=pinned)
    assert_allclose(fixed.predict(), shared.predict(), rtol=1e-7)
    assert value > 1 and "utility maximisation" in str(shared.summary())
    free = fit_trips(trips, MODEL, family=ji.Nested(nests))
    test = free.likelihood_ratio_test(shared)
    assert test.degrees_of_freedom == 1
    assert_allclose(test.statistic, 2 * (free.log_likelihood - shared.log_likelihood))


def test_every_solver_finds_the_same_nested_fit(trips, monkeypatch):
    expected = fit_trips(trips, MODEL, family=GROUND).table()
    for options in ({"optimizer": optax.lbfgs()}, {"precision": "mixed"}):
        found = fit_trips(trips, MODEL, family=GROUND, **options)
        assert_frame_equal(found.table(), expected, rtol=1e-5)
    monkeypatch.setattr("jaxinfo.models.logit.solving.is_large", lambda *_: True)
    assert_frame_equal(fit_trips(trips, MODEL, family=GROUND).table(), expected, rtol=1e-5)


def test_arrays_give_the_fit_of_a_table():
    frame, x, chosen = simulate(600, [1.0, -0.5], alternatives=4)
    family = ji.Nested({"low": [0, 1]})
    expected = ji.fit_logit("choice ~ x0 + x1 | 0", frame, family=family, **LONG)
    found = ji.fit_arrays(ji.Arrays(choices=chosen, generic=x), constants=False, family=family)
    assert_allclose(found.table(), expected.table(), rtol=1e-7)


def test_replicates_whose_lambda_tends_to_zero_keep_their_limits(trips):
    found = fit_trips(trips, MODEL, family=GROUND).bootstrap(400)
    assert 0 < found.replicates["lambda(ground)"].min() < 1e-3
    assert np.isfinite(found.intervals()).all(axis=None)


@pytest.mark.parametrize(
    ("nests", "options", "message"),
    [
        ({"ground": ["train", "buss"]}, {}, "nest 'ground'.*'buss'"),
        ({"a": ["train", "bus"], "b": ["bus", "car"]}, {}, "'bus' is listed under 'a' and again"),
        ({"ground": "train"}, {}, "list of alternatives"),
        ({"all": ["air", "train", "bus", "car"]}, {}, r"lambda\(all\).* not identified"),
        (GROUND.nests, {"fixed": {"lambda(ground)": -1}}, r"lambda\(ground\)"),
        (GROUND.nests, {"moments": {"gc": 100}}, "take no `family`"),
    ],
)
def test_a_bad_nest_is_named(trips, nests, options, message):
    with pytest.raises((ji.DataError, ji.EstimationError), match=message):
        fit_trips(trips, MODEL, family=ji.Nested(nests), **options)


def test_a_nest_that_never_offers_two_has_no_lambda(trips):
    took_bus = trips["individual"].isin(trips.query("mode == 'bus' and choice == 1")["individual"])
    took_train = trips["individual"].isin(
        trips.query("mode == 'train' & choice == 1")["individual"]
    )
    has_bus = took_bus | (~took_train & (trips["individual"] % 2 == 0))
    apart = trips[trips["mode"] != np.where(has_bus, "train", "bus")]
    with pytest.raises(ji.EstimationError, match=r"lambda\(public\).* not identified"):
        fit_trips(apart, MODEL, family=ji.Nested({"public": ["train", "bus"]}))


@pytest.mark.parametrize("method", ["components", "attribute_shares"])
def test_what_does_not_apply_says_why(trips, method):
    fit = fit_trips(trips, family=GROUND)
    for call in (getattr(fit, method), lambda: fit.iia_test("air"), lambda: fit.moments):
        with pytest.raises(ji.DataError, match="plain logit only"):
            call()


def exploded(games, depth):
    """Each ranking as successive choices among what is left."""
    stages = [games[games["rank"] >= rank].assign(stage=rank) for rank in range(1, depth + 1)]
    return pd.concat(stages).eval("choice = rank == stage\nperson = case\ncase = case * 10 + stage")


@pytest.mark.parametrize("depth", [5, 2])
def test_ranks_are_successive_choices_by_one_person(games, depth):
    partial = games.assign(rank=games["rank"].where(games["rank"] <= depth))
    fit = ji.fit_logit("ranking(rank) ~ own | hours", partial, **GAMES)
    expected = ji.fit_logit("choice ~ own | hours", exploded(games, depth), panel="person", **GAMES)
    assert_frame_equal(fit.table(), expected.table("hessian"), rtol=1e-7)
    assert_allclose(fit.covariance("robust") * 91 / 90, expected.covariance("cluster"), rtol=1e-6)
    assert_allclose(fit.predict(), expected.predict(games), rtol=1e-7)
    assert_allclose(fit.bic - fit.aic, len(fit.coefficients) * (np.log(91) - 2))
    assert_allclose(*(f.bootstrap(64).replicates for f in (fit, expected)), atol=2e-3)
    owners = games.assign(own=1)
    assert_allclose(fit.shares(owners).estimate, expected.shares(owners, games).estimate, atol=1e-9)


@pytest.mark.parametrize(
    ("rank", "message"),
    [(1, "tied ranks in case 1"), (2.5, "whole numbers"), (None, "skips a rank")],
)
def test_bad_ranks_are_named(games, rank, message):
    with pytest.raises(ji.DataError, match=message):
        ji.fit_logit("ranking(rank) ~ own", changed(games, 0, rank=rank), **GAMES)


@pytest.mark.parametrize("family", [None, ji.Nested({"low": [0, 1]})], ids=["logit", "nested"])
def test_counts_are_that_many_cases(family):
    markets, x, _ = simulate(30, [1.0, -0.5])
    p = np.exp(x @ [1.0, -0.5])
    generator = np.random.default_rng(1)
    markets["sold"] = generator.multinomial(12, p / p.sum(axis=1, keepdims=True)).ravel()
    buyers = markets.loc[markets.index.repeat(markets["sold"]), ["case", "alternative"]]
    buyers = buyers.rename(columns={"alternative": "bought"}).assign(buyer=range(len(buyers)))
    singly = buyers.merge(markets, on="case").eval("choice = bought == alternative")
    expected = ji.fit_logit(
        "choice ~ x0 + x1", singly, case="buyer", alternative="alternative", family=family
    )
    markets["share"] = markets["sold"] / 12
    for left in ("counts(sold)", "counts(share * 12)"):
        fit = ji.fit_logit(f"{left} ~ x0 + x1", markets, family=family, **LONG)
        for kind in (None, "robust"):
            assert_frame_equal(fit.table(kind), expected.table(kind), rtol=1e-6)
    assert_allclose([fit.bic, *fit.information()], [expected.bic, *expected.information()])
    assert_frame_equal(fit.elasticities("x0"), expected.elasticities("x0"), rtol=1e-3)
    assert len(fit.predict()) == 30
    with pytest.raises(ji.DataError, match="holds shares"):
        ji.fit_logit("counts(share) ~ x0", markets, **LONG)
