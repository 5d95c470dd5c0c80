"""Critical values, false alarms, power and the list of leaks."""

import numpy as np
import pytest
from scipy import stats

from slhlab import InputError
from slhlab.analysis import TTest, critical_value
from slhlab.analysis.statistics.thresholds import detectable_effect
from slhlab.analysis.statistics.verdict import MOST_LEAKS, assess, stretches


def gaussian_test(counts, n_samples, order=1, effect=0.0, seed=0):
    labels = np.arange(sum(counts)) >= counts[0]
    traces = np.random.default_rng(seed).standard_normal((sum(counts), n_samples), np.float32)
    traces[labels] += effect
    test = TTest(order)
    test.update(traces, labels)
    return test


@pytest.mark.parametrize(("n_samples", "expected"), [(5_950_239, 7.06), (4_910_000, 7.03)])
def test_mini_p_gives_the_papers_values(n_samples, expected):
    assert round(critical_value(n_samples), 2) == expected
    assert round(critical_value(n_samples, (49_900, 50_100)), 2) == expected


@pytest.mark.parametrize("n", [2, 10, 500, 2**31])
def test_equal_classes_follow_students_distribution(n):
    p = -np.expm1(np.log1p(-1e-5) / 3000)
    assert critical_value(3000, (n, n)) == pytest.approx(stats.t.isf(p / 2, 2 * n - 2), rel=1e-7)


@pytest.mark.parametrize("counts", [(10, 10), (5, 15), (2, 18), (100, 100)])
def test_false_alarms_come_at_the_rate_alpha(counts):
    """Each run of 20 samples is one experiment. Within four standard errors, from both sides."""
    alpha, runs = 0.02, 200_000 // sum(counts) * 2
    peaks = np.abs(gaussian_test(counts, 20 * runs).t()).reshape(runs, 20).max(axis=1)
    alarms = np.count_nonzero(peaks > critical_value(20, counts, alpha))
    assert abs(alarms - alpha * runs) < 4 * np.sqrt(alpha * runs)
    if sum(counts) == 20:  # the normal threshold would not do
        assert np.count_nonzero(peaks > critical_value(20, alpha=alpha)) > 3 * alpha * runs


@pytest.mark.parametrize("order", [2, 3])
@pytest.mark.parametrize("counts", [(10, 10), (10, 40), (30, 120)])
def test_higher_orders_stay_within_alpha(order, counts):
    t = gaussian_test(counts, 50_000, order).t()
    assert np.mean(np.abs(t) > critical_value(1, counts, 0.002, order)) <= 0.002


@pytest.mark.parametrize("counts", [(10, 10), (300, 300)])
def test_the_detectable_effect_is_found_19_times_in_20(counts):
    critical = critical_value(1000, counts)
    t = gaussian_test(counts, 10_000, effect=detectable_effect(critical, counts)).t()
    assert np.mean(np.abs(t) > critical) == pytest.approx(0.95, abs=0.01)


def test_a_pass_says_what_it_could_have_found():
    found = assess(gaussian_test((200, 200), 500))
    assert (found.verdict, found.leaks, found.cautions()) == ("no-leak-detected", [], [])
    assert f"95% power to find an effect of {found.detectable_effect:.3g}" in found.summary()


def test_a_narrow_leak_in_few_traces_carries_a_caution():
    assert "only 30 traces" in assess(gaussian_test((30, 30), 5, effect=1.5)).cautions()[0]
    assert assess(gaussian_test((30, 30), 5, effect=9)).cautions() == []


def test_neighbouring_samples_are_one_leak_and_the_strongest_comes_first():
    t = np.zeros(100)
    t[[0, 3, 4, 50, 99]] = 6, -9, 7, np.inf, 5.5
    count, leaks = stretches(t, np.flatnonzero(np.abs(t) > 5))
    assert count == 3
    assert [(k.start, k.stop, k.peak, k.t, k.n_over) for k in leaks] == [
        (50, 51, 50, np.inf, 1),
        (0, 5, 3, -9, 3),
        (99, 100, 99, 5.5, 1),
    ]


def test_a_shortened_list_of_leaks_states_the_full_count():
    t = np.zeros(10_000)
    t[::20] = 6 + np.arange(500)
    count, leaks = stretches(t, np.flatnonzero(np.abs(t) > 5))
    assert (count, len(leaks), leaks[0].peak) == (500, MOST_LEAKS, 9980)


def test_too_few_traces_give_no_verdict():
    with pytest.raises(InputError, match="order 2 needs at least 10 traces in each class"):
        assess(gaussian_test((2, 50), 5, order=2))


@pytest.mark.parametrize("alpha", [0, 1, -1, float("nan")])
def test_alpha_must_be_a_probability(alpha):
    with pytest.raises(InputError, match="alpha"):
        critical_value(10, alpha=alpha)
