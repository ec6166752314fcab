"""Private support for the book: data sets, baselines, the protocol and plots.

Nothing here is public interface. It changes with the book, in any release.
"""

__all__: list[str] = []
