"""The further statistics, against direct computations, scipy, SCALib and simulation."""

import numpy as np
import pytest
from scipy import stats

from slhlab import InputError
from slhlab.analysis import TTest, critical_value, plan
from slhlab.analysis.alignment import elastic_shifts, shifted, static_shifts
from slhlab.analysis.statistics.bit_counts import BitCounts
from slhlab.analysis.statistics.bivariate import BivariateTTest
from slhlab.analysis.statistics.halves import HalvedTTest, half_of
from slhlab.analysis.statistics.higher_criticism import higher_criticism
from slhlab.analysis.statistics.planning import effect_of_moments, noise_for, traces_to_detect
from slhlab.analysis.statistics.snr import SNR, welch
from slhlab.analysis.statistics.verdict import assess


def scipy_t(values, labels):
    return stats.ttest_ind(values[labels == 0], values[labels == 1], equal_var=False).statistic


def t_test(traces, labels, order=1):
    test = TTest(order)
    test.update(traces, labels)
    return test


def test_snr_equals_scalib_when_merged_and_with_an_offset():
    from scalib.metrics import SNR as Peer

    rng = np.random.default_rng(1)
    classes = rng.integers(0, 9, 5000)
    traces = rng.normal(0, 20, (5000, 6)).round().astype(np.int16)
    traces[:, 2] += 5 * classes.astype(np.int16)
    peer = Peer(9)
    peer.fit_u(traces, classes[:, None].astype(np.uint16))
    ours, rest = SNR(9), SNR(9)
    ours.update(traces[:700] + 30_000, classes[:700])
    rest.update(traces[700:] + 30_000, classes[700:])
    rest.update(traces[:9], np.full(9, -1))
    ours.merge(rest)
    np.testing.assert_allclose(ours.snr(), peer.get_snr()[0], rtol=1e-5)  # SCALib rounds to integers
    anova = stats.f_oneway(*(traces[classes == each].astype(float) for each in range(9)))
    np.testing.assert_allclose(ours.snr(), anova.statistic * 8 / (5000 - 9), rtol=1e-9)
    assert ours.snr()[2] > 0.3 and np.delete(ours.snr(), 2).max() < 0.01
    t = welch(ours.spread(range(4)), ours.spread(range(4, 9)))
    np.testing.assert_allclose(t, scipy_t(traces.astype(float), classes >= 4), rtol=1e-9)


@pytest.mark.parametrize(
    ("traces", "classes", "cause"),
    [
        ([[1], [2]], [0, 3], "from 0 to 2"),
        ([[1], [2]], [0], "2 traces"),
        ([[1], [np.nan]], [0, 1], "finite"),
        ([[1], [2], [3]], [1, 1, 1], "two classes"),
    ],
)
def test_snr_refuses(traces, classes, cause):
    snr = SNR(3)
    with pytest.raises(InputError, match=cause):
        snr.update(traces, classes)
        snr.snr()


def two_shares(n, leaking, seed=2):
    """Samples 1 and 4 hold the weights of a byte's two shares. Class 0's byte is zero if `leaking`."""
    rng = np.random.default_rng(seed)
    labels, secret, mask = rng.integers(0, 2, n), rng.integers(0, 2, (n, 8)), rng.integers(0, 2, (n, 8))
    if leaking:
        secret[labels == 0] = 0
    traces = rng.normal(30_000, 1, (n, 6))
    traces[:, 1] += mask.sum(1)
    traces[:, 4] += (mask ^ secret).sum(1)
    return traces, labels


def test_bivariate_t_equals_two_passes():
    traces, labels = two_shares(3000, True)
    test, rest = BivariateTTest(), BivariateTTest()
    test.update(traces[:100], labels[:100])
    rest.update(traces[100:], labels[100:])
    test.merge(rest)
    centred = traces - np.array([traces[labels == label].mean(0) for label in (0, 1)])[labels]
    np.testing.assert_allclose(test.t(), scipy_t(centred[:, :, None] * centred[:, None], labels), atol=1e-9)
    np.testing.assert_allclose(np.diag(test.t()), t_test(traces, labels, 2).t(), atol=1e-9)


