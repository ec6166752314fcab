"""Finding columns by name, however a file spaces or capitalises its headers."""

import re
import unicodedata
from collections.abc import Hashable, Iterable


def fold(name: Hashable) -> str:
    text = unicodedata.normalize("NFKC", str(name)).casefold()
    spaced = " ".join(text.replace("_", " ").split())
    return re.sub(r"(?<!\d) | (?!\d)", "", spaced)  # x_1_1 is not x_11


def find_columns(
    wanted: Iterable[Hashable], present: Iterable[Hashable], what: str
) -> list[Hashable]:
    """The present spelling of each wanted name. An exact match comes first."""
    wanted, present = list(wanted), list(present)
    exact, spellings = set(wanted) & set(present), dict[str, list[Hashable]]()
    for name in present:
        if name not in exact:
            spellings.setdefault(fold(name), []).append(name)
    found = [[name] if name in exact else spellings.pop(fold(name), []) for name in wanted]
    if absent := [name for name, matches in zip(wanted, found, strict=True) if not matches]:
        raise ValueError(f"{what} lacks the columns {absent}; it has {present}.")
    for name, matches in zip(wanted, found, strict=True):
        if len(matches) > 1:
            raise ValueError(f"{what} has several columns that could be {name!r}: {matches}.")
    return [matches[0] for matches in found]
