"""Ratings, their readers, the named data sets and the splits."""
