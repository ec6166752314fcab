"""All that fills or changes a market: training sites, pooling, distilling, adding and retiring."""

from .changes import accept, add, join, merged, retire, warn_of_losses, withdraw
from .consortium import rescale
from .contributing import offer_of
from .distilling import distilled, renew, renew_if_due, schedule_if_removed
from .imitating import imitation
from .joining import offer_like, roles_in, trained_site
from .pooling import pool, pooled_generalist, with_prior_of_rows
from .site_models import MOST_AUC
from .sites import train_sites
from .stocking import market_of, site_datasets, stocked
from .submission import (
    Submission,
    groups_in,
    in_markets_spelling,
    read_package,
    specified,
    warn_of_renamings,
    without_rare_categories,
)
from .table_space import space_of_tables
from .tidying import space_in_use, tidy
from .training import Plan, Training
