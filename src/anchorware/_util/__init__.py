"""What every layer needs: arrays, argument checks, parallel work, messages and atomic writes.

`values` and `specification_file` load pandas, so they are imported only where they are needed.
"""

from .arrays import (
    NUMBERS_IN_CACHE,
    Array,
    Seed,
    Sparse,
    as_matrix,
    as_seed,
    blocks,
    per_row,
    resolution,
    sample_rows,
)
from .atomic import write_whole
from .checks import check_choice, check_count, check_number, check_real
from .compiling import compiled
from .distances import column_exponents, exponents, nearest_rows
from .drawing import BLUE, GREEN, GREY, ORANGE, in_full, narrow_figure, new_figure, plain_label
from .messages import (
    AnchorwareWarning,
    as_plain_html,
    counted,
    in_ten,
    quiet_fitting,
    roughly,
    three_digits,
    warn,
    without_secrets,
)
from .parallel import REPEATABLE_LIGHTGBM, WORKER_REPLACED, as_finished, one_thread, progress_bar
from .people import MIN_ROWS, PUBLIC, UNIFORM_REACH, People
