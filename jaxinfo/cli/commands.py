"""The commands' arguments. Their work is in `studies`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option
from typer.core import TyperGroup

from jaxinfo.cli import options
from jaxinfo.cli.options import column, inference, listed, pairs
from jaxinfo.cli.running import Destination, running
from jaxinfo.errors import DataError
lazy from jaxinfo.cli import studies
lazy from jaxinfo.cli.reading import read_tables


class _LiteralArguments(TyperGroup):
    """On Windows, typer would take a formula's ~ for a home folder, and its * for files."""

    def main(self, *arguments: Any, **settings: Any) -> Any:
        settings["windows_expand_args"] = False
        return super().main(*arguments, **settings)


app = typer.Typer(
    cls=_LiteralArguments,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    help="Maximum-entropy models: how much information they capture, and how surely.",
)


@app.command()
def demo(replicates: options.Replicates = 2000, seed: options.Seed = 0) -> None:
    """Fit the bundled TravelMode data, measure its information and bootstrap it."""
    with running(Destination()) as deliver:
        deliver(studies.demo(replicates, seed))


@app.command()
def fit(
    file: options.File,
    formula: Annotated[str, Argument(help="Such as 'choice ~ cost + time | income'.")],
    case: Annotated[str | None, column("Long data: the id of a choice.")] = None,
    alternative: Annotated[str | None, column("Long data: the alternative of a row.")] = None,
    available: Annotated[str | None, column("0/1; in wide data, such as '{alt}_AV'.")] = None,
    weights: options.Weights = None,
    frequencies: options.Frequencies = None,
    panel: options.Panel = None,
    prior: Annotated[str | None, column("Prior weights of the alternatives.")] = None,
    alternatives: Annotated[
        str | None, Option(help="Wide data: 'bus,car', or with their codes 'bus=1,car=2'.")
    ] = None,
    varying: Annotated[
        list[str] | None,
        Option(metavar="NAME=TEMPLATE", help="Wide data: such as 'cost=cost.{alt}'."),
    ] = None,
    reference: Annotated[str | None, Option(help="The alternative with no constant.")] = None,
    moment: options.Moments = None,
    fixed: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="Pin a coefficient.")
    ] = None,
    hold_out: options.HoldOut = None,
    null: options.Null = "choice_sets",
    bootstrap: options.Replicates = 0,
    seed: options.Seed = 0,
    encoding: options.Encoding = "utf-8",
    decimal: options.Decimal = None,
    sheet: options.Sheet = None,
    skip_rows: options.SkipRows = None,
    skip_under_header: options.SkipUnderHeader = None,
    json: options.Json = False,
    html: options.Html = None,
    output: options.Output = None,
) -> None:
    """Fit a maximum-entropy logit to long, wide or row-per-case data."""
    with running(Destination(json, html, output, files := (file, hold_out))) as deliver:
        roles = {"case": case, "alternative": alternative, "available": available, "prior": prior}
        roles |= {
            "weights": weights,
            "frequencies": frequencies,
            "panel": panel,
            "reference": reference,
        }
        given = {"moments": pairs(moment, "--moment"), "fixed": pairs(fixed, "--fixed")}
        tables = read_tables(files, encoding, decimal, sheet, skip_rows, skip_under_header)
        if alternatives or varying:
            wide = (listed(alternatives), pairs(varying, "--varying") or {})
            tables, roles = studies.lengthened(formula, tables, roles, *wide)
        table, held_out = tables
        deliver(studies.logit(formula, table, held_out, roles | given, null, (bootstrap, seed)))


@app.command()
def test(
    file: options.File,
    choice: Annotated[str, column("The alternative that was chosen.")],
    probabilities: Annotated[
        str, Option(help="Their columns' names, such as 'p_{alt}', where {alt} is as in --choice.")
    ] = "{alt}",
    alternatives: Annotated[
        str | None, Option(help="'bus,car'; by default every column that fits.")
    ] = None,
    available: Annotated[str | None, column("0/1, such as 'av_{alt}'.")] = None,
    weights: options.Weights = None,
    frequencies: options.Frequencies = None,
    panel: options.Panel = None,
    null: options.Null = "choice_sets",
    hold_out: Annotated[bool, inference("The model never saw these choices.")] = False,
    degrees_of_freedom: Annotated[
        int | None,
        inference("Of a maximum-likelihood fit to these choices, beyond the null's.", least=1),
    ] = None,
    encoding: options.Encoding = "utf-8",
    decimal: options.Decimal = None,
    sheet: options.Sheet = None,
    skip_rows: options.SkipRows = None,
    skip_under_header: options.SkipUnderHeader = None,
    json: options.Json = False,
    html: options.Html = None,
) -> None:
    """Hauser's information test of any model's predictions, with a row per case."""
    layout = (choice, probabilities, listed(alternatives), available)
    roles = {"weights": weights, "frequencies": frequencies, "panel": panel}
    settings = {"null": null, "hold_out": hold_out, "degrees_of_freedom": degrees_of_freedom}
    with running(Destination(json, html, None, (file,))) as deliver:
        (table,) = read_tables((file,), encoding, decimal, sheet, skip_rows, skip_under_header)
        deliver(studies.predictions(table, *layout, roles, settings))


