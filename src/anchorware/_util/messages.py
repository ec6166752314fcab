"""The library's warnings, and the formatting of numbers and text for messages and pages."""

import inspect
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_PACKAGE = __name__.partition(".")[0]


class AnchorwareWarning(UserWarning):
    """The class of every warning that the library gives.

    Attributes
    ----------
    code : str
        What the warning is about, such as "lacking-columns". Programs should go by this, since
        the text may be reworded.
    fields : dict
        The names and numbers that the text mentions, such as ``{"columns": ["price"]}``.
    """

    def __init__(self, message: str = "", code: str = "", **fields: Any) -> None:
        super().__init__(message)
        self.code, self.fields = code, fields


def warn(code: str, message: str, **fields: Any) -> None:
    """Issue a warning that points at the line where the user's code called the library."""
    frame, depth, level = inspect.currentframe(), 1, 1
    while frame:
        if frame.f_globals.get("__name__", "").partition(".")[0] == _PACKAGE:
            level = depth + 1
        frame, depth = frame.f_back, depth + 1
    warnings.warn(AnchorwareWarning(message, code, **fields), stacklevel=level)


@contextmanager
def quiet_fitting() -> Iterator[None]:
    from sklearn.exceptions import ConvergenceWarning

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # stopping early only regularises
        warnings.filterwarnings("ignore", "The number of unique classes")  # few rows, not misuse
        yield


def without_secrets(text: str) -> str:
    """The text without the credentials and query of any URL, since a query may hold a token.

    >>> without_secrets("--market 'https://me:pw@example.org/m?token=1' --seed 1")
    "--market 'https://example.org/m' --seed 1"
    """
    return re.sub(r"(\w+://)(?:[^/\s]*@)?([^\s?#']*)[^\s']*", r"\1\2", text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def three_digits(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:#.3g}"


def roughly(value: float) -> str:
    """The value as text, rounded to two significant digits.

    >>> roughly(16_543.2), roughly(17.3), roughly(0.04567)
    ('17,000', '17', '0.046')
    """
    return f"{float(f'{value:.2g}'):,.15g}"


def in_ten(*shares: float) -> list[str]:
    """Shares as text such as "8 in 10", or "83 in 100" if tenths would tie or claim certainty."""
    tenths = [round(10 * share) for share in shares]
    is_blurred = len(set(tenths)) < len(tenths) or {0, 10} & set(tenths)
    whole = 100 if is_blurred else 10
    return [f"{round(whole * share)} in {whole}" for share in shares]


def as_plain_html(html: str) -> str:
    """The HTML in a <div> that stops MathJax from reading dollar signs as mathematics."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'
