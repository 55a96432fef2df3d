import numpy as np
import pytest

from peerage.report.significance import significance


def simulated(random, runs, gap=0.0, users=150):
    """Each run has a quirk for each user, so one user's errors are not independent."""
    counts = random.geometric(0.1, users).astype(float)
    means = random.gamma(8, 0.1, users) + random.normal(0, 0.05, (runs, users))
    means[1:] += gap
    return counts * means + np.sqrt(counts) * random.normal(0, 0.2, (runs, users)), counts


def alarms(runs, gap, trials):
    random, raised = np.random.default_rng(0), 0
    for _ in range(trials):
        totals, counts = simulated(random, runs, gap)
        raised += (
            np.nanmin(significance(totals, counts, totals.sum(axis=1).argmin(), 200).p) <= 0.05
        )
    return raised / trials


@pytest.mark.parametrize("runs", [2, 6])
def test_equal_methods_raise_about_5_percent_false_alarms(runs):
    assert 0.03 <= alarms(runs, gap=0, trials=600) <= 0.075


def test_a_planted_gap_is_found():
    assert alarms(6, gap=0.05, trials=40) > 0.9


def test_intervals_hold_the_true_mean():
    random = np.random.default_rng(1)
    verdicts = [significance(*simulated(random, 1), 0, 300) for _ in range(300)]
    assert np.mean([v.low[0] < 0.8 < v.high[0] for v in verdicts]) == pytest.approx(0.95, abs=0.035)


def test_identical_runs_are_not_told_apart():
    totals, counts = simulated(np.random.default_rng(2), 1)
    assert significance(totals.repeat(2, axis=0), counts, 0).p[1] == 1
