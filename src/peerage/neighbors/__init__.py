"""Co-rating sums, similarities, the choice of neighbours and their weighted vote."""
