"""Tables of counts with absent, repeated and empty cells, against log-linear models."""

import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

import jaxinfo as ji


@pytest.fixture
def grid():
    grid = pd.DataFrame(itertools.product("abc", "xyz"), columns=["r", "c"])
    grid["n"] = [20, 10, 0, 12, 14, 13, 0, 12, 15]
    return grid.assign(u=grid.index // 3, v=grid.index % 3, diagonal=grid.index % 4 == 0)


def deviance(formula, table):
    peer = smf.glm(formula, table, family=sm.families.Poisson()).fit(tol=1e-12)
    return pytest.approx((peer.deviance, peer.df_resid))


@pytest.mark.parametrize(
    "formula", ["r + c", "C(u) + C(v)", "u + v", "r + c + u:v", "r + center(v)"]
)
def test_a_cell_with_no_row_has_a_count_of_zero(formula, grid):
    fit = ji.fit_maxent(f"n ~ {formula}", pl.from_pandas(grid.query("n > 0")))
    assert fit.discrimination()[:2] == deviance(f"n ~ {formula}", grid)


def test_absent_cells_follow_the_rows(grid):
    rows = grid.query("n > 0")
    fit = ji.fit_maxent("n ~ r + c", rows)
    expected = stats.contingency.expected_freq(grid["n"].to_numpy().reshape(3, 3)).ravel()
    assert fit.probabilities.index.to_list() == [*rows.index, ("a", "z"), ("c", "x")]
    assert_allclose(fit.probabilities * 96, expected[[*rows.index, 2, 6]])
    assert_allclose(fit.cells(), np.column_stack([grid["n"], expected]))
    updated = ji.fit_maxent("n ~ r + c + u:v", rows, prior=fit)
    assert updated.discrimination()[0] == pytest.approx(
        deviance("n ~ r + c + u:v", grid).expected[0]
    )


def test_the_rows_of_a_cell_are_added(grid):
    people = grid.loc[grid.index.repeat(grid["n"])].assign(n=1, id=range(96))
    fit, whole = (ji.fit_maxent("n ~ r + c", table) for table in (people, grid))
    assert fit.discrimination()[:2] == deviance("n ~ r + c", grid)
    assert_allclose(fit.information(), whole.information())


def test_perfect_association_is_not_mistaken_for_a_small_table(grid):
    test = ji.fit_maxent("n ~ r + c", grid.query("diagonal")).discrimination()
    assert test[:2] == deviance("n ~ r + c", grid.assign(n=grid["n"] * grid["diagonal"]))


def test_columns_that_describe_cells_make_no_new_ones(grid):
    for formula in ("n ~ r + c + diagonal", "n ~ 1", "n ~ r"):
        assert ji.fit_maxent(formula, grid).discrimination()[:2] == deviance(formula, grid)
    named = ji.fit_maxent("n ~ r", grid.query("n > 0"), dimensions=["r", "c"])
    assert named.discrimination()[:2] == deviance("n ~ r", grid)
    with pytest.raises(ji.DataError, match="'diagonal' has no value for the cells"):
        ji.fit_maxent("n ~ r + c + diagonal", grid.query("n > 0"))


def test_only_a_zero_prior_makes_a_cell_impossible(grid):
    rows = grid.assign(possible=grid.index != 2).drop(6)
    fit = ji.fit_maxent("n ~ r + c", rows, prior="possible")
    assert fit.discrimination()[:2] == deviance("n ~ r + c", grid.drop(2))
    with pytest.raises(ji.DataError, match="prior has no value"):
        ji.fit_maxent("n ~ r + c", rows, prior=rows["u"] + 1)


def test_a_margin_of_zero_empties_its_cells(grid):
    rows = grid.query("n > 0")
    layers = pd.concat([rows.assign(k="p"), rows.assign(k="q", n=rows["n"] + 9 * rows["u"])])
    fit = ji.fit_maxent("n ~ r:c + k", layers)
    peer = stats.chi2_contingency(layers["n"].to_numpy().reshape(2, 7), lambda_="log-likelihood")
    assert fit.discrimination()[:2] == pytest.approx((peer.statistic, peer.dof))
    assert fit.cells().loc[("a", "z"), "expected"].to_list() == [0, 0]
    assert fit.entropy == pytest.approx(stats.entropy(fit.probabilities))
    assert fit.divergence == pytest.approx(np.log(18) - fit.entropy)


def test_zeros_in_opposite_corners_are_fitted_exactly():
    cube = pd.DataFrame(itertools.product("ab", repeat=3), columns=list("pqr"))
    fit = ji.fit_maxent("n ~ p:q + q:r + p:r", cube.assign(n=range(8))[1:7])
    assert_allclose(fit.cells()["expected"], [0, 1, 2, 3, 4, 5, 6, 0], atol=1e-8)


def test_too_many_cells_are_refused_before_they_are_made():
    rows = pd.DataFrame(np.random.default_rng(0).integers(60, size=(400, 3)), columns=list("abc"))
    rows = pd.concat([rows, rows.set_axis(list("def"), axis=1)], axis=1).astype("category")
    with pytest.raises(ji.DataError, match="cells of 'a'"):
        ji.fit_maxent("n ~ .", rows.assign(n=1))
