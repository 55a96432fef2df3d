"""Optimisers that know nothing of ratings."""
