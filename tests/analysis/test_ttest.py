"""The t-test against scipy and direct sums, on every instruction set that this processor has."""

import doctest
import pickle

import numpy as np
import pytest
from scipy import stats

from slhlab import InputError
from slhlab.analysis import TTest, _kernels
from slhlab.analysis.statistics import thresholds, ttest
from slhlab.analysis.statistics.verdict import assess

ORDERS = [1, 2, 3]


@pytest.fixture(params=_kernels.simd_paths())
def simd(request, monkeypatch):
    monkeypatch.setenv("SLHLAB_SIMD", request.param)


def two_pass(traces, labels, order):
    """Preprocess each class with its own mean and deviation, then ask scipy."""
    classes = []
    for label in (0, 1):
        x = traces[labels == label].astype(np.float64)
        x -= traces[0].astype(np.float64)  # exact, and spares scipy the offset
        if order > 1:
            x -= x.mean(axis=0)
            x = x**2 if order == 2 else (x / x.std(axis=0)) ** 3
        classes.append(x)
    return stats.ttest_ind(*classes, equal_var=False).statistic


def filled(traces, labels, order=1, **options):
    test = TTest(order, **options)
    test.update(traces, labels)
    return test


def sample(dtype, offset=0, sigma=1.0, shape=(700, 150), seed=0):
    random = np.random.default_rng(seed)
    values = random.normal(offset, sigma, shape)
    return (values if np.dtype(dtype).kind == "f" else values.round()).astype(dtype), random.integers(
        0, 2, shape[0]
    )


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize(
    ("dtype", "offset", "sigma"),
    [
        ("int16", 30_000, 1),
        ("int16", -30_000, 1),
        ("int16", 0, 6000),
        ("uint16", 60_000, 1),
        ("uint16", 3000, 20),  # 12 bits with an offset, which float32 sums get wrong
        ("int8", 0, 20),
        ("uint8", 128, 20),
        (">i2", 500, 30),
        ("int64", 30_000, 1),
        ("int32", 2**30, 1),
        ("float16", 100, 2),
        ("float32", 30_000, 1),
        ("float64", 30_000, 1),
        ("float64", 1e9, 1),
        ("float64", 0, 1e-9),
    ],
)
def test_equals_a_two_pass_welch(simd, order, dtype, offset, sigma):
    traces, labels = sample(dtype, offset, sigma)
    np.testing.assert_allclose(
        filled(traces, labels, order).t(), two_pass(traces, labels, order), rtol=0, atol=1e-9
    )


@pytest.mark.parametrize("shape", [(6, 1), (20, 127), (37, 129), (30, 4097), (12, 9000)])
@pytest.mark.parametrize("dtype", ["int16", "float32"])
def test_every_sample_of_awkward_shapes(simd, shape, dtype):
    traces, _ = sample(dtype, 0, 500, shape)
    labels = np.arange(shape[0]) % 2
    for order in ORDERS:
        np.testing.assert_allclose(
            filled(traces, labels, order).t(), two_pass(traces, labels, order), 1e-8, 1e-9
        )


@pytest.mark.parametrize("dtype", ["int16", "uint16"])
@pytest.mark.parametrize(("order", "count"), [(1, 70_000), (2, 600), (3, 600)])
def test_integer_sums_are_exact_at_the_limits(simd, dtype, order, count):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    traces = np.random.default_rng(1).integers(low, high + 1, (count, 20), dtype=dtype)
    traces[:, :3] = low, high, low + 1
    table = filled(traces, np.zeros(count, int), order).state()["class0_table"].astype(object)
    values = traces.astype(object) - (low + 32768)
    for power in range(1, 2 * order + 1):
        words = table[power - 1] if power <= 2 else table[2 * power - 4] + (table[2 * power - 3] << 64)
        assert list(words) == list((values**power).sum(axis=0) % 2 ** (64 if power <= 2 else 128))


@pytest.mark.parametrize("order", ORDERS)
def test_integers_give_the_same_bits_however_they_are_split(order):
    traces, labels = sample("int16", 20_000, 900)
    whole = filled(traces, labels, order).t()
    merged, streamed = TTest(order), TTest(order)
    for rows in np.split(np.random.default_rng(2).permutation(700), [1, 1, 4, 300, 301]):
        merged.merge(pickle.loads(pickle.dumps(filled(traces[rows], labels[rows], order))))
        streamed.update(traces[rows], labels[rows])
    assert np.array_equal(merged.t(), whole)
    assert np.array_equal(streamed.t(), whole)


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("types", [("float64", "float32"), ("int16", "float32"), ("uint16", "int16")])
def test_floats_and_mixed_types_merge(order, types):
    traces, labels = sample("int16", 30_000, 3)
    traces[:, 0] += np.arange(700, dtype=np.int16)  # a drift moves the pivot
    labels[:5] = 1
    expected = two_pass(traces, labels, order)
    merged = filled(traces[:5].astype(types[0]), labels[:5], order)
    other = filled(traces[5:].astype(types[1]), labels[5:], order)
    before = other.t()
    merged.merge(other)
    streamed = filled(traces[:5].astype(types[0]), labels[:5], order)
    streamed.update(traces[5:].astype(types[1]), labels[5:])
    np.testing.assert_allclose([merged.t(), streamed.t()], [expected, expected], rtol=0, atol=1e-9)
    assert np.array_equal(other.t(), before)


