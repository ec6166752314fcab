"""From a user's files to predictions and a report, by way of a market and a search."""

from .job import Job, noting
from .report import comparison, notes_html, spread_figure, write_report

__all__ = ["Job", "comparison", "notes_html", "noting", "spread_figure", "write_report"]
