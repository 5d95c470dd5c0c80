"""`tvla` gives no wrong verdict on a faulty set, and its remedies recover the leak."""

import numpy as np
import pytest
from measurements import SOUND, between_samples, clocked, delayed, irregular

N = 600
INDEX = np.arange(N)
LEAKING = 34


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.fixture
def run(cli, tmp_path):
    def run(traces, labels, *options):
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        folder.mkdir()
        np.save(folder / "set.npy", traces)
        np.save(folder / "labels.npy", labels.astype(np.uint8))
        return cli(
            "tvla",
            folder / "set.npy",
            "--labels",
            folder / "labels.npy",
            *options,
            "--out",
            folder / "out",
            "--json",
        )

    return run


def leaking(traces, labels, size=6):
    traces[labels == 1, LEAKING] += size
    return traces


def codes(result):
    return [doubt["code"] for doubt in result["doubts"]]


def overrange(rng, traces):
    traces[123, LEAKING] = 9.9e37
    return traces.astype(np.float32), [123]


def offset(rng, traces):
    traces[[17, 230, 411]] += 600
    return traces.astype(np.int16), [17, 230, 411]


def bad_start(rng, traces):
    traces[:70] = rng.integers(0, 4096, traces[:70].shape)
    return traces.astype(np.uint16), list(range(70))


@pytest.mark.parametrize("fault", [overrange, offset, bad_start])
def test_outliers_are_named_and_leaving_them_out_recovers_the_leak(run, rng, fault):
    labels = rng.integers(0, 2, N)
    traces, bad = fault(rng, leaking(clocked(rng), labels))
    outcome = run(traces, labels, "--fail-on-leak")
    (doubt,) = outcome.json["doubts"]
    assert (outcome.status, outcome.json["verdict"], doubt["code"]) == (1, "inconclusive", "outliers")
    assert doubt["traces"] == bad and "--exclude-outliers" in doubt["remedy"]
    mended = run(traces, labels, "--exclude-outliers").json
    assert (mended["verdict"], mended["argmax"], mended["n_traces"]) == ("leak", LEAKING, N - len(bad))
    assert [each["trace"] for each in mended["excluded"]] == bad and "left out trace" in str(
        mended["warnings"]
    )


@pytest.mark.parametrize(
    "delays",
    [INDEX % 32 == 0, INDEX > 330, np.random.default_rng(2).choice([-1, 0, 0, 1], N)],
    ids=["every 32nd", "slip", "jitter"],
)
def test_shifted_traces_are_named_and_alignment_recovers_the_leak(run, rng, delays):
    labels = rng.integers(0, 2, N)
    traces = delayed(leaking(clocked(rng), labels), delays.astype(int)).astype(np.int16)
    (doubt,) = run(traces, labels).json["doubts"]
    assert (doubt["code"], doubt["traces"]) == ("misaligned", np.flatnonzero(delays)[:100].tolist())
    assert "--align static" in doubt["remedy"]
    mended = run(traces, labels, "--align", "static").json
    assert (mended["verdict"], mended["argmax"]) == ("leak", LEAKING) and mended["max_abs_t"] > 15
    assert mended["aligned"]["n_moved"] == np.count_nonzero(delays)
    assert f"moved {np.count_nonzero(delays)} traces by up to 1 sample," in str(mended["warnings"])


def test_a_delay_inside_the_traces_needs_elastic_alignment(run, rng):
    labels, traces = rng.integers(0, 2, N), irregular(rng)
    traces[labels == 1, 300] += 6
    traces[:, 200:] = delayed(traces, rng.integers(0, 5, N))[:, 200:]
    assert "--align elastic" in run(traces, labels).json["doubts"][0]["remedy"]
    mended = run(traces, labels, "--align", "elastic").json
    assert mended["verdict"] == "leak" and mended["max_abs_t"] > 15


def test_jitter_by_fractions_of_a_sample(run, rng):
    labels, traces = rng.integers(0, 2, N), between_samples(rng, 0.45)
    traces[labels == 1, 201] += 1.5
    assert codes(run(traces, labels).json) == ["misaligned"]
    mended = run(traces, labels, "--align", "static").json
    assert (mended["verdict"], mended["argmax"], mended["aligned"]["fractions"]) == ("leak", 201, True)