def test_merging_into_an_empty_test_shares_nothing():
    traces, labels = sample("int16", 0, 9)
    first, second = TTest(), filled(traces, labels)
    first.merge(second)
    first.update(traces[:9], labels[:9])
    assert np.array_equal(second.t(), filled(traces, labels).t())


@pytest.mark.parametrize("dtype", ["int16", "float32"])
def test_threads_and_instruction_sets_change_no_bit(monkeypatch, dtype):
    traces, labels = sample(dtype, 100, 30, (300, 30_001))
    expected = filled(traces, labels, 3).t()
    for path in _kernels.simd_paths():
        monkeypatch.setenv("SLHLAB_SIMD", path)
        assert np.array_equal(filled(traces, labels, 3, threads=3).t(), expected)


def test_a_missing_instruction_set_is_named(monkeypatch):
    monkeypatch.setenv("SLHLAB_SIMD", "mmx")
    with pytest.raises(InputError, match="SLHLAB_SIMD is 'mmx'"):
        filled(*sample("int16"))


def test_any_memory_layout():
    traces, labels = sample("int16", 0, 50)
    traces.flags.writeable = False
    for view in (traces[:, ::2], traces[::-1], np.asfortranarray(traces), traces[:, 3:9], traces[:, :1]):
        assert np.array_equal(filled(view, labels).t(), filled(view.copy(), labels.astype(bool)).t())


@pytest.mark.parametrize("dtype", ["uint16", "float32", "float64"])
def test_constant_samples(dtype):
    labels = np.arange(301) % 2
    value = np.array(1000.1).astype(dtype)
    traces = np.stack([np.full(301, value), value + labels, value - labels], axis=1).astype(dtype)
    test = filled(traces[:77], labels[:77])
    test.merge(filled(traces[77:], labels[77:]))
    assert test.t().tolist() == [0, -np.inf, np.inf]
    assert assess(test).verdict == "leak"
    for order in (2, 3):
        assert filled(traces, labels, order).t().tolist() == [0, 0, 0]


@pytest.mark.parametrize("order", [2, 3])
def test_two_level_samples_of_equal_spread_do_not_leak(order):
    labels = np.arange(400) % 2
    traces = (0.1 + 0.6 * (np.arange(400) // 2 % 2) + 0.3 * labels)[:, None]
    assert filled(traces, labels, order).t().tolist() == [0]


@pytest.mark.parametrize("shares", ORDERS)
def test_each_order_finds_a_leak_of_its_own_order_and_none_of_a_higher(shares):
    random = np.random.default_rng(shares)
    labels = random.integers(0, 2, 40_000)
    masks = random.integers(0, 2, (shares - 1, 40_000))
    traces = random.normal(30_000, 0.3, (40_000, 9))
    traces[:, 4] += masks.sum(axis=0) + (masks.sum(axis=0) + labels) % 2  # the weight of a shared bit
    for order in range(1, shares + 1):
        found = assess(filled(traces, labels, order))
        assert [leak.peak for leak in found.leaks] == ([4] if order == shares else [])


@pytest.mark.parametrize("in_class_1", [0, 1])
def test_a_class_of_one_trace_or_none_gives_no_t(in_class_1):
    with pytest.raises(InputError, match=f"class 1 has {in_class_1}"):
        filled(sample("int16")[0], np.arange(700) < in_class_1).t()


@pytest.mark.parametrize(
    ("traces", "labels", "cause"),
    [
        (np.ones((2, 149)), [0, 1], "149 samples, but earlier ones had 150"),
        (np.ones((2, 150)), [0], "2 traces but 1 labels"),
        (np.ones((2, 150)), [0, 2], "label 1 is 2"),
        (np.ones((2, 150)), [0.5, 1], "label 0 is 0.5"),
        (np.ones((2, 150)), ["a", "b"], "labels must be 0 or 1"),
        (np.ones(150), [0], "shape"),
        (np.ones((2, 150), complex), [0, 1], "real numbers"),
        ([[1, 2], [1]], [0, 1], "differ in length"),
        (
            np.where(np.arange(300) == 157, np.nan, 1).reshape(2, 150),
            [0, 1],
            "trace 701 holds nan at sample 7",
        ),
        (np.full((2, 150), -np.inf), [0, 1], "trace 700 holds -inf"),
    ],
)
def test_a_bad_batch_is_refused_and_changes_nothing(traces, labels, cause):
    test = filled(*sample("int16", 0, 9))
    before = test.t()
    with pytest.raises(InputError, match=cause):
        test.update(traces, labels)
    assert np.array_equal(test.t(), before)


def test_other_misuse_is_refused():
    with pytest.raises(InputError, match="1, 2 or 3"):
        TTest(4)
    with pytest.raises(InputError, match="order 2 into one of order 1"):
        TTest().merge(TTest(2))
    with pytest.raises(InputError, match="earlier ones had 150"):
        filled(*sample("int16")).merge(filled(*sample("int16", shape=(9, 9))))
    with pytest.raises(InputError, match="too large"):
        filled(*sample("float64", 0, 1e60), 3).t()


@pytest.mark.parametrize("module", [ttest, thresholds])
def test_examples_in_docstrings(module):
    assert doctest.testmod(module) == (0, 3 if module is ttest else 1)
