"""Co-rating sums -> similarity -> search -> weighted average. Rows are users, or items."""
