"""Users' tables become arrays here, once: a `Schema` checks and encodes, a `Dataset` holds rows."""

from .codes import as_ranks, with_codes_as_text
from .columns import (
    DECIMALS,
    MOST_CATEGORIES,
    Category,
    Column,
    Quantity,
    as_category,
    as_numbers,
    describe,
    kind_of,
    outliers,
)
from .content import Content, Contents, Vocabulary, Weighting, contents_at, is_prose
from .crowds import CAP, nameable, people_in, with_people, without_extremes
from .dataset import Dataset
from .doubts import (
    column_doubts,
    other_units,
    outlying_cells,
    outlying_labels,
    text_doubts,
    warn_of,
)
from .embedding import Embedder
from .frames import (
    as_frame,
    as_pandas,
    as_trained_on,
    find_columns,
    fold,
    likely_renamings,
    matches,
    plain_text,
    present_columns,
    respelled,
    shared_columns,
)
from .one_row import single_row
from .rare_values import common_values, people_of
from .recoding import family_of, family_of_kind, own_coding
from .roles import GROUP_HASH, ROLES, Roles, as_facts, checked, checked_labels, is_date, label_facts
from .schema import Schema, embedders_of
from .site_tables import (
    LEAST_ROWS,
    SITE,
    Tables,
    check_one_site,
    check_site_size,
    encoded,
    feature_names,
    prepared,
    prepared_tables,
    rates_in,
    rows_by_site,
    sites_by,
)
from .splitting import Blocks, Fold
from .targets import (
    TASKS,
    Classes,
    as_targets,
    as_vector,
    check_target,
    loss_name,
    warn_if_reordered,
)
from .times import (
    CYCLES,
    YEAR,
    are_recent,
    as_dates,
    as_moments,
    cycles_in,
    in_utc,
    in_zone,
    is_offset,
    local_times,
    usual_step,
    with_offsets,
    zone_for,
    zone_of,
)
