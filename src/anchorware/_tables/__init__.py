"""Tables as people save them: files to frames, by way of a grid of cells, and frames to files."""

from .reading import read_table
from .writing import ENDINGS, write_table

__all__ = ["ENDINGS", "read_table", "write_table"]
