"""No leak is declared because of the shape of the samples, their size or the sizes of the classes."""

import numpy as np
import pytest
from scipy import stats

from slhlab import InputError
from slhlab.analysis import TTest, critical_value
from slhlab.analysis.statistics import cross_check
from slhlab.analysis.statistics.bivariate import BivariateTTest
from slhlab.analysis.statistics.higher_criticism import higher_criticism
from slhlab.analysis.statistics.snr import SNR
from slhlab.analysis.statistics.verdict import Scores, assess, judge


def uniform(rng, shape):
    return rng.random(shape, np.float32)


def normal(rng, shape):
    return rng.standard_normal(shape, np.float32)


NOISE = {
    "Gaussian": normal,
    "Coin flips": lambda rng, shape: uniform(rng, shape) < 0.5,
    "Bimodal": lambda rng, shape: normal(rng, shape) + np.float32(8) * (uniform(rng, shape) < 0.5),
    "Bits, 10% ones": lambda rng, shape: uniform(rng, shape) < 0.1,
    "Exponential": lambda rng, shape: rng.standard_exponential(shape, np.float32),
    "Log-normal": lambda rng, shape: np.exp(normal(rng, shape)),
    "2% spikes": lambda rng, shape: normal(rng, shape) + np.float32(40) * (uniform(rng, shape) < 0.02),
}


def filled(traces, labels, order=1):
    test = TTest(order)
    test.update(traces, labels)
    return test


