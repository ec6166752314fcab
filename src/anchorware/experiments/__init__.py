"""Private support for the book: data sets, baselines, the protocol and plots.

Nothing here is public interface. It changes with the book, in any release.
"""

import warnings

# pooch looks for notebook widgets on import, and works without them.
warnings.filterwarnings("ignore", "IProgress not found")

__all__: list[str] = []
