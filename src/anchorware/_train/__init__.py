"""All that fills or changes a market: training sites, pooling, distilling, adding and retiring."""

from .changes import add, join, retire, warn_of_losses
from .distilling import distilled, renew, renew_if_due, schedule_if_removed
from .joining import trained_site
from .pooling import pool, pooled_generalist, with_prior_of_rows
from .sites import Plan, train_sites
from .stocking import site_datasets, space_of_tables, stocked, trained_market
from .submission import Submission, in_markets_spelling, read_package, specified, warn_of_renamings
from .tidying import space_in_use, tidy