@app.command()
def relr(
    file: options.File,
    outcome: Annotated[str, column("Two classes, or several that are --ordered.")],
    features: Annotated[
        str | None, Option(help="'age,income'; by default all other columns.")
    ] = None,
    categorical: Annotated[str | None, Option(help="Numeric columns that hold labels.")] = None,
    ordered: Annotated[str | None, Option(help="The classes in order: 'low,mid,high'.")] = None,
    degree: Annotated[int, Option(min=1, max=4, help="The highest power.")] = 4,
    interactions: Annotated[bool, Option(help="Add products of pairs.")] = True,
    selection: Annotated[str, Option(help="averaged, explicit, implicit or none.")] = "averaged",
    balance: Annotated[bool, Option(help="Train with equal weight on each class.")] = False,
    weights: options.Weights = None,
    frequencies: options.Frequencies = None,
    panel: options.Panel = None,
    hold_out: options.HoldOut = None,
    bootstrap: options.Replicates = 0,
    seed: options.Seed = 0,
    encoding: options.Encoding = "utf-8",
    decimal: options.Decimal = None,
    sheet: options.Sheet = None,
    skip_rows: options.SkipRows = None,
    skip_under_header: options.SkipUnderHeader = None,
    json: options.Json = False,
    html: options.Html = None,
    output: options.Output = None,
) -> None:
    """Fit Reduced Error Logistic Regression to a raw table."""
    settings: dict[str, Any] = {
        "outcome": outcome,
        "features": listed(features),
        "balance": balance,
    }
    settings |= {"categorical": listed(categorical) or (), "ordered": listed(ordered)}
    settings |= {"degree": degree, "interactions": interactions}
    settings |= {"weights": weights, "frequencies": frequencies, "panel": panel}
    settings["selection"] = None if selection.lower() == "none" else selection
    with running(Destination(json, html, output, files := (file, hold_out))) as deliver:
        table, held_out = read_tables(files, encoding, decimal, sheet, skip_rows, skip_under_header)
        deliver(studies.relr(table, held_out, settings, (bootstrap, seed)))


@app.command()
def balance(
    file: options.File,
    formula: Annotated[str, Argument(help="What to balance, such as '~ age + region'.")],
    target: Annotated[Path | None, Option(help="A file whose means are the targets.")] = None,
    moment: options.Moments = None,
    prior: Annotated[str | None, column("Base weights.")] = None,
    target_weights: Annotated[
        str | None, column("The target file's weights; by default --prior. Give '' for none.")
    ] = None,
    target_frequencies: Annotated[
        str | None, column("How many people each row of the target file stands for.")
    ] = None,
    outcome: Annotated[str | None, column("To average with the new weights.")] = None,
    bootstrap: options.Replicates = 0,
    seed: options.Seed = 0,
    encoding: options.Encoding = "utf-8",
    decimal: options.Decimal = None,
    sheet: options.Sheet = None,
    skip_rows: options.SkipRows = None,
    skip_under_header: options.SkipUnderHeader = None,
    json: options.Json = False,
    html: options.Html = None,
    output: options.Output = None,
) -> None:
    """Weight a sample's rows to meet target means: entropy balancing, or raking."""
    with running(Destination(json, html, output, files := (file, target))) as deliver:
        if (target is None) == (not moment):
            raise DataError("Give either --target or --moment.")
        table, targets = read_tables(files, encoding, decimal, sheet, skip_rows, skip_under_header)
        moments = pairs(moment, "--moment") or targets
        weights = {
            "prior": prior,
            "target_weights": False if target_weights == "" else target_weights,
            "target_frequencies": target_frequencies,
        }
        deliver(studies.balance(formula, table, moments, weights, outcome, (bootstrap, seed)))