@pytest.mark.parametrize("leaking", [True, False])
def test_only_the_bivariate_test_finds_shares_that_leak_apart(leaking):
    traces, labels = two_shares(3000, leaking)
    test = BivariateTTest()
    test.update(traces, labels)
    over = np.argwhere(np.abs(test.t()) > critical_value(21, test.counts))
    assert over.tolist() == ([[1, 4], [4, 1]] if leaking else [])
    assert not any(assess(t_test(traces, labels, order)).n_over for order in (1, 2, 3))


def test_bit_counts_equal_scipy_on_every_bit():
    rng = np.random.default_rng(3)
    traces = rng.integers(0, 256, (300, 6, 11), np.uint8)
    traces[:, 2] = traces[:, 1]  # a row in which nothing changes
    traces[:200, 4, 8:] = traces[:200, 3, 8:]  # and a word that changes in late traces only
    labels = rng.integers(0, 2, 300)
    counts, rest = BitCounts(2, 6), BitCounts(2, 6)
    counts.update(traces[:150], labels[:150])
    rest.update(traces[150:], labels[150:])
    counts.merge(rest)
    bits = np.unpackbits(traces, axis=2, bitorder="little").astype(float)
    moved = np.abs(np.diff(bits, axis=1, prepend=0))
    row, bit, view, t = map(np.concatenate, zip(*counts.tests([0], [1]), strict=True))
    assert len(t) == 88 * (5 + 4) and 2 not in row
    np.testing.assert_allclose(t, scipy_t(np.where(view, moved[:, row, bit], bits[:, row, bit]), labels))


def test_the_halves_stay_even_and_add_up():
    lead = np.abs((2 * half_of(range(100_000)).astype(int) - 1).cumsum())
    assert (lead <= np.sqrt(np.arange(1, 100_001))).all()
    rng = np.random.default_rng(4)
    labels = rng.integers(0, 2, 1000).astype(np.uint8)
    traces = (rng.integers(0, 9, (1000, 20)) + 1000 * labels[:, None].astype(int)).astype(np.int16)
    halved = HalvedTTest()
    halved.update(range(333), traces[:333], labels[:333])
    halved.update(range(333, 1000), traces[333:], labels[333:])
    assert (halved.whole().t() == t_test(traces, labels).t()).all()
    assert (halved.whole(shuffled=True).t() == t_test(traces, labels ^ half_of(range(1000))).t()).all()
    assert np.abs(halved.whole(shuffled=True).t()).max() < 1.5  # though the true t is in the thousands


def test_higher_criticism_keeps_its_false_alarm_rate():
    rng = np.random.default_rng(5)
    t = rng.standard_t(1998, (20_000, 200))
    p = np.maximum(np.sort(2 * stats.t.sf(np.sort(np.abs(t))[:, 100:], 1998)), 1 / 200)
    direct = ((np.arange(1, 101) - 200 * p) / np.sqrt(200 * p * (1 - p))).max(axis=1)
    found = higher_criticism(t[0], (1000, 1000), alpha=0.01)
    assert found.statistic == pytest.approx(direct[0])
    assert 0.005 < (direct > found.critical_value).mean() < 0.012


def test_higher_criticism_finds_many_weak_leaks_that_mini_p_misses():
    t = np.random.default_rng(6).normal(size=20_000)
    assert not higher_criticism(t, (5000, 5000)).detected
    t[::40] += 2
    assert higher_criticism(t, (5000, 5000)).detected
    assert np.abs(t).max() < critical_value(len(t))
    assert higher_criticism([0] * 50 + [9] * 3, (50, 50)) is None


