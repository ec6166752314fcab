"""The command `anchorware`."""

import io
import os
import re
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click
import oslex

from .. import __version__

if TYPE_CHECKING:
    from .notes import Told

# The library takes seconds to load, so each command imports it only once its options are read.

_Command = Callable[..., None]
# A scheduled job can tell this exit status from those of errors, which are 1 and 2.
_DRIFTED = 3


def _option(name: str, **settings: Any) -> Callable[[_Command], _Command]:
    return click.option(f"--{name.replace('_', '-')}", show_default=True, **settings)


def _columns(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> list[str]:
    from .job import names_in

    return [name for text in given for name in names_in(text)]


_SEVERAL: dict[str, Any] = {"metavar": "COLUMNS", "multiple": True, "callback": _columns}


def _counts(_: click.Context, __: click.Parameter, given: str) -> list[int]:
    from .job import names_in

    if not all(name.isdecimal() for name in names_in(given)):
        raise click.BadParameter(f"{given!r} is not a list of whole numbers, such as 0,20.")
    return [int(name) for name in names_in(given)]


def _about_the_table(*but: str) -> Callable[[_Command], _Command]:
    """The options that say what a table's columns are, and how to train on it."""

    def with_options(command: _Command) -> _Command:
        for name, settings in reversed(_table_options().items()):
            command = command if name in but else _option(name, **settings)(command)
        return command

    return with_options


def _table_options() -> dict[str, dict[str, Any]]:
    return {
        "table": dict(
            metavar="FILE",
            multiple=True,
            help="The known sites' rows. Repeat it for more files, whose columns may differ.",
        ),
        "target": dict(metavar="COLUMN", help="The column to predict."),
        "split": dict(
            **_SEVERAL,
            help="The column that names the site, or several with commas between. With several "
            "tables, each is by default one site.",
        ),
        "ignore": dict(**_SEVERAL, help="Columns not to predict from, with commas between."),
        "time": dict(
            metavar="COLUMN",
            help="Dates or numbers that order the rows. Errors are then measured on later rows "
            "only. Dates also give their hour, weekday and season.",
        ),
        "groups": dict(
            metavar="COLUMN",
            help="Rows that share a value in this column, such as a patient ID, are held out "
            "together. The column is not used as a feature.",
        ),
        "weight": dict(metavar="COLUMN", help="A row of weight 2 counts like two rows."),
        "exposure": dict(
            metavar="COLUMN",
            help="What the target is proportional to, such as the days that a shop was open.",
        ),
        "embed": dict(
            metavar="COLUMN=MODEL",
            multiple=True,
            help="Embed a column of texts or image paths with a pretrained model, by its name on "
            "the model hub or its folder. Repeat it for more columns.",
        ),
        "task": dict(
            type=click.Choice(["regression", "classification"]),
            help="By default, a target of text, or with only two values, means classification.",
        ),
        "models_per_group": dict(default=3, help="Models to train for each known site."),
        "read_options": dict(
            metavar="DICT",
            help="How to read files whose format is ambiguous. This example sets the decimal mark "
            "of all files, and the sheet of --labelled: "
            "\"{'decimal': ',', 'labelled': {'sheet': 'May'}}\".",
        ),
        "min_rows": dict(
            default=10,
            help="Nothing in a market rests on fewer rows, or groups, than this. Use 1 only for "
            "public data.",
        ),
        "seed": dict(default=0, help="Fixes all random choices."),
        "jobs": dict(default=-1, help="Worker processes; -1 uses every core."),
    }


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="anchorware")
def _commands() -> None:
    """Predict for new sites with models trained on known ones.

    Files may be CSV, Excel or Parquet. Start with backtest, which says whether it is worth it.
    """


