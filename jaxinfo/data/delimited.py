"""Splitting delimited text into cells. Only the separator is inferred: the quote is always "."""

import re
from collections import Counter
from itertools import groupby

import numpy as np
import pyarrow as pa
from pyarrow import csv

from jaxinfo.errors import DataError

# A tie goes to the earliest, since values hold commas more often than tabs.
_SEPARATORS = "\t;|,"
_HEAD = re.compile(r"(?:.*\n){0,200}")
_QUOTED = r'"(?:[^"]++|"")*+"'
_QUOTED_BY_R = r'"(?:[^"\\]++|\\"|\\)*+"'
_ANY_QUOTED = re.compile(rf"(?<!\w)(?:{_QUOTED}(?!\w)|{_QUOTED_BY_R})")
_SPARE_SPACES = re.compile(rf"({_ANY_QUOTED.pattern})|^ +| +$| +(?= )", re.MULTILINE)
_BLOCK_BYTES = 2**24


def split(text: str) -> tuple[list[pa.ChunkedArray], str]:
    """Columns of cells, with a row for every record, and the separator.

    Short rows are padded with empty cells. R's NA is null, unless it is in quotes.
    """
    text = text if text.endswith("\n") else text + "\n"
    head = _ANY_QUOTED.sub('""', text[: next(_HEAD.finditer(text)).end()])
    separator = _separator([line for line in head.split("\n") if line.strip()])
    if separator == " " and re.search("  |^ | $", text, re.MULTILINE):
        text, head = _SPARE_SPACES.sub(r"\1", text), _SPARE_SPACES.sub(r"\1", head)
    widths = Counter(line.count(separator) + 1 for line in head.split("\n") if line.strip())
    width = max(widths, key=widths.__getitem__, default=1)
    ragged: list[csv.InvalidRow] = []
    table = _parse(_with_standard_quotes(text, separator), separator, width, ragged)
    if ragged:
        table = _with_ragged_rows(table, ragged, separator, max(widths))
    return table.columns, separator


def _separator(lines: list[str]) -> str:
    """The one on most lines in a row: a table's header has it too, unlike a mark in its values."""

    def longest_run(mark: str) -> int:
        runs = groupby(mark in line for line in lines)
        return max((len(list(run)) for present, run in runs if present), default=0)

    def evenness(mark: str) -> int:
        counts = Counter(line.count(mark) for line in lines if mark in line)
        return max(counts.values(), default=0)

    body = lines[len(lines) // 2 :]
    if body and all(re.match(rf'"" +[^ {_SEPARATORS}]', line) for line in body):
        return " "  # R's quoted row names, whatever marks its numbers have
    best = max(_SEPARATORS, key=lambda mark: (longest_run(mark), evenness(mark)))
    if 2 * longest_run(best) > len(lines):
        return best
    # Spaces also stand inside values, so they must be in a header and split numbers evenly.
    rows = [line.split() for line in body]
    has_header = any(len(line.split()) > 1 and re.search(r'[^\W\d]|"', line) for line in lines)
    aligned = has_header and len(set(map(len, rows))) == 1 and len(rows[0]) > 1
    if aligned and any(re.fullmatch(r'""|-?[\d.]+', cell) for cell in rows[0]):
        return " "
    return best if longest_run(best) > 1 else ","


def _with_standard_quotes(text: str, separator: str) -> str:
    """The text without spaces around quoted cells, and with every quote inside one doubled."""
    if '"' not in text:
        return text
    cell_text = rf"[^{separator}\n]"
    start, end, spaces = f"(?<!{cell_text})", f"(?!{cell_text})", " *+" * (separator != " ")
    if re.fullmatch(rf'(?:[^"]++|{start}{_QUOTED}{end})*+', text):
        return text

    def standard(cell: re.Match[str]) -> str:
        if cell["unclosed"]:
            line = text[cell.start() : text.index("\n", cell.start())]
            raise DataError(f"a quote is never closed, at {line[:40]!r}. Close it or remove it.")
        if cell["standard"]:
            return cell["standard"]
        content = cell["by_r"][1:-1].replace('\\"', '"') if cell["by_r"] else cell["literal"]
        return '"' + content.replace('"', '""') + '"'

    opens_with_quote = (
        rf"(?P<standard>{_QUOTED}){spaces}{end}|(?P<by_r>{_QUOTED_BY_R}){spaces}{end}"
        rf'|(?P<literal>"[^"\n]*+"{cell_text}*+)|(?P<unclosed>")'
    )
    return re.sub(f"{start}{spaces}(?:{opens_with_quote})", standard, text)


def _parse(text: str, separator: str, width: int, ragged: list[csv.InvalidRow]) -> pa.Table:
    """The rows that have `width` cells. The others are added to `ragged`."""

    def set_aside(row: csv.InvalidRow) -> str:
        ragged.append(row)
        return "skip"

    names = list(map(str, range(width)))
    return csv.read_csv(
        pa.BufferReader(text.encode()),
        # On threads, a ragged row would not know its number.
        read_options=csv.ReadOptions(
            use_threads=False, block_size=_BLOCK_BYTES, column_names=names
        ),
        parse_options=csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        convert_options=csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.large_string()),
            null_values=["NA"],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )


def _with_ragged_rows(
    table: pa.Table, ragged: list[csv.InvalidRow], separator: str, widest_in_head: int
) -> pa.Table:
    """The table with those rows back in their places, and every row as wide as the widest."""
    width, padded = widest_in_head + 1, []
    for row in ragged:
        text = row.text.rstrip(f"{separator} ")
        count = row.actual_columns - row.text.count(separator, len(text))
        if count > width:
            raise DataError(
                f"there are more cells than column names in the row {row.text[:40]!r}. "
                "Is a separator inside a value?"
            )
        padded.append(text + separator * (width - count) + "\n")
    others = _parse("".join(padded), separator, width, [])
    empty = pa.repeat(pa.scalar("", pa.large_string()), len(table))
    columns = [*table.columns, *[empty] * (width - table.num_columns)]
    is_ragged = np.zeros(len(table) + len(others), dtype=bool)
    is_ragged[[row.number - 1 for row in ragged]] = True
    places = np.where(is_ragged, len(table) + is_ragged.cumsum(), (~is_ragged).cumsum()) - 1
    return pa.concat_tables([pa.table(columns, others.column_names), others]).take(places)
