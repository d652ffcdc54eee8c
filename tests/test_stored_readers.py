"""The encodings of a saved model: they come back exactly, and hold neither code nor cases."""

import collections
import copy
import datetime
import decimal
import json
import math

import numpy as np
import pandas as pd
import pytest
from numpy import log1p  # noqa: F401 (used in formulas)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special  # noqa: F401

import jaxinfo as ji
from jaxinfo.data.choices import Roles, read_choices
from jaxinfo.data.frames import Frame
from jaxinfo.data.stored_readers import reader_from_json, reader_to_json
from jaxinfo.data.stored_values import label_from_json, label_to_json
from tests.support import ROOT
from tests.test_formulas import PEOPLE, encode, hinge, people

CUT, SCORES, NORTH = np.float32(4.1), {"north": 1.0, "south": 3.0, "west": 4.5}, {"north"}
START, BY_DEFAULT = pd.Timestamp("2020-01-02"), collections.defaultdict(float, north=1.0)
RICH = (
    "I(y > 0) ~ scale(x):h + poly(z, 2) + bs(x, df=4) + cr(z, df=3, constraints='center')"
    " + C(g, Sum) + I(size > 'S') + I(x > CUT) + log1p(n) + hinge(x, 4) + C(day) + n"
)


def fitted(formula, data=PEOPLE):
    return read_choices(formula, Frame(data), Roles(), None)[0]


def through_text(stored):
    return json.loads(json.dumps(stored, allow_nan=False))


def restored(reader):
    return reader_from_json(through_text(reader_to_json(reader)), {"hinge": hinge})


@pytest.mark.parametrize(
    "formula",
    [
        RICH,
        "g ~ 0 + h:size + 2.5:z + flag + center(x) + standardize(z) + scale(n, center=2)",
        "y ~ scale(poly(x, 2)) + poly(z, 2, raw=True) + cc(x, df=3) + cs(z, knots=[0])",
        "y ~ C(g, Treatment('south')) * C(n, contr.poly) + C(h, {'a': [1, -1]}) + C(flag)",
        "y ~ g.map(SCORES) + g.isin(NORTH) + I(day > START) + I(x / math.pi) + special.expit(z)",
        "y ~ pd.cut(x, [0, 3, 9]) + np.where(z > 0, 'a', 'b') + I(x.clip(2, 7).astype(int))",
        "I(x > math.pi) ~ g.str[:1] + I(day.dt.day) + np.max([x, n], axis=0)",
        "y ~ hashed(h, levels=3) + Q('x')",
    ],
)
def test_a_restored_reader_encodes_exactly_as_the_original(formula):
    reader = fitted(formula)
    loaded = restored(reader)
    for new in (PEOPLE, PEOPLE[7:8], PEOPLE[PEOPLE.g == "west"].astype({"size": str})):
        assert_array_equal(encode(loaded, new), encode(reader, new))
    chosen = [r.read(PEOPLE, observed=True).chosen for r in (loaded, reader)]
    assert_array_equal(*chosen)
    assert reader_to_json(loaded) == reader_to_json(reader)
    assert loaded.formula == reader.formula


def test_long_data_that_lacks_an_alternative(trips):
    trips = trips.rename(columns={"psize": "class"})
    formula = "choice ~ scale(gc) + I(hinc * (mode == 'air')) | C(`class` > 1) | np.log(invt)"
    reader = read_choices(formula, Frame(trips), Roles("individual", "mode"), "car")[0]
    new = trips.query("mode != 'bus' and individual < 4")
    loaded, original = (r.read(new, observed=False) for r in (restored(reader), reader))
    assert loaded.slots.labels == ["car", "air", "bus", "train"]
    for name in ("generic", "individual", "specific", "filling"):
        assert_array_equal(getattr(loaded, name), getattr(original, name))
    with pytest.raises(ji.DataError, match="Unknown: 'ferry'"):
        restored(reader).read(trips.replace({"mode": {"bus": "ferry"}}), observed=False)


def test_the_reader_of_a_fit_from_arrays():
    arrays = ji.Arrays(PEOPLE.y.to_numpy(), individual=PEOPLE[["x", "z"]].to_numpy())
    reader = ji.fit_arrays(arrays, names=["x", "z"])._model.reader
    loaded = restored(reader)
    assert (loaded.formula, loaded.roles, loaded.slots.labels) == (reader.formula, Roles(), [0, 1])
    assert_array_equal(encode(loaded, PEOPLE), PEOPLE.assign(one=1)[["one", "x", "z"]])


def test_a_reader_stored_by_an_earlier_release():
    record = json.loads((ROOT / "tests" / "stored_reader.json").read_text())
    new = pd.DataFrame(record["rows"]).astype({"day": "datetime64[us]"})
    reader = reader_from_json(record["reader"], {"hinge": hinge})
    assert_allclose(encode(reader, new), record["design"], rtol=1e-12, atol=1e-14)


def test_no_case_is_stored():
    data = people(3000).assign(who=lambda d: pd.Categorical(d.index.map("p{}".format)))
    x = data.x.to_list()  # noqa: F841 (the column of this name hides it)
    reader = read_choices(f"{RICH} + who.isin(['p1'])", Frame(data), Roles(), None)[0]
    text = json.dumps(reader_to_json(reader))
    assert len(text) < 10_000 and "p2" not in text
    assert {v for v in data.x if repr(v) in text} == {data.x.min(), data.x.max()}  # knots