@_commands.command("run")
@_about_the_table()
@_option(
    "market",
    metavar="FOLDER|URL",
    help="A saved market, in place of --table. With both, the table's sites join the market.",
)
@_option("replace", is_flag=True, help="Let --table retrain sites that are already in --market.")
@_option("no_pooling", is_flag=True, help="Train no model on several sites' rows together.")
@_option(
    "labelled",
    metavar="FILE",
    multiple=True,
    help="New rows whose target is known, if any. Repeat it for more files.",
)
@_option("predict", metavar="FILE", help="The rows to predict, of new sites and known ones.")
@_option(
    "method",
    type=click.Choice(["market", "pooled", "adapted", "local", "constant"]),
    default="market",
    help="How to predict new sites. A back-test says which to use.",
)
@_option("quantiles", metavar="SHARES", help="Also write these quantiles, such as 0.5,0.95.")
@_option(
    "suggest",
    metavar="COUNT",
    default=0,
    help="List rows of each site to label, in to_label.csv. Random rows often do as well.",
)
@_option(
    "positive",
    metavar="CLASS",
    help="The class that the report is about; by default the rarer of two.",
)
@_option("output", metavar="FOLDER", default="output", help="Where to write.")
@_option("predictions_format", type=click.Choice(["csv", "xlsx", "parquet"]), default="csv")
def _run(**options: Any) -> None:
    """Predict for new and known sites, and write a report.

    If the new files have the --split column, each site is predicted separately.

    \b
    anchorware run --table sales.csv --target sales --split store \\
        --labelled new.csv --predict next.csv
    """
    from .job import Job
    from .running import run

    _tell(run(Job.of(**options, command=_command()), progress=True))


@_commands.command("backtest")
@_about_the_table()
@_option("market", metavar="FOLDER|URL", help="Test the one site of --table against this market.")
@_option(
    "site", metavar="NAME", help="With --market: that site's name. Its own models are left out."
)
@_option(
    "losses",
    metavar="FILE",
    multiple=True,
    help="In place of --table: one site's losses.csv, from --market. Repeat it for each site.",
)
@_option(
    "n_labels",
    metavar="COUNTS",
    default="0,5,20,80",
    callback=_counts,
    help="The numbers of labelled rows to try for each site, with commas between.",
)
@_option("max_sites", default=48, help="The most sites to test. Fewer are quicker, and less sure.")
@_option("output", metavar="FOLDER", default="backtest", help="Where to write.")
def _backtest(n_labels: list[int], max_sites: int, losses: tuple[str, ...], **options: Any) -> None:
    """Test whether other sites' models help, by treating each known site as new.

    \b
    anchorware backtest --table sales.csv --target sales --split store
    anchorware backtest --market hub --table own.csv --site north
    anchorware backtest --losses north.csv --losses south.csv
    """
    from .job import Job
    from .trying import combine_losses, run_backtest

    if losses and (options["table"] or options["market"]):
        raise click.UsageError("Give either '--losses' or '--table'.")
    if losses:
        _tell(combine_losses(losses, Path(options["output"]).expanduser(), _command()))
    elif not any(options["table"]):
        raise click.UsageError("Missing option '--table'.")
    elif bool(options["market"]) != bool(options["site"]) or (
        options["site"] and options["table"][1:]
    ):
        raise click.UsageError("At a site, give '--market', '--site' and one '--table'.")
    else:
        _tell(run_backtest(Job.of(**options, command=_command()), n_labels, max_sites))


@_commands.command("check")
@_option("predictions", metavar="FILE", required=True, help="As a run wrote them.")
@_option("actual", metavar="FILE", required=True, help="The same rows with their true target.")
@_option(
    "match",
    **_SEVERAL,
    help="The columns by which rows are paired. By default, those are the site and the time "
    "if they identify the rows, or else all that both files have.",
)
@_option("split", **_SEVERAL, help="The columns that name a site; by default the run's.")
@_option("time", metavar="COLUMN", help="The column that orders the rows; by default the run's.")
@_option("read_options", metavar="DICT", help="How to read the actual file, as for a run.")
@_option("output", metavar="FOLDER", default="checked", help="Where to write.")
@_option("fail_on_drift", is_flag=True, help="Exit with the status 3 if there is any drift.")
def _check(fail_on_drift: bool, **options: Any) -> None:
    """Were the predictions right? Has a site drifted?

    \b
    anchorware check --predictions output/predictions.csv --actual sales.csv
    """
    from .checking import check

    told, has_drifted = check(**options, command=_command())
    _tell(told)
    if fail_on_drift and has_drifted:
        sys.exit(_DRIFTED)