@pytest.mark.parametrize(
    ("effect", "n_samples", "power"), [(0.04, 1, 0.95), (0.5, 1603, 0.8), (2, 10**6, 0.99)]
)
def test_the_planner_gives_the_fewest_traces_by_the_noncentral_t(effect, n_samples, power):
    def power_of(traces):
        critical = stats.t.isf((1 - (1 - 1e-5) ** (1 / n_samples)) / 2, traces - 2)
        return stats.nct.sf(critical, traces - 2, effect * np.sqrt(traces) / 2)

    traces = plan(effect, n_samples=n_samples, power=power).traces
    assert power_of(traces - 2) - 1e-4 < power < power_of(traces) + 1e-4
    assert plan(traces=traces, n_samples=n_samples, power=power).effect == pytest.approx(effect, rel=0.02)


def test_the_iso_levels():
    for level, effect in ((3, 0.04), (4, 0.01)):
        normal = 4 * (stats.norm.isf(0.5e-5) + stats.norm.isf(0.05)) ** 2 / effect**2
        assert plan(level=level).traces == pytest.approx(normal, rel=2e-4)


@pytest.mark.parametrize("order", [1, 2, 3])
def test_the_noise_sweep_predicts_a_run_with_that_noise(order):
    rng = np.random.default_rng(order)
    labels = rng.integers(0, 2, 200_000)
    leak = [rng.normal(0.3, 1, 200_000), rng.normal(0, 1.4, 200_000), rng.gamma(4, 0.5, 200_000) - 2][
        order - 1
    ]
    traces = np.where(labels, leak, rng.normal(size=200_000))[:, None] + 500
    test = t_test(traces, labels, order)
    effect = effect_of_moments(*(test.moments(label, np.array([0])) for label in (0, 1)), order)
    noise = noise_for(effect, 20, 200_000)
    noisy = t_test(traces + rng.normal(0, noise, (200_000, 8)), labels, order)
    assert abs(test.t()[0]) > 30
    assert np.abs(noisy.t()).mean() == pytest.approx(20, abs=1.2)
    assert traces_to_detect(effect(noise), 1) == pytest.approx(200_000 * (4.417 / 20) ** 2, rel=0.01)
    assert noise_for(effect, 1e4, 200_000) is None


def test_many_equal_leaks_are_found_sooner_than_one():
    effects = np.full(2000, 0.05)
    traces = traces_to_detect(effects, 10**6)
    assert traces < traces_to_detect(effects[:1], 10**6) / 3
    t = np.random.default_rng(9).normal(effects * np.sqrt(traces) / 2, 1, (400, 2000))
    assert (t.max(axis=1) > critical_value(10**6)).mean() == pytest.approx(0.5, abs=0.08)


def test_static_alignment_finds_each_delay():
    rng = np.random.default_rng(7)
    pattern, delays = rng.normal(500, 30, 1100), rng.integers(-40, 41, 30)
    traces = np.array([pattern[50 - delay :][:1000] for delay in delays]) + rng.normal(0, 30, (30, 1000))
    shifts = static_shifts(traces, pattern[50:1050], 40)
    assert shifts[:, 0].tolist() == delays.tolist()
    assert (shifted(traces, shifts)[:, 500] == traces[np.arange(30), 500 + delays]).all()


def test_elastic_alignment_follows_a_drift_and_leaves_aligned_traces_alone():
    rng = np.random.default_rng(8)
    pattern = rng.normal(500, 30, 2000)
    drift = np.rint(15 * np.sin(np.arange(2000) / 200)).astype(int)
    traces = np.array([pattern, pattern[np.clip(np.arange(2000) - drift, 0, 1999)]]) + rng.normal(
        0, 5, (2, 2000)
    )

    def mismatch(find):
        return np.median(np.abs(shifted(traces, find(traces, pattern, 20)) - pattern)[1])

    assert mismatch(elastic_shifts) < 5 < 15 < mismatch(static_shifts)
    assert not elastic_shifts(traces, pattern, 20)[0].any()
