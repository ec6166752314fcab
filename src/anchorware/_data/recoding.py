"""Two codings of one column: a site's own beside its market's, and coordinates from one to another.

Sites share a column's name, but not always its categories or its gaps. Each site's models read the
site's own coding, and the market's grows to cover them all.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from .._util import Array, People
from .columns import DECIMALS, MOST_CATEGORIES, Category, Column, Quantity, as_category, describe
from .times import zone_of

_FAMILIES = {
    **dict.fromkeys(["number", "boolean"], "numbers"),
    **dict.fromkeys(["date", "day"], "dates"),
    **dict.fromkeys(["duration", "clock"], "durations"),
}


def own_coding(markets: Column, values: pd.Series, people: People) -> Column:
    """The market's coding if it can tell all these values apart, and otherwise one that can."""
    has_new_gaps = values.hasnans and not markets.flags_missing
    if isinstance(markets, Category):
        own = as_category(values, people)
        has_new_values = not markets.encode(pd.Series(own.values, dtype=object)).any(axis=1).all()
        return own if has_new_values or has_new_gaps else markets
    if isinstance(markets, Quantity) and markets.was_never_filled and values.notna().any():
        return describe(values, markets.scaled, people)
    if isinstance(markets, Quantity) and has_new_gaps:
        return replace(markets, flags_missing=True, blank_share=float(values.isna().mean()))
    return markets


def covering(markets: Column, own: Column) -> Column:
    """The market's coding, with the categories and the flag for gaps that a site's `own` adds."""
    if own is markets or (isinstance(markets, Quantity) and markets.was_never_filled):
        return own
    if own.flags_missing and not markets.flags_missing and type(own) is type(markets):
        markets = replace(markets, flags_missing=True, blank_share=own.usual_blank_share)
    if not (isinstance(markets, Category) and isinstance(own, Category)):
        return markets
    known, room = set(markets.meanings), max(MOST_CATEGORIES - len(markets.values), 0)
    new = [v for v, meaning in zip(own.values, own.meanings, strict=False) if meaning not in known]
    if not (new := new[:room]):
        return markets
    named = [*markets.named, *(value for value in new if value in own.named)]
    hashes = [value for value in (*markets.values, *new) if value not in named]
    dtype = markets.dtype if markets.dtype == own.dtype else np.dtype(object)
    return replace(markets, dtype=dtype, values=(*named, *hashes), n_hashed=len(hashes))


def shared_coordinates(one: Column, other: Column) -> Array:
    """The positions of the coordinates that mean the same in two codings, as (2, shared)."""
    if one is other or one.signature == other.signature:
        return np.tile(np.arange(one.width), (2, 1))
    theirs = {meaning: at for at, meaning in enumerate(other.meanings)}
    pairs = [(at, theirs[meaning]) for at, meaning in enumerate(one.meanings) if meaning in theirs]
    return np.array(pairs, int).reshape(-1, 2).T


def recoded(block: Array, source: Column, target: Column) -> Array:
    """One column's coordinates in another coding. What the source lacks is 0."""
    own, theirs = shared_coordinates(target, source)
    result = np.zeros((len(block), target.width))
    result[:, own] = block[:, theirs]
    if 0 in own or (isinstance(source, Category) and isinstance(target, Category)):
        return result
    if not (isinstance(source, Quantity) and isinstance(target, Quantity)):
        return target.encode(source.decode(block).rename(target.name))
    # A missing value is 0 on either scale. A reduced point may be a mean over some such rows.
    filled = 1 - block[:, -1] * source.flags_missing
    moved = block[:, 0] * source.spread + filled * (source.centre - target.centre)
    result[:, 0] = (moved / target.spread).round(DECIMALS)
    return result


def needs_cells(source: Column, target: Column) -> bool:
    """Whether rows' coordinates in the source may lack something that the target reads."""
    if source is target or source.signature == target.signature:
        return False
    if not (isinstance(source, Quantity) and isinstance(target, Quantity)):
        return True
    has_cycles = set(target.cycles) <= set(source.cycles)
    in_other_zone = zone_of(source.dtype) != zone_of(target.dtype)
    return source.was_never_filled or in_other_zone or not has_cycles


def family_of(column: Column) -> str:
    """What a column holds. Two codings of one family can be turned into each other."""
    return family_of_kind(getattr(column, "kind", "text"))


def family_of_kind(kind: str) -> str:
    """The family, in words, of a kind such as `kind_of` gives."""
    return _FAMILIES.get(kind, "text")