def without_a_leak(noise, counts, n_samples, order, seed=0):
    rng, test = np.random.default_rng(seed), TTest(order)
    labels = np.arange(sum(counts)) >= counts[0]
    for part in np.array_split(labels, 1 + len(labels) * n_samples // 4_000_000):
        test.update(NOISE[noise](rng, (len(part), n_samples)), part)
    return test


def alarm_rates(test, alpha):
    """Each sample is an experiment of its own. Returns the share that leaks with and without the check."""
    scores = Scores.of(test)._replace(n_tests=1)
    return [judge(each, alpha).n_over / len(scores.t) for each in (scores, scores._replace(cross_check=None))]


@pytest.mark.parametrize(
    ("noise", "counts", "order"),
    [
        ("Coin flips", (200, 200), 3),
        ("Bimodal", (200, 200), 3),
        ("2% spikes", (50, 950), 1),
        ("2% spikes", (50, 950), 2),
        ("2% spikes", (50, 950), 3),
        ("Log-normal", (50, 950), 1),
    ],
)
def test_the_cross_check_brings_false_alarms_down_to_alpha(noise, counts, order):
    checked, unchecked = alarm_rates(without_a_leak(noise, counts, 5000, order), 0.004)
    assert checked < 0.007 < 0.012 < unchecked


@pytest.mark.long
@pytest.mark.parametrize("noise", NOISE)
def test_false_alarms_on_the_grid(noise):
    """With -s, this prints the rows of the table in the manual."""
    alpha, n_samples, cells = 1e-3, 50_000, []
    for counts in ((200, 200), (100, 900), (100, 3900)):
        rates = [alarm_rates(without_a_leak(noise, counts, n_samples, order), alpha) for order in (1, 2, 3)]
        checked, unchecked = np.array(rates).T / alpha
        cells.append(" / ".join(f"{rate:.1f}" for rate in checked) + f" ({unchecked.max():.0f})")
        assert checked.max() < 1 + 4 / np.sqrt(alpha * n_samples)
    print(f"\n| {noise} | {' | '.join(cells)} |")


@pytest.mark.parametrize(
    ("noise", "counts", "order"), [("Coin flips", (200, 200), 3), ("2% spikes", (100, 3900), 1)]
)
def test_a_pass_states_the_critical_value_that_it_was_held_to(noise, counts, order):
    test = without_a_leak(noise, counts, 3000, order)
    found = assess(test)
    assert critical_value(3000, counts, order=order) < found.max_abs_t < found.critical_value
    assert (found.verdict, found.leaks) == ("no-leak-detected", []) and found.n_explained
    assert np.array_equal(found.t, test.t()) and "was raised" in found.cautions()[0]
    assert higher_criticism(found.t, counts).detected
    assert not higher_criticism(Scores.of(test).checked_t(), counts).detected


@pytest.mark.parametrize("sign", [1, -1])
def test_a_leak_among_spikes_and_unequal_classes_is_found_alone(sign):
    rng, labels = np.random.default_rng(1), np.arange(4000) >= 100
    traces = NOISE["2% spikes"](rng, (4000, 300))
    traces[~labels, 77] += sign * 6
    found = assess(filled(traces, labels))
    assert [leak.peak for leak in found.leaks] == [77] and found.n_over == 1 and found.n_explained
    assert "at sample 77" in found.summary()


def test_the_cross_check_is_the_lesser_of_scipys_two_tests():
    rng, labels = np.random.default_rng(2), np.arange(300) >= 40
    traces = rng.exponential(size=(300, 50))
    both = [stats.ttest_ind(traces[~labels], traces[labels], equal_var=equal).statistic for equal in (0, 1)]
    np.testing.assert_allclose(filled(traces, labels).cross_check(np.arange(50)), np.abs(both).min(axis=0))


def test_the_variance_of_the_skewness_equals_the_jackknifes():
    x = np.random.default_rng(3).beta(2, 5, 2000)
    left_out = [stats.skew(np.delete(x, i)) for i in range(len(x))]
    moments = filled(x[:, None], np.zeros(len(x)), 3).moments(0, np.array([0]))
    skewness, variance = cross_check._skewness(moments)
    assert skewness[0] == pytest.approx(stats.skew(x))
    assert variance[0] == pytest.approx(np.var(left_out) * len(x) ** 2, rel=0.03)


@pytest.mark.parametrize("leaking", [True, False])
def test_pairs_of_spiky_samples_in_unequal_classes(leaking):
    rng, labels = np.random.default_rng(4), np.arange(4000) >= 150
    traces = NOISE["2% spikes"](rng, (4000, 60))
    traces[:, [3, 9]] = rng.normal(size=(4000, 2))
    traces[~labels, 9] = traces[~labels, 3] if leaking else traces[~labels, 9]
    test = BivariateTTest()
    test.update(traces, labels)
    found = judge(test.scores(first=100, n_samples=200), 0.01)
    assert np.abs(test.t()).max() > critical_value(found.n_tests, test.counts, 0.01, order=2)
    assert [leak.peak for leak in found.leaks] == [109] * leaking and len(found.t) == 200


@pytest.mark.parametrize("n_samples", [10, 48, 5000])
@pytest.mark.parametrize("alpha", [1e-9, 1e-5, 0.05])
def test_higher_criticism_passes_no_set_with_one_strong_leak(n_samples, alpha):
    t = np.random.default_rng(5).normal(size=n_samples)
    assert not higher_criticism(t, (500, 500), alpha).detected
    for size in (80, np.inf, 1.01 * critical_value(n_samples, (500, 500), alpha)):
        t[3] = size
        assert higher_criticism(t, (500, 500), alpha).detected


@pytest.mark.parametrize("order", [1, 2, 3])
def test_at_any_scale_t_is_right_or_refused(order):
    rng, labels = np.random.default_rng(6), np.arange(200) % 2
    traces = rng.normal(size=(200, 3))
    expected, refused = filled(traces, labels, order).t(), []
    for power in range(-1060, 1020, 20):
        try:
            np.testing.assert_allclose(filled(np.ldexp(traces, power), labels, order).t(), expected, 1e-9)
        except InputError as error:
            assert ("too small" if power < 0 else "too large") in str(error)
            refused.append(abs(power))
    assert min(refused) > 140  # beyond all that a float32 holds


@pytest.mark.parametrize(
    ("dtype", "offset"), [("int64", 2**60), ("int64", -(2**55)), ("uint64", 2**63 + 2**62)]
)
def test_integers_that_a_double_would_round_are_refused(dtype, offset):
    rng, labels = np.random.default_rng(7), np.arange(200) % 2
    noise = rng.integers(0, 9, (200, 3)).astype(dtype)
    for test in (TTest(), BivariateTTest(), SNR(2)):
        with pytest.raises(InputError, match="subtract a constant"):
            test.update(noise + np.array(offset, dtype), labels)
    expected = filled(noise, labels).t()
    np.testing.assert_allclose(filled(noise + np.array(2**52, dtype), labels).t(), expected, 1e-9)
    np.testing.assert_allclose(filled(noise * np.array(2**58 + 1, dtype), labels).t(), expected, 1e-9)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_the_other_tests_refuse_extreme_scales(scale):
    for test in (BivariateTTest(), SNR(2)):
        with pytest.raises(InputError, match="multiply the traces"):
            test.update(np.random.default_rng(8).normal(0, scale, (20, 3)), np.arange(20) % 2)
