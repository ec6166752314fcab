"""The methods of a search, and the options that each one reads."""

from collections.abc import Callable
from typing import Any

from .._util import check_choice, check_count, check_number, check_real, warn

# The default search, and the four simpler ways to predict a site that a back-test compares it to.
MARKET, CONSTANT, POOLED, LOCAL, ADAPTED = "auto", "constant", "pooled", "local", "adapted"
_OF_A_FIT = {"X_unlabelled", "budget", "groups", "time", "sample_weight", "map_columns"}
_OF_THE_PAPERS = {
    "anchor": {"k", "U", "threshold", "n_open", "per_cluster"},
    "anchors-only": {"k", "U", "threshold"},
    "one-best": {"n_open"},
    "traversal": {"k", "U", "threshold", "per_cluster"},
    "certified": {"k", "U", "threshold", "per_cluster"},
    "validate": {"k", "threshold", "per_cluster"},
}
_OPTIONS = {
    MARKET: {*_OF_A_FIT, "local"},
    **_OF_THE_PAPERS,
    **dict.fromkeys([POOLED, ADAPTED, CONSTANT], _OF_A_FIT),
    LOCAL: {*_OF_A_FIT, "local"},
}
PAPERS_METHODS = tuple(_OF_THE_PAPERS)
_MAPPINGS = ("spearman", "pearson", "kendall", "kl", "random")

Method = str | Callable[..., Any]


def checked_options(method: Method, **options: Any) -> dict[str, Any]:
    """The options that were given and that the method reads. Any other draws a warning."""
    read = () if callable(method) else _OPTIONS[check_choice(method, "method", _OPTIONS)]
    given = {option: value for option, value in options.items() if value is not None}
    for option in [option for option in given if option not in read]:
        takers = ", ".join(other for other in _OPTIONS if option in _OPTIONS[other])
        message = f"method={name_of(method)!r} does not use {option}. It is an option of {takers}."
        warn("unused-option", message, option=option)
        del given[option]
    for option in ("k", "n_open", "per_cluster", "budget"):
        if option in given:
            check_count(given[option], option)
    if "local" in given:
        _check_estimator(given["local"])
    if "map_columns" in given and not callable(given["map_columns"]):
        check_choice(given["map_columns"], "map_columns", _MAPPINGS)
    if "U" in given:
        check_number(given["U"], "U", allow_zero=True)
    check_real(given.get("threshold", 0.0), "threshold")
    return given


def name_of(method: Method) -> str:
    return method if isinstance(method, str) else getattr(method, "__name__", "your function")


def _check_estimator(estimator: Any) -> None:
    needed = ("fit", "predict", "get_params")
    if isinstance(estimator, type) or not all(hasattr(estimator, method) for method in needed):
        raise TypeError(
            f"local must be a scikit-learn estimator, such as Ridge(); got {estimator!r}."
        )
