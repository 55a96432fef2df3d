"""Fitting and scoring on folds, metrics, and run folders."""
