"""Options that several commands share, and their parsing."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from jaxinfo.errors import DataError

_COLUMNS, _INFERENCE, _INPUT, _OUTPUT = "Columns", "Inference", "Input", "Output"


def column(text: str) -> object:
    """An option that names a column."""
    return Option(help=text, metavar="COLUMN", rich_help_panel=_COLUMNS)


def inference(text: str, **settings: int) -> object:
    """An option of the tests and intervals."""
    return Option(help=text, rich_help_panel=_INFERENCE, min=settings.get("least"))


def _rows_to_skip(text: str) -> object:
    return Option(help=f"{text}, once for each file.", min=0, rich_help_panel=_INPUT)


File = Annotated[Path, Argument(help="A CSV, Parquet, Stata or Excel file.")]
Encoding = Annotated[str, Option(help="Of CSV files, such as cp1252.", rich_help_panel=_INPUT)]
Decimal = Annotated[str | None, Option(help="The decimal mark: . or ,", rich_help_panel=_INPUT)]
Sheet = Annotated[
    list[str] | None, Option(help="A sheet's name, once for each workbook.", rich_help_panel=_INPUT)
]
SkipRows = Annotated[list[int] | None, _rows_to_skip("Rows above the header")]
SkipUnderHeader = Annotated[list[int] | None, _rows_to_skip("Rows of questions or units")]
Weights = Annotated[str | None, column("Sampling weights.")]
Frequencies = Annotated[str | None, column("Counts of identical cases.")]
Panel = Annotated[str | None, column("People's ids, for repeated choices.")]
Moments = Annotated[
    list[str] | None, Option(metavar="NAME=MEAN", help="A target; may be repeated.")
]
HoldOut = Annotated[Path | None, inference("A file of other cases to test the model on.")]
Null = Annotated[str, inference("choice_sets, equal, shares or constants.")]
Replicates = Annotated[int, inference("Bootstrap replicates.", least=0)]
Seed = Annotated[int, inference("Seed of the resampling.", least=0)]
Json = Annotated[bool, Option("--json", help="Print JSON.", rich_help_panel=_OUTPUT)]
Html = Annotated[Path | None, Option(help="Write a report with plots.", rich_help_panel=_OUTPUT)]
Output = Annotated[
    Path | None,
    Option(help="Write the probabilities or weights, as .csv or .xlsx.", rich_help_panel=_OUTPUT),
]


def listed(text: str | None) -> list[str] | None:
    """The items of a comma-separated list."""
    return None if text is None else [item.strip() for item in text.split(",")]


def pairs(texts: list[str] | None, option: str) -> dict[str, str] | None:
    """A map from NAME=VALUE items."""
    found: dict[str, str] = {}
    for text in texts or []:
        name, _, value = (part.strip() for part in text.rpartition("="))
        if not name or name in found:
            raise DataError(f"{option} takes NAME=VALUE, once for each name, not {text!r}.")
        found[name] = value
    return found or None
