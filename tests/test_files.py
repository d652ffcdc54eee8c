"""Files as people and programs save them, and what their cells are taken to mean."""

import csv
import decimal

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

import jaxinfo as ji
from jaxinfo.data import cells


@pytest.fixture
def read(tmp_path):
    def columns(text, **options):
        (tmp_path / "t.csv").write_bytes(text.encode(options.get("encoding", "utf-8")))
        return ji.read_table(tmp_path / "t.csv", **options).to_dict("list")

    return columns


WORDS = st.text("ab é'\",;|\t\n\\#=1.", max_size=6).flatmap(
    lambda middle: st.sampled_from([f"x{middle}y", f'"{middle}x', f"'{middle}'", f"x{middle}\\"])
)
CELLS = [
    st.integers(-(2**63), 2**63 - 1),
    st.floats(allow_nan=False),
    st.none() | st.floats(-9, 9),
    st.none() | WORDS,
    st.sampled_from(["007", "02139", "00.5"]),
]


@st.composite
def tables(draw):
    count = draw(st.integers(1, 8))
    kinds = draw(st.lists(st.sampled_from(CELLS), min_size=1, max_size=4))
    names = draw(st.lists(WORDS, min_size=len(kinds), max_size=len(kinds), unique=True))
    columns = [draw(st.lists(kind, min_size=count, max_size=count)) for kind in kinds]
    return {"id": list(range(count))} | dict(zip(names, columns, strict=True))


def by_csv_module(quoting):
    def write(columns, path, separator):
        with path.open("w", newline="", encoding="utf-8") as file:
            rows = [columns, *zip(*columns.values(), strict=True)]
            csv.writer(file, delimiter=separator, quoting=quoting).writerows(rows)

    return write


WRITERS = {
    "pandas.csv": lambda columns, path, sep: pd.DataFrame(columns).to_csv(path, sep=sep),
    "polars.csv": lambda columns, path, sep: pl.DataFrame(columns).write_csv(path, separator=sep),
    "minimal.csv": by_csv_module(csv.QUOTE_MINIMAL),
    "all.csv": by_csv_module(csv.QUOTE_ALL),
    "pandas.parquet": lambda columns, path, _: pd.DataFrame(columns).to_parquet(path),
    "polars.parquet": lambda columns, path, _: pl.DataFrame(columns).write_parquet(path),
}


@pytest.mark.parametrize("name", WRITERS)
@given(columns=tables(), separator=st.sampled_from(",;\t|"))
def test_any_table_reads_back_the_same(name, columns, separator, tmp_path_factory):
    path = tmp_path_factory.getbasetemp() / name
    WRITERS[name](columns, path, separator)
    table = ji.read_table(path, decimal="." if separator == ";" else None)
    assert table.astype(object).where(table.notna(), None).to_dict("list") == columns


