"""What only the book needs: data sets, experiments, their stored tables, plots and the build.

It is not in the wheel, and is no public interface: it changes with the book.
"""

import warnings

from anchorware._util import WORKER_REPLACED

# pooch looks for notebook widgets on import, and works without them.
warnings.filterwarnings("ignore", "IProgress not found")
warnings.filterwarnings("ignore", WORKER_REPLACED)

__all__: list[str] = []