def test_both_remedies_together_make_a_plain_pass_of_a_set_without_a_leak(run, rng):
    traces = overrange(rng, delayed(clocked(rng), rng.integers(-1, 2, N)))[0]
    result = run(traces, rng.integers(0, 2, N), "--align", "static", "--exclude-outliers").json
    assert result["verdict"] == "no-leak-detected" and [each["trace"] for each in result["excluded"]] == [123]


def test_remedies_leave_a_sound_set_alone_and_say_so(run, rng):
    labels = rng.integers(0, 2, N)
    traces = leaking(rng.normal(size=(N, 200)), labels, 1)
    result = run(traces, labels, "--align", "elastic", "--exclude-outliers").json
    assert result["max_abs_t"] == run(traces, labels).json["max_abs_t"]
    assert "left nothing out" in str(result["warnings"]) and "share no pattern" in str(result["warnings"])


def test_a_remedy_that_removes_the_leak_gives_no_pass(run, rng):
    labels, rare = rng.integers(0, 2, N), clocked(rng)
    late = run(delayed(clocked(rng), labels), labels, "--align", "static").json
    assert codes(late) == ["misaligned"] and "leak in the timing" in late["doubts"][0]["seen"]
    rare[np.flatnonzero(labels)[::8], 5] += 900
    assert "may be a leak" in run(rare, labels, "--exclude-outliers").json["doubts"][0]["seen"]


@pytest.mark.parametrize(("length", "where"), [(20, slice(4, 7)), (5000, slice(1234, 1235))])
def test_drift_between_blocks_is_no_leak_but_a_leak_between_blocks_is(run, rng, length, where):
    traces, labels = rng.normal(size=(N, length)), INDEX >= N // 2
    traces[:, where] += np.linspace(0, 2, N)[:, None]
    result = run(traces, labels).json
    assert (result["verdict"], codes(result)) == ("inconclusive", ["drift"])
    traces[:, where] += labels[:, None] - np.linspace(0, 2, N)[:, None]
    assert run(traces, labels).json["verdict"] == "leak"


@pytest.mark.parametrize(
    ("kind", "counts", "order"), [("2% spikes", (100, 3900), 1), ("coins", (200, 200), 3)]
)
def test_the_shape_of_the_noise_is_no_leak(run, rng, kind, counts, order):
    labels = rng.permutation(np.arange(sum(counts)) >= counts[0])
    result = run(SOUND[kind](rng, (len(labels), 4000)) * 1, labels, "--order", order).json
    assert result["verdict"] == "no-leak-detected" and result["n_explained"]
    assert not result["higher_criticism"]["detected"]


def test_two_valued_toggles_of_the_masked_unit_are_no_leak_at_order_3(cli, tmp_path):
    options = (
        "--target masked --schedule random-vs-random --window 1183:1203 --traces 300 --seed 272 --order 3"
    )
    result = cli("tvla", *options.split(), "--out", tmp_path / "out", "--json").json
    assert result["verdict"] == "no-leak-detected" and result["n_explained"]


def test_higher_criticism_agrees_with_a_strong_leak(run, rng):
    labels = rng.integers(0, 2, N)
    result = run(leaking(clocked(rng), labels, 28), labels).json
    assert result["max_abs_t"] > 80 and result["higher_criticism"]["detected"]


@pytest.mark.parametrize("options", [(), ("--align", "static", "--exclude-outliers")])
def test_samples_that_cannot_be_tested_are_refused(run, rng, options):
    traces, labels = clocked(rng), INDEX % 2
    run(traces * 2.0**-600, labels, *options).assert_error(2, "too small")
    run(traces.astype(np.int64) + 2**60, labels, *options).assert_error(2, "subtract a constant")
    traces[44, 3] = np.inf
    run(traces, labels, *options).assert_error(2, "trace 44, sample 3 is infinite")