@pytest.mark.parametrize(
    "text",
    [
        "n,town\r\n1,'s-Hertogenbosch\n2,Jeux d'\r",
        '"n" "town"\n"a" 1 "\'s-Hertogenbosch"\n"b" 2 "Jeux d\'"\n',
        '"n","town"\n"1",1,"\'s-Hertogenbosch"\n"2",2,"Jeux d\'"\n',
        "  n   town\n  1   's-Hertogenbosch \n  2   \"Jeux d'\"",
        'n ,   "town" \n1,  "\'s-Hertogenbosch"\n2, Jeux d\',,,,,\n',
        "Towns, 2024\nSource: a, b\n\nn;town\n1;'s-Hertogenbosch\n\n;\n2;Jeux d'\n",
        "sep=;\nn;town;\n1;'s-Hertogenbosch;\n2;Jeux d';\n",
        ",n,town\n0,1,'s-Hertogenbosch\n1,2,Jeux d'\n",
    ],
)
def test_dialects(read, text):
    assert read(text) == {"n": [1, 2], "town": ["'s-Hertogenbosch", "Jeux d'"]}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("n\tx\n1\ta,b\n2\tc,d\n", ["a,b", "c,d"]),
        ("n,x\n1,a;b\n2,c;d\n", ["a;b", "c;d"]),
        ('n,x\n1,5" disk\n2,"big" one\n3,3"\n', ['5" disk', '"big" one', '3"']),
        ('"n" "x"\n"1" 1 "a \\"b\\", c"\n"2" 2 "d  e"\n', ['a "b", c', "d  e"]),
        (",x\n0,5\n1,7\n", [5, 7]),
        ('"x"\n"1" 0.5\n"2" 0.7\n', [0.5, 0.7]),
        ('"n" "x"\n"1" 1 0,5\n"2" 0 0,7\n', ["0,5", "0,7"]),
        ("x\n1 200\n2 300\n", ["1 200", "2 300"]),
        (",,x,y\na,0,5,\na,1,7,\nb,0,9,1\n", [5, 7, 9]),
        ("x\nNew York\nLos Angeles\n", ["New York", "Los Angeles"]),
        ("n,x\n1,1.1\n2,1.10\n", ["1.1", "1.10"]),
        ("n,x\n1,2\n2,2.0\n3,-0.0\n4,0\n5,1.50\n", [2, 2, 0, 0, 1.5]),
        ("n,x\n1,9007199254740993\n2,9007199254740992\n", [2**53 + 1, 2**53]),
        (f"n,x\n1,{10**19 - 1}\n2,{10**19 - 2}\n", [str(10**19 - 1), str(10**19 - 2)]),
        ('n,x\n"2,5",1.200\nok,3.400\n', [1.2, 3.4]),
        ("n;x\n1;1,200\n2;1.300,5\n", [1.2, 1300.5]),
        ("n;x\n0,5;1.200\n2;30\n", ["1.200", "30"]),
        ("n;x\n0,5;1.200\n2;0.25\n", [1.2, 0.25]),
        ("n;x\n1;1,3\n2;1\n3;3\n", ["1,3", "1", "3"]),
        ("n,x,y\n1,a,1\n2,b\n\n3,c,1\n4,d,1\n5,e,1,\n", list("abcde")),
    ],
)
def test_a_column_is_read_by_its_own_cells(read, text, expected):
    assert read(text)["x"] == expected


def test_a_stated_decimal_mark_settles_thousands(read):
    assert read("n;x\n1;1.200\n2;30\n", decimal=",")["x"] == [1200, 30]
    assert read('n,x\n1,"1,200"\n2,30\n', decimal=".")["x"] == [1200, 30]


def test_rs_missing_value_is_no_category(read):
    assert pd.isna(read('x,region\n1,NA\n2,"NA"\n3,EU\n')["region"]).tolist() == [
        True,
        False,
        False,
    ]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-32-be", "shift_jis", "cp037"])
def test_any_named_encoding(read, encoding):
    assert read("n,x\r\n1,5 ±\r\n", encoding=encoding) == {"n": [1], "x": ["5 ±"]}


def test_what_comes_late_in_a_file_in_an_odd_folder(tmp_path):
    (folder := tmp_path / "region=[north]").mkdir()
    rows = "1,Boston\n" * 30_000
    (folder / "a*.csv").write_text(f'n,city\n{rows}2\n3.5,"Washington,\nDC"\n4\n5,Rome')
    table = ji.read_table(folder / "a*.csv").fillna("").tail(4).to_dict("list")
    assert table == {"n": [2, 3.5, 4, 5], "city": ["", "Washington,\nDC", "", "Rome"]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('n,x\n1,"open\n2,b\n3,c\n', "quote is never closed"),
        ("x\n1,5\n2,5\n", "more cells than column names"),
        ("n,x\n1,2,5\n2,3,5\n", "more cells than column names"),
        ("n,x\na,b\nc,d,e\nf,g\n", "more cells than column names in data row 2"),
        ("n,x\n" + "1,2\n" * 300 + "1,2,3,4,5\n", "more cells than column names"),
        ("n\0,\0x\0\n\0", "encoding"),
    ],
)
def test_a_broken_file_loses_no_rows(read, text, message):
    with pytest.raises(ji.DataError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("notes", "row"),
    [
        ("Which do you prefer?,Where do you live?\n", "A,town\n"),
        ('Q,R\n"{""ImportId"":""QID1""}","{""ImportId"":""QID2""}"\n', "A,town\n"),
        (",kg\n", "A,71.5\n"),
        ("-,-\n", "1,71.5\n"),
        ("Your age,Your income\nyears,€\n", "30,5\n"),
    ],
)
def test_rows_under_the_header_are_never_cases(read, notes, row):
    text, count = f"a,b\n{notes}{row * 20}", notes.count("\n")
    with pytest.raises(ji.DataError, match=f"skip_under_header={count}"):
        read(text)
    assert read(text, skip_under_header=count) == read(f"a,b\n{row * 20}")
    assert len(read(text, skip_under_header=0)["a"]) == 20 + count