def test_a_users_function_must_be_given():
    stored = reader_to_json(fitted("y ~ hinge(x, 4)"))
    for functions in (None, {"other": hinge}, {"hinge": 3}):
        with pytest.raises(ji.DataError, match=r"functions=\{'hinge': hinge\}"):
            reader_from_json(stored, functions)


@pytest.mark.parametrize(
    ("formula", "reason"),
    [
        ("y ~ x.map(lambda v: v + 1)", "cannot use 'lambda"),
        ("y ~ I([2 * v for v in x])", r"cannot use '\[2"),
        ("y ~ x.apply('sqrt')", "cannot use 'x.apply'"),
        ("x.pipe(np.round) ~ z", "cannot use 'x.pipe'"),
        ("y ~ x.rank()", "whole column"),
        ("I(x > x.median()) ~ z", "whole column"),
        ("y ~ g.map(BY_DEFAULT)", "a defaultdict"),
        ("y ~ scale(bs(x, df=4))", r"what scale\(\) learnt"),
    ],
)
def test_what_could_not_be_loaded_is_not_saved(formula, reason):
    reader = fitted(formula)
    with pytest.raises(ji.DataError, match=reason):
        reader_to_json(reader)


@pytest.mark.parametrize(
    "code",
    [
        "__import__('math').pi * x",
        "eval('1') * x",
        "x.map(eval)",
        "np.load('a.npy')",
        "np.lib.format",
        "I(np).where",
        "x.__class__",
        "x.to_csv()",
        "x.agg('to_csv')",
        "'{0.name}'.format(x)",
        "f'{x}'",
        "(v := x)",
        "(lambda: x)()",
        "np.log(x, out=x)",
        "scale(x, _state={})",
        "scale(x, **{})",
        "hinge.__globals__",
    ],
)
def test_other_code_in_a_file_is_refused(code):
    stored = reader_to_json(fitted("y ~ hinge(x, 4)"))
    stored["encoders"]["individual"]["factors"][0]["text"] = code
    with pytest.raises(ji.DataError, match="cannot use"):
        reader_from_json(stored, {"hinge": hinge})


def test_a_file_cannot_reach_other_functions_by_naming_them(capsys):
    stored = reader_to_json(fitted("I(y > 0) ~ x"))
    for names in (
        {"f": {"function": "numpy.load"}},
        {"f.now": {"constant": 1}, "f": {"function": "pandas.Timestamp"}},
        {"f.__class__": {"constant": 1}},
    ):
        with pytest.raises(ji.DataError, match="damaged"):
            reader_from_json(stored | {"names": names})
    for text, names in [("y.map(print)", []), ("y.info()", ["y.info", "y.other"])]:
        edited = {"outcome": {"kind": "code", "text": text}}
        edited["names"] = {name: {"constant": 1} for name in names}
        with pytest.raises(ji.DataError):
            reader_from_json(stored | edited).read(PEOPLE, observed=True)
    stored = reader_to_json(fitted("y ~ log(x)")) | {"names": {"print(1)": {"constant": 1}}}
    individual = stored["encoders"]["individual"]
    individual["factors"].append(individual["factors"][0] | {"kind": "column", "text": "print(1)"})
    with pytest.raises(ji.DataError):
        encode(reader_from_json(stored), PEOPLE)
    assert not capsys.readouterr().out


def entries(stored):
    """Each container within stored data, with each of its keys."""
    for key in list(stored) if isinstance(stored, dict) else range(len(stored)):
        yield stored, key
        if isinstance(stored[key], dict | list):
            yield from entries(stored[key])


def test_damage_is_a_data_error_or_harmless():
    reader = fitted(
        "I(y > 0) ~ scale(x):h + poly(z, 1) + C(g, Sum) + I(size > 'S') + log1p(CUT * n)"
    )
    stored, new = through_text(reader_to_json(reader)), PEOPLE[:3]
    expected = encode(reader, new)
    for owner, key in entries(stored):
        intact = copy.copy(owner)
        for junk in ([[]], {"type": "?"}, "deleted"):
            if junk != "deleted":
                owner[key] = junk
            elif isinstance(owner, dict):
                del owner[key]
            try:
                assert_array_equal(encode(reader_from_json(stored), new), expected, f"{key} {junk}")
            except ji.DataError:
                continue
            finally:
                owner[key] = intact[key]
    for junk in (None, [], "text"):
        with pytest.raises(ji.DataError, match="damaged"):
            reader_from_json(junk)


LABELS = [
    [1, 2**62],
    [1.0, -math.inf],
    [True, False],
    ["1", "=é"],
    [1, "1"],
    [datetime.date(2020, 1, 31)],
    [datetime.time(7, 30)],
    [pd.Timestamp("2020-01-31 12:00:00.000000001")],
    [pd.Timestamp("2020-07-01", tz="Europe/Paris"), pd.Timestamp("2020-01-01", tz="Europe/Paris")],
    [pd.Timestamp("2020-07-01", tz="UTC")],
    [pd.Timedelta(days=2)],
    [pd.Period("2020Q1")],
    [pd.Interval(0, 1.5)],
    [decimal.Decimal("1.10")],
    [np.float32(0.1)],
    [("a", 1), ("b", 2)],
]


@pytest.mark.parametrize("labels", LABELS, ids=str)
def test_labels_keep_their_types(labels):
    loaded = label_from_json(through_text(label_to_json(labels)))
    assert loaded == labels and list(map(type, loaded)) == list(map(type, labels))
    index = pd.Index(labels)
    index.names = [3, "b"][: index.nlevels]
    pd.testing.assert_index_equal(label_from_json(through_text(label_to_json(index))), index)
