"""Formulas: their algebra, the names that they use, and their meaning in new data."""

import math
import pickle
import types
import warnings
from concurrent.futures import ThreadPoolExecutor
lazy import statistics  # noqa: F401 (used in formulas)

import formulaic
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
lazy from scipy.special import erf  # noqa: F401

import jaxinfo as ji
from jaxinfo.data.choices import Roles, read_choices
from jaxinfo.data.frames import Frame
from tests.support import fit_trips


def people(count=120):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "y": rng.integers(2, size=count),
            "x": rng.uniform(1, 9, count),
            "z": rng.normal(size=count),
            "n": rng.integers(1, 5, count),
            "g": rng.choice(["north", "south", "west"], count),
            "h": rng.choice(["u", "v"], count),
            "size": pd.Categorical(rng.choice(list("SML"), count), list("SML"), ordered=True),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(3, size=count), "D"),
            "flag": rng.random(count) < 0.5,
        }
    )


PEOPLE = people()


def standardise(x):
    return (x - x.mean()) / x.std()


def above_median(x):
    return x > np.median(x)


def winsorise(x, share=0.02):
    return x.clip(*x.quantile([share, 1 - share]))


def clip_outliers(x):
    return np.clip(x, x.mean() - 4 * np.std(x), x.mean() + 4 * np.std(x))


def thirds(x):
    return pd.qcut(x, 3, labels=False)


def lump_rare(g):
    return g.where(g.map(g.value_counts()) > 5, "other")


def previous(x):
    return x.shift(fill_value=0)


def hinge(x, knot):
    return np.maximum(x - knot, 0)


def cap_in_place(x):
    x[x > 5] = 5
    x *= 2
    return x


def read(formula, data=PEOPLE):
    """The reader of a formula, and its training design by column name."""
    reader, choices = read_choices(formula, Frame(data), Roles(), None)
    return reader, pd.DataFrame(
        dict(zip(reader.encoders[1].names, choices.individual, strict=True))
    )


def encode(reader, data):
    return np.column_stack(reader.read(data, observed=False).individual)


@pytest.mark.parametrize(
    "terms",
    [
        "g * h * x",
        "0 + g:h",
        "g:h + x:g + z",
        "0 + x:g:h + g + C(n)",
        "(g + h + size + x)**3 - g:h",
        "g / h / x + 2.5:z",
        "C(g, Treatment('south')) + C(n, contr.poly):h + C(size, contr.helmert)",
        "C(g, Sum) * C(h, contr.SAS) + C(n, levels=[4, 3, 2, 1]) + C(day)",
        "C(g, {'a': [1, 0, -1], 'b': [0, 2, 1]}) + flag + hashed(h, levels=3)",
        "bs(x, df=5) * h + poly(z, 3) + poly(x, 2, raw=True)",
        "bs(x, df=4, include_intercept=True) + cr(z, df=3, constraints='center') + cc(x, df=3)",
        "scale(center(x) ** 2) + standardize(z) + I(x > 3):g + {x * z}",
    ],
)
def test_designs_are_those_of_formulaic(terms):
    expected = formulaic.model_matrix(terms, PEOPLE).astype(float)
    pd.testing.assert_frame_equal(read(f"y ~ {terms}")[1], expected)


@pytest.mark.parametrize(
    "terms",
    ["x + x**2", "x^2", "x*x", "x:x", "x:z:x", "x*(x + z)", "(x)**3", "(x:g)**2", "x/x", "g*x*x"],
)
def test_a_power_outside_i_is_refused(terms):
    with pytest.raises(ji.DataError, match=r"I\(x\*\*2\)"):
        read(f"y ~ {terms}")


@pytest.mark.parametrize(
    "formula",
    [
        "choice ~ gc + gc**2",
        "choice ~ gc | hinc^2",
        "choice ~ gc | hinc | invt:invt",
        "choice ~ np.log(gc)**2",
        "choice**2 ~ gc",
        "choice ~ gc**0.5",
        "choice ~ gc + invt**-1",
        "choice ~ gc + invt**0",
        "choice ~ gc + invt:0",
        "choice ~ gc - invt",
        "choice ~ -gc + invt",
        "choice ~ gc + invt:(-ttme)",
    ],
)
def test_no_written_term_vanishes(formula, trips):
    with pytest.raises(ji.DataError, match=r"I\("):
        fit_trips(trips, formula)


@pytest.mark.parametrize(
    ("terms", "same"),
    [
        ("(x + z)**2", "x + z + x:z"),
        ("g*g + g**2", "g"),
        ("x*z - x:z", "x + z"),
        (". - g - y", "x + z"),
        ("x * (. - g)", "x + z + x:z"),
    ],
)
def test_algebra_that_loses_nothing_is_allowed(terms, same):
    data = PEOPLE[["y", "x", "z", "g"]]
    pd.testing.assert_frame_equal(read(f"y ~ {terms}", data)[1], read(f"y ~ {same}", data)[1])