@_commands.command("contribute")
@_option("table", metavar="FILE", required=True, help="This site's own rows.")
@_option("site", metavar="NAME", required=True, help="This site's name in the market.")
@_option("split", **_SEVERAL, help="The column that names the site, if the table has one.")
@_about_the_table("table", "split", "embed", "jobs")
@_option("output", metavar="FILE", help="The file to write; by default the site's name with .site.")
def _contribute(output: str | None, **options: Any) -> None:
    """At a site: train its models, and write one file that holds no rows.

    It prints all that the file discloses, and writes that as a page beside it.

    \b
    anchorware contribute --table own.csv --target stay --site north
    """
    from .job import Job
    from .sharing import contribute

    if not options["site"].strip():
        raise click.UsageError("The option '--site' is empty.")
    path = Path(output or re.sub(r"[^\w-]+", "-", options["site"]) + ".site").expanduser()
    _tell(contribute(Job.of(**options, output=path.parent, command=_command()), path))


@_commands.command("merge")
@click.argument("files", nargs=-1, required=True)
@_option("market", metavar="FOLDER", required=True, help="The market to make, or to extend.")
def _merge(files: tuple[str, ...], market: str) -> None:
    """Make or extend a market from the files that sites have contributed.

    A site's newer file replaces its older one.

    \b
    anchorware merge north.site south.site --market hub
    """
    from .sharing import merge

    _tell(merge(files, market))


@_commands.command("withdraw")
@click.argument("sites", nargs=-1, required=True)
@_option("market", metavar="FOLDER", required=True, help="The market that the sites leave.")
def _withdraw(sites: tuple[str, ...], market: str) -> None:
    """Remove sites from a market, with all that it has learned from them.

    \b
    anchorware withdraw north --market hub
    """
    from .sharing import withdraw

    _tell(withdraw(sites, market))


@_commands.command("info")
@click.argument("location", metavar="FOLDER|URL|FILE")
def _info(location: str) -> None:
    """Say what a saved market holds, or what a site's file discloses."""
    from .._api import Contribution, Market
    from .report import description

    if Path(location).expanduser().is_file():
        click.echo(Contribution.load(location).disclosure)
    else:
        click.echo(description(Market.open(location)))


def _command() -> str:
    return oslex.join(["anchorware", *sys.argv[1:]])


def _tell(told: "Told") -> None:
    for note in told.warnings:
        click.echo(f"Note: {_one_line(note)}", err=True)
    click.echo("\n".join([*told.answers, f"Wrote {', '.join(map(str, told.written))}"]))


def _one_line(text: object) -> str:
    return " ".join(str(text).split())


def _fail(message: object, status: int) -> NoReturn:
    click.echo(f"Error: {_one_line(message)}", err=True)
    sys.exit(status)


def main() -> None:
    """A user's mistake gets one line, and a status other than 0."""
    os.environ["MPLBACKEND"] = "agg"  # figures go only into files
    if isinstance(sys.stdout, io.TextIOWrapper):  # a terminal may lack a letter of a site's name
        sys.stdout.reconfigure(errors="backslashreplace")
    for ending in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(ending) != signal.SIG_IGN:  # as it is under nohup
            signal.signal(ending, signal.default_int_handler)  # so that drafts are removed
    try:
        _commands(sys.argv[1:] or ["--help"], "anchorware", standalone_mode=False)
    except click.ClickException as error:
        _fail(f"{error.format_message()} See --help.", error.exit_code)
    except click.Abort:
        _fail("Interrupted. Any earlier output is as it was.", 130)
    except (ValueError, OSError, ImportError) as error:
        from .notes import in_options

        _fail(in_options(str(error)), 1)
