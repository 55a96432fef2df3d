"""Confidence intervals and paired tests, by resampling users."""

from typing import NamedTuple

import numpy as np
from scipy.stats import bootstrap, chi2

RESAMPLES, BATCH = 2000, 100
LEVEL = 0.05


class Verdict(NamedTuple):
    """(M,) each. `p` is for the gap to the best, and NaN for the best itself."""

    low: np.ndarray
    high: np.ndarray
    p: np.ndarray


def compare(
    totals: np.ndarray, counts: np.ndarray, best: int, resamples: int = RESAMPLES
) -> Verdict:
    """M runs' summed errors for each of U users (M, U), over that many test ratings (U,).

    The best is only known afterwards, so a gap is judged against the largest standardised gap
    that chance makes between any two of the runs (Westfall and Young's max-T). Among equal runs,
    the chance of any false alarm is then about LEVEL, however many there are.
    """
    if len(counts) < 2:
        return Verdict(*np.full((3, len(totals)), np.nan))

    def means(users: np.ndarray, axis: int) -> np.ndarray:
        copies = np.apply_along_axis(np.bincount, axis, users, minlength=len(counts)).T.astype(
            float
        )
        return totals @ copies / (counts @ copies)

    drawn = bootstrap(
        (np.arange(len(counts)),),
        means,
        n_resamples=resamples,
        batch=BATCH,
        confidence_level=1 - LEVEL,
        method="percentile",
        rng=0,
    )
    observed = totals.sum(axis=1) / counts.sum()
    noise = drawn.bootstrap_distribution - observed[:, None]  # (M, resamples)

    def standardized(gaps: np.ndarray, against: int) -> np.ndarray:
        errors = (noise - noise[against]).std(axis=1, keepdims=True)
        return np.abs(gaps - gaps[against]) / np.maximum(errors, 1e-12)

    largest = np.max([standardized(noise, run).max(axis=0) for run in range(len(totals))], axis=0)
    # The standard errors are themselves estimates, and rest mostly on the busiest users.
    residuals = totals - observed[:, None] * counts
    squares = (residuals - residuals.mean(axis=0)) ** 2
    freedom = np.median((squares.sum(axis=1) ** 2 + 1e-30) / ((squares**2).sum(axis=1) + 1e-30)) * 2
    largest /= np.sqrt(chi2.rvs(freedom, size=resamples, random_state=0) / freedom)
    p = (1 + (largest >= standardized(observed[:, None], best)).sum(axis=1)) / (resamples + 1)
    p[best] = np.nan
    return Verdict(drawn.confidence_interval.low, drawn.confidence_interval.high, p)