def test_a_dot_leaves_out_the_outcome_and_knows_what_it_loses():
    data = PEOPLE[["x", "z"]]
    assert list(read("I(np.log(x).round() > 1) ~ .", data)[1]) == ["Intercept", "z"]
    with pytest.raises(ji.DataError, match="Did you mean 'z'"):
        read("I(x > 3) ~ . - zz", data)


WHOLE_COLUMN = [
    "I(x > x.median())",
    "x.rank()",
    "np.cumsum(x)",
    "I(x / len(x))",
    "x.clip(upper=np.quantile(x, 0.99))",
    "C(pd.qcut(x, 4))",
    "pd.cut(x, 3, labels=False)",
    "I(x - x.groupby(g).transform('mean'))",
    "scale(x - x.min())",
    "I(x - x[0])",
    "n.isin(x.round() * 2)",
    "standardise(x)",
    "above_median(x)",
    "above_median(n)",
    "winsorise(x)",
    "winsorise(n)",
    "clip_outliers(x)",
    "thirds(x)",
    "lump_rare(g)",
    "previous(x)",
    "I(pd.factorize(g)[0])",
]
BY_ROW = [
    "np.log(x) + I(x**2):g",
    "hinge(x, 4) + hinge(z, -math.pi / 9) + cap_in_place(x)",
    "scale(x) + center(np.log(x)):h + poly(z, 2)",
    "bs(x, knots=np.quantile(x, [0.3, 0.6])) + cr(z, df=3)",
    "np.max([x, n], axis=0) + I(sum([x, z])) + np.mean([x, z], 0)",
    "pd.cut(x, [0, 3, 6, 9]) + x.clip(2, 7) + np.where(z > 0, 'up', 'down')",
    "g.map(lambda g: len(g)) + I([max(v, 3) for v in x]) + g.str.count('t')",
    "I(size > 'S') + I(size.cat.codes * x) + C(size)",
    "day.dt.day.astype(float) + C(day) + flag",
    "g.isin(['north']) + C(n) + n:z + x.map(math.log)",
]


@pytest.mark.parametrize("term", WHOLE_COLUMN)
def test_a_term_of_the_whole_column_refuses_new_data(term):
    orders = [PEOPLE.sort_values(by) for by in ("x", "n", "g")]
    for data in [*orders, PEOPLE, PEOPLE.sample(frac=1, random_state=1)]:
        with pytest.raises(ji.DataError, match="uses the whole column"):
            encode(read(f"y ~ {term}", data)[0], PEOPLE[:4])


@pytest.mark.parametrize("terms", BY_ROW)
def test_a_term_of_one_row_encodes_each_row_alone(terms):
    reader, design = read(f"y ~ {terms}")
    for rows in ([5], [77, 3], np.flatnonzero(PEOPLE["size"] == "L")):
        new = PEOPLE.iloc[rows].astype({"size": str})
        assert_allclose(encode(reader, new), design.iloc[rows], atol=1e-12)


@pytest.fixture(scope="module")
def rich_fit():
    return ji.fit_logit("y ~ scale(x) * h + bs(z, df=3) + hinge(x, 4) + I(size > 'S') + g", PEOPLE)


@given(st.lists(st.integers(0, len(PEOPLE) - 1), min_size=1, max_size=12, unique=True))
def test_predictions_for_some_rows_are_those_rows_of_the_predictions(rich_fit, rows):
    expected = rich_fit.predict().iloc[rows]
    pd.testing.assert_frame_equal(rich_fit.predict(PEOPLE.iloc[rows]), expected, rtol=1e-12)


@pytest.mark.parametrize("left", ["I(x > x.median())", "above_median(x)", "I(center(x) > 0)"])
def test_an_outcome_of_the_whole_column_is_not_read_from_new_data(left):
    reader, design = read(f"{left} ~ z")
    assert_array_equal(encode(reader, PEOPLE[:3]), design[:3])
    with pytest.raises(ji.DataError, match="uses the whole column"):
        reader.read(PEOPLE[:3], observed=True)


def test_targets_are_not_encoded_by_their_own_median():
    with pytest.raises(ji.DataError, match="uses the whole column"):
        ji.fit_maxent("~ above_median(x)", PEOPLE, moments=PEOPLE[PEOPLE.x > 4])


def test_an_encoder_keeps_no_whole_column():
    for terms in ("hinge(x, 4) + bs(z, df=4)", "standardise(x)", "scale(x, center=z)"):
        assert len(pickle.dumps(read(f"y ~ {terms}", people(5000))[0])) < 10_000


