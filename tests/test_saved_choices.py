"""Saving and loading choice models."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import jaxinfo as ji
from tests.support import ROOT, fit_trips, heteroscedastic, simulate

GROUND = ji.Nested({"ground": ["train", "bus", "car"]})


def format_1_fits():
    """The fits behind the files in tests/saved, which every release must open."""
    trips = ji.datasets.travel_mode().eval("household = individual // 3")
    trips["place"] = trips.groupby("individual")["invt"].rank(method="first")
    curved = "choice ~ scale(gc) + bs(ttme, df=3) | C(psize > 1)"
    first = fit_trips(trips, "choice ~ gc")
    return trips, {
        "logit": lambda: fit_trips(trips, curved, weights="wesml_weight", panel="household"),
        "nested": lambda: fit_trips(trips, family=GROUND, fixed={"gc": -0.015}),
        "firth": lambda: fit_trips(trips, family=ji.Firth()),
        "ranked": lambda: fit_trips(trips, "ranking(place) ~ gc | 0"),
        "updated": lambda: fit_trips(trips, "choice ~ ttme | 0", prior=first),
    }


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


@pytest.mark.parametrize("name", ["logit", "nested", "firth", "ranked", "updated"])
def test_files_of_format_1_and_of_today_give_the_fit_back(name, path):
    trips, fits = format_1_fits()
    fit = fits[name]()
    fit.save(path)
    for loaded in map(ji.load, [path, ROOT / "tests" / "saved" / f"{name}-1.json"]):
        assert_frame_equal(loaded.predict(trips), fit.predict(), rtol=1e-7)
        assert_frame_equal(loaded.table("robust"), fit.table("robust"), rtol=1e-6)
        assert_allclose([loaded.bic, *loaded.information()], [fit.bic, *fit.information()])
    loaded = ji.load(path)
    assert_frame_equal(loaded.table(), fit.table())
    # Limits rest on degrees of freedom, which a file has only for each coefficient.
    same = slice(2 if "degrees_of_freedom" in fit.table() else None)
    assert_frame_equal(*(f.elasticities("gc", trips).iloc[:, same] for f in (loaded, fit)))
    loaded.save(path)
    assert str(ji.load(path).summary()) == str(fit.summary())


def test_the_file_holds_no_case_and_large_offsets_lose_nothing(path):
    frame, _, _ = simulate(301, [1.0])
    frame["stamp"] = 1.7e9 + np.random.default_rng(0).normal(0, 5, 301)[frame["case"]]
    fit = ji.fit_logit("choice ~ 0 | stamp | x0", frame, case="case", alternative="alternative")
    fit.save(path)
    numbers = []
    json.loads(path.read_text(), parse_float=lambda text: numbers.append(float(text)))
    assert not np.isin(numbers, frame[["stamp", "x0"]]).any()
    assert_frame_equal(*(f.elasticities("x0", frame) for f in (ji.load(path), fit)), rtol=1e-10)


def test_a_fit_from_arrays(path):
    _, x, chosen = simulate(300, [1.0, -1.0])
    fit = ji.fit_arrays(ji.Arrays(choices=chosen, generic=x))
    fit.save(path)
    assert_allclose(ji.load(path).predict(ji.Arrays(generic=x)), fit.predict(), rtol=1e-12)


def test_a_loaded_fit_is_a_prior_and_is_tested_on_new_cases(trips, path):
    early, late = trips[trips["individual"] % 2 == 0], trips[trips["individual"] % 2 == 1]
    fit = fit_trips(early)
    fit.save(path)
    loaded = ji.load(path)
    tables = (fit_trips(late, "choice ~ invc | 0", prior=f).table() for f in (loaded, fit))
    assert_frame_equal(*tables)
    assert str(loaded.information_test(late)) == str(fit.information_test(late))
    assert loaded.wald_test("hinc") == fit.wald_test("hinc")


@pytest.mark.parametrize(
    "method", ["predict", "bootstrap", "importance", "log_sums", "information_test", "optimism"]
)
def test_what_needs_the_sample_says_so(trip_fit, path, method):
    trip_fit.save(path)
    with pytest.raises(ji.DataError, match="`data`"):
        getattr(ji.load(path), method)()


def test_a_family_of_ones_own_must_be_given(trips, path):
    party = trips.assign(party=trips["psize"] > 1)
    fit_trips(party, family=heteroscedastic()("party")).save(path)
    with pytest.raises(ji.DataError, match=r"functions=\{'Heteroscedastic'"):
        ji.load(path)


def places(value, route=()):
    """The route to every entry of a JSON document, but only to the first of a list."""
    entries = value.items() if isinstance(value, dict) else ()
    for key, inner in [(0, value[0])] if isinstance(value, list) and value else entries:
        yield (*route, key)
        yield from places(inner, (*route, key))


def test_any_damaged_entry_is_refused_or_harmless(trips, path):
    text = (ROOT / "tests" / "saved" / "nested-1.json").read_text()
    expected = ji.load(ROOT / "tests" / "saved" / "nested-1.json").predict(trips)
    for *route, last in places(json.loads(text)):
        for damage in ("?", [[]], ...):
            entry = document = json.loads(text)
            for key in route:
                entry = entry[key]
            entry.pop(last) if damage is ... else entry.__setitem__(last, damage)
            path.write_text(json.dumps(document))
            try:
                loaded = ji.load(path)
                str(loaded.summary())
                found = loaded.predict(trips)
            except ji.DataError:
                continue
            if "settings" not in route:  # other nests are another model
                assert_allclose(found, expected, err_msg=str((*route, last, damage)))
