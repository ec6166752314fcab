"""The commands by which sites share models and no rows: `contribute`, `merge` and `withdraw`."""

from collections.abc import Sequence
from pathlib import Path

from .. import Contribution, Market
from .._data import matches
from .._util import counted
from . import report
from .job import Job, existing_files
from .job_files import Inputs
from .notes import Told, noting
from .output import HEAD
from .screening import flags_of, screen

# Each file that `contribute` writes has its mark near its start. No other file is replaced.
_MARKS = b'"anchorware-contribution"', b"<title>What the file of "


def contribute(job: Job, path: Path) -> Told:
    """Write a site's file, and beside it the page that says what it discloses."""
    written = [path, path.with_name(f"{path.name}.html")]
    for file, mark in zip(written, _MARKS, strict=True):
        if file.is_dir() or (file.exists() and mark not in file.read_bytes()[:1000]):
            raise ValueError(
                f"{file} would be replaced, but contribute did not write it. Move it, or choose "
                "another output."
            )
    inputs = Inputs(job)
    inputs.check_ignored()
    options = inputs.training_options(job.roles)
    with noting(inputs.notes):
        own = Contribution.fit(inputs.rows, site=job.site, ignore=job.unread, **options)
    inputs.notes += flags_of(screen(inputs, own.columns))
    own.save(path)
    report.of_contribution(written[1], own, job.command)
    return Told(inputs.notes, [own.disclosure], written)


def merge(files: Sequence[str], location: str) -> Told:
    """Make or extend a market. It is saved only once every file has been taken in."""
    folder, notes, answers = _local(location), list[str](), []
    paths = {Contribution.load(path): path for path in existing_files(files)}
    market = Market.open(folder) if (folder / HEAD).exists() else None
    if market is None and folder.exists() and any(p.name != ".lock" for p in folder.iterdir()):
        raise ValueError(f"{folder} holds other files, and no market. Choose another folder.")
    replaces = False
    with noting(notes):
        for own, path in sorted(paths.items(), key=lambda pair: (pair[0].site, pair[0].made)):
            is_known = market is not None and _site_in(market, own.site)
            try:
                if market is None:
                    market = Market.from_contributions([own])
                else:
                    market.add_site(own)
            except ValueError as error:
                raise ValueError(f"{path} was refused, and nothing has changed. {error}") from error
            replaces |= is_known
            was = (
                "was in the market already, and its newest file counts"
                if is_known
                else "has joined"
            )
            answers.append(f"{own.site} {was}.")
        if market is None:
            raise ValueError("The name of the site's file is empty.")
        # A site may have sent a new file because its old one disclosed too much.
        market.save(folder, tidy=replaces)
    return Told(notes, [*answers, _state_of(market)], [folder])


def withdraw(sites: Sequence[str], location: str) -> Told:
    market, notes = Market.open(folder := _local(location)), list[str]()
    with noting(notes):
        for site in dict.fromkeys(sites):
            if not _site_in(market, site):
                raise ValueError(f"The market has no site named {site!r}; it has {market.sites}.")
            market.withdraw(site)
        market.save(folder)
    answers = [f"{site} has withdrawn, and its files are deleted." for site in dict.fromkeys(sites)]
    answers.append("Copies of the market, and predictors made from it, still hold its models.")
    return Told(notes, [*answers, _state_of(market)], [folder])


def _local(location: str) -> Path:
    if "://" in location:
        raise ValueError("Only a market in a local folder can be changed. Publish it afterwards.")
    return Path(location).expanduser()


def _site_in(market: Market, name: str) -> bool:
    return name in market.sites or bool(matches([name], market.sites))


def _state_of(market: Market) -> str:
    sites = (
        f"The market has {counted(len(market.sites), 'site')}, and {counted(len(market), 'model')}."
    )
    return f"{sites} {market.prior}"
