"""The page that `memcon report` writes: `gather` reads a store, and `render` makes the HTML."""

from memcon_async.cli.report._gather import Report, gather
from memcon_async.cli.report._page import render

__all__ = ["Report", "gather", "render"]
