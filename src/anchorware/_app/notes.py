"""What a command tells its user, with the library's warnings in that user's terms."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .._util import WORKER_REPLACED, AnchorwareWarning, counted


@dataclass(frozen=True)
class Told:
    """What a command has to say: its warnings, its answers and the files that it wrote."""

    warnings: list[str]
    answers: list[str]
    written: list[Path]


class Remark(str):
    """A note that asks nothing of the reader, so that a report puts it last."""


@contextmanager
def noting(notes: list[str]) -> Iterator[None]:
    """Add each distinct warning to the notes, in place of showing it."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", UserWarning)
        warnings.filterwarnings("ignore", WORKER_REPLACED)
        try:
            yield
        finally:
            texts = dict.fromkeys(_in_plain_words(each.message) for each in caught)
            notes += [text for text in texts if text and text not in notes]


def _in_plain_words(warning: Warning | str) -> str:
    if not isinstance(warning, AnchorwareWarning):
        return str(warning)
    fields = warning.fields
    match warning.code:
        case "lacking-columns":
            note = (
                f"This site lacks the columns {fields['columns']}, so they are estimated from "
                "its other columns"
            )
            if fields["left_out"]:
                note += f", and {counted(fields['left_out'], 'model')} cannot be used"
            if fields["perhaps"]:
                note += f". If some only have other names, rename them: perhaps {fields['perhaps']}"
            return f"{note}."
        case "extra-columns":
            return (
                f"The market does not have the columns {fields['columns']}, but they explain "
                "some of its errors, so they are used too. Ignore any whose value is not known "
                "when you predict."
            )
        case "foreign-rows":
            return (
                f"{fields['share']:.0%} of the rows are unlike those of every known site, and "
                "there are no labels to show whether the models work on them. Check the columns' "
                "units, or label some rows."
            )
        case "nothing-to-ignore":  # the command has checked them against all files
            return ""
    return in_options(str(warning))


def in_options(message: str) -> str:
    """A message of the library, with the command's option in place of Python's argument."""
    return message.replace("pass min_rows=1", "use --min-rows 1")
