"""Tables as people save them: files to frames, by way of a grid of cells, and frames to files."""

from .cells import AmbiguousDates, Conventions
from .reading import TableFile, read_file, read_table, typed
from .writing import ENDINGS, check_fits, undefused, with_times, write_table
