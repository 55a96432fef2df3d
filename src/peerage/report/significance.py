"""Confidence intervals and paired tests, by resampling users."""

from typing import NamedTuple

import numpy as np
from scipy.stats import bootstrap, chi2

RESAMPLES, BATCH = 2000, 100
LEVEL = 0.05


class Verdict(NamedTuple):
    """(M,) each. `p` is for the gap to one of the runs, and NaN for that run itself."""

    low: np.ndarray
    high: np.ndarray
    p: np.ndarray


def significance(
    totals: np.ndarray,
    counts: np.ndarray,
    against: int,
    resamples: int = RESAMPLES,
    *,
    is_best: bool = True,
) -> Verdict:
    """M runs' summed scores for each of U users (M, U), over that many things each, (U,) or (M, U).

    The best is only known afterwards, so a gap to it is judged against the largest standardised gap
    that chance makes between any two of the runs (Westfall and Young's max-T). For a baseline that
    was named beforehand, only the gaps to that run count. Among equal runs, the chance of any false
    alarm is then about LEVEL, however many there are.
    """
    counts, size = np.broadcast_to(counts, totals.shape), totals.shape[1]
    if size < 2:
        return Verdict(*np.full((3, len(totals)), np.nan))

    def means(users: np.ndarray, axis: int) -> np.ndarray:
        copies = np.apply_along_axis(np.bincount, axis, users, minlength=size).T.astype(float)
        return totals @ copies / np.maximum(counts @ copies, 1e-30)

    drawn = bootstrap(
        (np.arange(size),),
        means,
        n_resamples=resamples,
        batch=BATCH,
        confidence_level=1 - LEVEL,
        method="percentile",
        rng=0,
    )
    observed = totals.sum(axis=1) / np.maximum(counts.sum(axis=1), 1e-30)
    noise = drawn.bootstrap_distribution - observed[:, None]  # (M, resamples)

    def standardized(gaps: np.ndarray, run: int) -> np.ndarray:
        errors = (noise - noise[run]).std(axis=1, keepdims=True)
        return np.abs(gaps - gaps[run]) / np.maximum(errors, 1e-12)

    references = range(len(totals)) if is_best else [against]
    largest = np.max([standardized(noise, run).max(axis=0) for run in references], axis=0)
    # The standard errors are themselves estimates, and rest mostly on the busiest users.
    residuals = totals - observed[:, None] * counts
    squares = (residuals - residuals.mean(axis=0)) ** 2
    freedom = np.median((squares.sum(axis=1) ** 2 + 1e-30) / ((squares**2).sum(axis=1) + 1e-30)) * 2
    largest /= np.sqrt(chi2.rvs(freedom, size=resamples, random_state=0) / freedom)
    p = (1 + (largest >= standardized(observed[:, None], against)).sum(axis=1)) / (resamples + 1)
    p[against] = np.nan
    return Verdict(drawn.confidence_interval.low, drawn.confidence_interval.high, p)
