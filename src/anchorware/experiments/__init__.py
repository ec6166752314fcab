"""Private support for the book: data sets, baselines, the protocol and plots.

Nothing here is public interface. It changes with the book, in any release.
"""

import warnings

# pooch looks for notebook widgets on import, and works without them.
warnings.filterwarnings("ignore", "IProgress not found")
# loky replaces a worker that has grown, say by importing torch. No work is lost.
WORKER_REPLACED = "A worker stopped while some jobs"
warnings.filterwarnings("ignore", WORKER_REPLACED)

__all__: list[str] = []