CUT, HALF, PAIR = np.int64(5), np.array(0.5), (np.float32(2), 7)
SCORES = frozendict(north=1.0, south=3.0, west=4.0)
START = pd.Timestamp("2020-01-02")


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("I(x > CUT)", PEOPLE.x > 5),
        ("I(x * HALF)", PEOPLE.x / 2),
        ("x.clip(*PAIR)", PEOPLE.x.clip(2, 7)),
        ("g.map(SCORES)", PEOPLE.g.map(dict(SCORES))),
        ("I(day > START)", PEOPLE.day > "2020-01-02"),
        ("erf(z)", PEOPLE.z.map(math.erf)),
        ("x.map(lambda v: statistics.fmean([v, 1]))", (PEOPLE.x + 1) / 2),
    ],
)
def test_the_callers_constants_and_lazy_imports(term, expected):
    reader, design = read(f"y ~ 0 + {term}")
    assert_allclose(design.iloc[:, 0], expected.astype(float))
    assert_array_equal(encode(pickle.loads(pickle.dumps(reader)), PEOPLE), design)


@pytest.mark.parametrize(
    "name", ["class", "None", "my age", "driver's (x)", "µg", "a.b", "np", "log", "C", "2nd"]
)
def test_awkward_column_names(name):
    data = PEOPLE.assign(**{name: PEOPLE.n, f"{name} 2": PEOPLE.z})
    written = f"`{name}` + np.log(`{name}`) + log(`{name}` + `{name} 2`**2) + C(`{name}`):z"
    reader, design = read(f"y ~ {written}", data)
    assert_array_equal(design, read("y ~ n + np.log(n) + log(n + z**2) + C(n):z")[1])
    assert_array_equal(encode(reader, data), design)


def test_names_quoted_as_in_patsy():
    data = PEOPLE.rename(columns={"x": "my age", "y": "my vote", "n": "class"})
    design = read("Q('my vote') ~ Q('my age') + log(Q('my age')) + C(Q('class'))", data)[1]
    assert_array_equal(design, read("y ~ x + log(x) + C(n)")[1])
    assert design.columns[1] == "Q('my age')"


def test_later_changes_to_the_callers_values_change_no_prediction():
    chosen, settings = ["north"], types.SimpleNamespace(cuts={"x": [4.0]})
    formula = "y ~ g.isin(chosen) + I(x > settings.cuts['x'][0])"
    reader, choices = read_choices(formula, Frame(PEOPLE), Roles(), None)
    chosen.append("west")
    settings.cuts["x"][0] = 8.0
    assert_array_equal(encode(reader, PEOPLE), np.column_stack(choices.individual))


def test_a_function_that_has_changed_is_noticed():
    cut = 4

    def high(x):
        return x > cut

    reader = read_choices("y ~ high(x)", Frame(PEOPLE), Roles(), None)[0]
    cut = 5
    with pytest.raises(ji.DataError, match="no longer gives"):
        encode(reader, PEOPLE[:1])


def test_codes_and_spellings():
    data = PEOPLE.assign(zip=PEOPLE.g.map({"north": "02139", "south": "10027", "west": "94305"}))
    assert list(read("y ~ zip", data)[1]) == ["Intercept", "zip[T.10027]", "zip[T.94305]"]
    data.loc[:9, "g"] = data.g.str.title()
    for terms in ("g", "g:x", "I(g == 'north')"):
        with pytest.raises(ji.DataError, match="spells one label in several ways"):
            read(f"y ~ {terms}", data)
    assert read("y ~ C(g)", data)[1].shape[1] == data.g.nunique()
    assert_array_equal(read("y ~ g.str.lower()", data)[1], read("y ~ g")[1])


def test_a_number_is_a_category_only_inside_c():
    assert_array_equal(read("y ~ C(n) + n:z")[1]["n:z"], PEOPLE.n * PEOPLE.z)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("pd.cut(x, [2, 5, 7])", "missing values"),
        ("C(n, levels=[1, 2])", "not fitted on: 3, 4"),
        ("C(g, Treatment('east'))", "east"),
        ("day", r"dates or durations.*C\(day\)"),
        ("x.mean()", "one value for each row"),
        ("I(3)", "uses no column"),
        ("C(class)", "backticks"),
        ("lgo(x)", r"no lgo\(\)"),
    ],
)
def test_bad_terms_name_their_cause(terms, message):
    with pytest.raises(ji.DataError, match=message):
        read(f"y ~ {terms}")


def test_encoding_on_threads_leaves_the_warning_filters_alone():
    def fit_and_encode(terms):
        return encode(read(f"y ~ {terms}")[0], PEOPLE)

    before = list(warnings.filters)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(fit_and_encode, BY_ROW * 4))
    assert warnings.filters == before
