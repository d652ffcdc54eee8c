"""Measures that are estimated from samples: their inputs, their bias and their intervals."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jaxinfo as ji
from jaxinfo import measures as m


@pytest.fixture
def generator():
    return np.random.default_rng(0)


def test_series_are_paired_by_index(generator):
    a, weights = (pd.Series(generator.integers(1, 4, 200), range(5, 205)) for _ in "ab")
    b, mixed = a.map({1: "x", 2: "y", 3: "y"}).sample(frac=1, random_state=0), weights[::-1]
    expected = stats.entropy(weights.groupby(b).sum())
    assert m.label_mutual_information(a, b, mixed, corrected=False) == pytest.approx(expected)
    assert m.label_entropy(b, mixed, corrected=False) == pytest.approx(expected)
    renumbered = b.sort_index().reset_index(drop=True)
    assert m.label_mutual_information(a, renumbered) == m.label_mutual_information(a, b)
    for index in (a.index + 1, a.index // 2):
        with pytest.raises(ji.DataError, match="indexes"):
            m.label_mutual_information(a, a.set_axis(index))


def test_measurements_are_not_labels(generator):
    x = generator.normal(size=300)
    for values in (x, x.round(2), x[:20], np.maximum(x, 0), x.reshape(3, -1).astype(np.float32)):
        with pytest.raises(ji.DataError, match="measurements"):
            m.label_entropy(values)
    with pytest.raises(ji.DataError, match="measurements"):
        ji.bootstrap(m.label_entropy, x)


def test_floats_may_be_labels():
    codes = np.arange(40) / 10
    for given in [
        (codes.repeat(5),),
        (codes, np.full(40, 5)),
        (np.arange(40.0),),
        (pd.Categorical(codes),),
    ]:
        assert m.label_entropy(*given, corrected=False) == pytest.approx(np.log(40))


def test_a_dimension_has_no_units(generator):
    points = generator.random((20_000, 2))
    expected = ji.chaos.information_dimension(points).dimension
    assert expected == pytest.approx(2, abs=0.1)
    constant = 0.3 + 1e-16 * generator.normal(size=(20_000, 1))
    for moved in (points * [1e-15, 1e3] + [0, 1e6], np.hstack([points, constant])):
        assert ji.chaos.information_dimension(moved).dimension == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("family", [stats.norm(3, 2), stats.expon(), stats.uniform(), stats.t(5)])
def test_spacings_give_an_entropy_that_resampling_does_not_bias(family, generator):
    x = family.rvs((400, 200), random_state=generator)
    counts = generator.multinomial(200, np.full(200, 0.005), 400)
    for estimates in (m.vasicek_entropy(x), m.vasicek_entropy(x, counts)):
        assert estimates.mean() == pytest.approx(family.entropy(), abs=0.015)


def test_rounded_values_and_their_frequencies(generator):
    x = generator.normal(size=2000)
    rounded = [m.vasicek_entropy(x.round(2)), m.vasicek_entropy(*np.unique_counts(x.round(1)))]
    np.testing.assert_allclose(rounded, m.vasicek_entropy(x), atol=0.02)


def test_the_interval_of_an_entropy_from_spacings(generator):
    row = ji.bootstrap(m.vasicek_entropy, generator.normal(size=2000), 320).intervals().iloc[0]
    assert row["lower"] < stats.norm.entropy() < row["upper"]
    assert row["standard_error"] == pytest.approx(np.sqrt(0.5 / 2000), rel=0.25)