def test_a_first_case_with_no_answers_is_a_case(read):
    assert len(read("a,b\nn/a,#DIV/0!\n" + "1,2\n" * 9)["a"]) == 10


def test_rows_above_the_header_can_be_counted(read):
    assert read("by,me\non,Monday\na,b\nx,y\n", skip_rows=2) == {"a": ["x"], "b": ["y"]}


def test_sheets(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "t.xlsx"
    book.active.append(["old", "x"]), book.active.append([1, 2])
    for name, rows in [
        ("Notes", [["About"], ["Asked in May"]]),
        ("Wave", [["Title"], ["a", "b"], ["cm", "kg"], [1.234, "#DIV/0!"], [2, 5], [3, 6], [4, 7]]),
    ]:
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book["Sheet"].sheet_state, book.active = "hidden", 1
    book.save(path)
    for options, message in [
        ({}, r"sheet 'Notes'.*`sheet`.*'Wave'"),
        ({"sheet": "wave"}, "Did you mean 'Wave'"),
        ({"sheet": 2}, "skip_under_header=1"),
    ]:
        with pytest.raises(ji.DataError, match=message):
            ji.read_table(path, **options)
    table = ji.read_table(path, sheet="Wave", skip_rows=1, skip_under_header=1)
    assert table.to_dict("list") == {"a": [1.234, 2, 3, 4], "b": ["#DIV/0!", "5", "6", "7"]}
    assert list(ji.read_table(path, sheet="Sheet")) == ["old", "x"]


def test_a_workbook_keeps_its_types_and_control_characters(tmp_path):
    table = pd.DataFrame({"a\x07": ["x\x1by", "_x0041_"], "yes": [True, False], "n": [1, 2]})
    table["day"] = pd.to_datetime(["2024-01-02", "2024-03-04"])
    table["time"] = table["day"] + pd.Timedelta(hours=6)
    ji.export_table(table, tmp_path / "t.xlsx")
    assert ji.read_table(tmp_path / "t.xlsx").to_dict("list") == table.to_dict("list")


def test_a_workbooks_codes_survive_blank_rows_and_cells_typed_as_text(tmp_path):
    columns = {"mode": [2, None, "10", 1], "zip": ["007", None, "12", "5"]}
    pd.DataFrame(columns, dtype=object).to_excel(tmp_path / "t.xlsx", index=False)
    table = ji.read_table(tmp_path / "t.xlsx")
    assert table.to_csv(index=False).split() == ["mode,zip", "2,007", "10,12", "1,5"]
    assert table["mode"].dtype == np.int64


def test_a_workbooks_text_cells_do_not_rescale_its_numbers(tmp_path):
    columns = {"mixed": [1.234, "2,5"], "commas": ["1,200", "30"], "points": ["1.200", "30"]}
    pd.DataFrame(columns).to_excel(path := tmp_path / "t.xlsx", index=False)
    assert ji.read_table(path).to_dict("list") == columns
    assert ji.read_table(path, decimal=",").to_numpy().tolist() == [
        [1.234, 1.2, 1200],
        [2.5, 30, 30],
    ]


def test_parquet_gives_what_was_saved(tmp_path):
    (path := tmp_path / "year=2024" / "t[1].parquet").parent.mkdir()
    size = pd.Categorical(["high", "low"], ["low", "mid", "high"], ordered=True)
    table = pd.DataFrame({"size": size, "code": pd.Categorical([3, 1])}, index=[7, 2])
    for saved in (table, table.rename_axis("person")):
        saved.to_parquet(path)
        assert_frame_equal(ji.read_table(path), saved)
    columns = {"id": [2**60 + 1, None], "price": [decimal.Decimal("1.50")] * 2}
    pl.DataFrame(columns | {"c": pl.Series(["b", "a"], dtype=pl.Categorical)}).write_parquet(path)
    table = ji.read_table(path)
    assert table.iloc[0].tolist() == [2**60 + 1, 1.5, "b"]
    assert cells.labels(table["c"], str)[1].tolist() == ["a", "b"]


def test_parquet_parts_of_different_types_and_orders(tmp_path):
    pd.DataFrame({"x": [1], "y": [True]}).to_parquet(tmp_path / "a.parquet")
    pd.DataFrame({"y": [0.5], "x": np.float32([0.25])}).to_parquet(tmp_path / "b.parquet")
    assert ji.parquet_array(tmp_path / "*.parquet", ["x", "y"]).tolist() == [[1, 1], [0.25, 0.5]]
    pd.DataFrame({"x": [1]}).to_parquet(tmp_path / "c.parquet")
    with pytest.raises(ji.DataError, match=r"c\.parquet 'y'"):
        ji.parquet_array(tmp_path / "*.parquet", ["x", "y"])


def test_stata_labels(tmp_path):
    table = pd.DataFrame({name: np.int8([2, 1, 100]) for name in ("part", "whole", "twice")})
    labels = {
        "part": {100: "or more"},
        "whole": {1: "z", 2: "a", 100: "m"},
        "twice": {1: "yes", 2: "other", 100: "other"},
    }
    table.to_stata(tmp_path / "t.dta", write_index=False, value_labels=labels)
    table = ji.read_table(tmp_path / "t.dta")
    assert (table["part"] * 2).tolist() == [4, 2, 200]
    assert table["whole"].cat.categories.tolist() == ["z", "a", "m"]
    assert table["twice"].tolist() == ["other (2)", "yes", "other (100)"]


@pytest.mark.parametrize("suffix", ["parquet", "dta", "xlsx"])
def test_a_file_cut_short_is_refused(suffix, trips, tmp_path):
    path = tmp_path / f"t.{suffix}"
    getattr(trips, {"parquet": "to_parquet", "dta": "to_stata", "xlsx": "to_excel"}[suffix])(path)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(ji.DataError, match="Cannot read"):
        ji.read_table(path)


@pytest.mark.parametrize(
    ("texts", "meaning"),
    [
        (["1,5", "2,5", "3"], [1.5, 2.5, 3]),
        (["0,3", "−1 200,25", "1,5E3"], [0.3, -1200.25, 1500]),
        (["1.5", "1.50", "2.05", "+.5", "5."], [1.5, 1.5, 2.05, 0.5, 5]),
        ([1.234, "2,5", 3], [1.234, 2.5, 3]),
        ([decimal.Decimal("1.234"), 2.345], [1.234, 2.345]),
        (["02139", "10027"], None),
        (["north", "south", "7"], None),
        (["1.1", "1.10", "2.3"], r"'1.1', '1.10'.*C\(x\)"),
        (["1,3", "2", "1,2,4"], r"'1,3'.*C\(x\)"),
        (["007", "7", "12"], r"'007'.*C\(x\)"),
        (["1.200", "30"], "could mean 1.2 or 1200"),
        (["$5", "$6"], "not a number"),
        ([f"{n} kg" for n in range(50)], "not a number"),
    ],
)
def test_text_is_a_number_a_category_or_refused(texts, meaning):
    def values(column):
        return cells.numbers(column, str).tolist() if cells.is_quantity(column, str) else None

    if isinstance(meaning, str):
        with pytest.raises(ji.DataError, match=meaning):
            values(pd.Series(texts, name="x"))
    else:
        assert values(pd.Series(texts, name="x")) == meaning


@pytest.mark.parametrize(
    "pair", [("north", "North"), ("north", "north."), ("New York", "new-york"), ("it's", "it’s")]
)
def test_one_label_typed_in_two_ways(pair):
    column = pd.Series([*pair, "A", "A-", "A+", "1", "-1"])
    with pytest.raises(ji.DataError, match="several ways") as refusal:
        cells.levels(column, str)
    assert all(spelling in str(refusal.value) for spelling in pair)
    assert len(cells.levels(column[1:], str)[1]) == 6
    assert len(cells.levels(column.astype("category"), str)[1]) == 7
    assert len(cells.levels(column, str, within=np.zeros(7, int))[1]) == 7
