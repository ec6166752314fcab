"""What a market has learned of how its sites differ, in plain words."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from .._gp import PARTS, SitePrior
from .._util import counted, roughly

# These are the rows of the table, with the words that are printed for each. See `Part.way`.
_WAYS = {
    "level": "in level",
    "slope": "in how strongly they follow the market's prediction",
    "shared patterns": "in patterns that other sites show too",
    "own function": "in ways of their own",
    "content": "in what a word, a product or an image means",
    "time": "from time to time",
    "groups": "from group to group",
    "noise": "",
}
# A way is named if its deviation is at least this share of the largest one, the noise included.
_WORTH_NAMING = 0.2


@dataclass(frozen=True, eq=False, repr=False)
class MarketPrior:
    """How a new site is expected to differ from what the market predicts, from `Market.prior`.

    Attributes
    ----------
    link : {"identity", "log", "logit"}
        Whether a site's departures add to the prediction, multiply it, or add to its log odds.
    source : {"rows", "models", "default"}
        What the prior was learned from: the sites' rows, or their models. "default" means that
        nothing was learned, so the prior is a wide one that is the same for every market.
    table : DataFrame
        One row for each way in which sites differ. `deviation` is its standard deviation in a
        typical row, and `share` is its share of the variance. The deviation is in the target's
        unit, in logarithms or in log odds, depending on the link. It is NaN for the "default"
        prior, whose scale is only set during a search.
    """

    __module__ = "anchorware"  # so that a pickle names the class as users do

    link: str
    source: str
    table: pd.DataFrame
    _n_sites: int = 0

    def __repr__(self) -> str:
        if self.source == "default":
            return (
                "This market has not learned how its sites differ, so a search allows for wide "
                "differences of every kind. Learning takes four sites or more, and a generalist."
            )
        deviations = self.table["deviation"].sort_values(ascending=False)
        named = deviations[deviations >= _WORTH_NAMING * deviations.max()]
        named = named.drop("noise", errors="ignore")
        ways = [f"{_WAYS[way]} by {self._amount(size)}" for way, size in named.items()]
        if len(ways) < len(deviations.drop("noise", errors="ignore")):
            ways.append("little otherwise")
        listed = f"{', '.join(ways[:-1])}, and {ways[-1]}" if len(ways) > 1 else ways[0]
        sentences = [f"Sites differ {listed}." if len(named) else "Sites hardly differ."]
        if "noise" in deviations:
            sentences.append(f"The noise in one row is {self._amount(deviations['noise'])}.")
        sites = counted(self._n_sites, "site")
        sentences.append(f"This was learned from the {self.source} of {sites}.")
        return " ".join(sentences)

    def _amount(self, deviation: float) -> str:
        if self.link == "log":
            factor = np.exp(deviation)
            return f"about {deviation:.0%}" if factor < 2 else f"a factor of about {factor:.2g}"
        return f"about {roughly(deviation)}" + (" in log odds" if self.link == "logit" else "")


def market_prior(prior: SitePrior | None, link: str) -> MarketPrior:
    """The description of a learned prior or, for None, of the wide one under this link."""
    if prior is None:
        unused = {"time", "groups", "content", *(["noise"] if link == "logit" else [])}
        sizes = {name: part.wide for name, part in PARTS.items() if part.way not in unused}
        return MarketPrior(link, "default", _table(sizes, unit=np.nan))
    source, table = "rows" if prior.from_rows else "models", _table(prior.sizes, prior.link.unit)
    return MarketPrior(prior.link.name, source, table, prior.n_sites)


def _table(sizes: dict[str, float], unit: float) -> pd.DataFrame:
    by_way = pd.Series(sizes).groupby(lambda name: PARTS[name].way).sum()
    variances = by_way[[way for way in _WAYS if way in by_way]]
    return pd.DataFrame({"deviation": unit * variances**0.5, "share": variances / variances.sum()})
