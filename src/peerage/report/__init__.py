"""The report that `peerage evaluate` writes: comparisons, figures and the page."""
