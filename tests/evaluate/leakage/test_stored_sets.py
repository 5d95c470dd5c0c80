"""`slhlab tvla SET`."""

import json
import re

import numpy as np
import pytest
from scipy import stats

from slhlab.traces import StoreWriter


@pytest.fixture
def measured():
    random = np.random.default_rng(0)
    labels = random.integers(0, 2, 1234)
    traces = random.normal(3000, 20, (1234, 300)).round().astype(np.int16)
    traces[labels == 0, 200] += 15
    return traces, labels


@pytest.fixture
def tvla(cli, tmp_path):
    def run(traces, labels, *arguments, name="traces.npy"):
        np.save(tmp_path / name, traces)
        np.save(tmp_path / "labels.npy", labels)
        return cli(
            "tvla",
            tmp_path / name,
            "--labels",
            tmp_path / "labels.npy",
            "--out",
            tmp_path / "out",
            *arguments,
        )

    return run


def test_the_three_files(tvla, measured, tmp_path):
    traces, labels = measured
    record = tvla(traces, labels, "--json", name="<b>&.npy").json
    expected = stats.ttest_ind(traces[labels == 0], traces[labels == 1], equal_var=False).statistic
    np.testing.assert_allclose(np.load(tmp_path / "out" / "t.npy"), expected, rtol=0, atol=1e-9)
    assert record == json.loads((tmp_path / "out" / "result.json").read_text())
    assert (record["verdict"], record["n_traces"], record["n_samples"], record["argmax"]) == (
        "leak",
        1234,
        300,
        200,
    )
    assert record["max_abs_t"] == pytest.approx(expected[200])
    assert (record["simulated"], record["warnings"]) == (False, [])
    page = (tmp_path / "out" / "report.html").read_text()
    assert all(text in page for text in ("1,234 traces", "&lt;b&gt;&amp;.npy", f"{expected[200]:.2f}"))
    assert "imulat" not in page
    links = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert sum(link.startswith("data:image/svg") for link in links) == 3
    assert all(link.startswith("data:") for link in links)


def test_fail_on_leak(tvla, measured, no_plots):
    traces, labels = measured
    assert tvla(traces, labels).status == 0
    outcome = tvla(traces, labels, "--fail-on-leak", "--json")
    assert (outcome.status, outcome.json["verdict"]) == (1, "leak")


def test_no_leak_is_worded_with_care(tvla, measured, no_plots):
    outcome = tvla(measured[0], measured[1][::-1], "--fail-on-leak")
    assert outcome.status == 0
    assert outcome.out.startswith("No leak detected")
    assert "95% power" in outcome.out


def test_an_infinite_t_is_a_string(tvla, measured):
    traces, labels = measured
    traces[:, 5] = labels
    record = tvla(traces, labels, "--json").json
    assert (record["max_abs_t"], record["argmax"], record["leaks"][0]["t"]) == ("inf", 5, "-inf")


def test_order_2(tvla, measured, no_plots):
    traces, labels = measured
    traces[labels == 1, 9] = 3 * traces[labels == 1, 9] - 6000
    assert [leak["peak"] for leak in tvla(traces, labels, "--order", 2, "--json").json["leaks"]] == [9]


def test_faults_of_the_measurement_are_shown(tvla, measured, tmp_path):
    traces, labels = measured
    traces = np.minimum(traces, 3030)
    traces[40], traces[900] = 0, traces[7]
    outcome = tvla(traces, labels)
    page = (tmp_path / "out" / "report.html").read_text()
    for finding in ("clipping", "all zero", "repeated"):
        assert finding in outcome.out
        assert finding in page


def test_nan_is_named_with_its_file_and_trace(tvla, measured, tmp_path):
    traces = measured[0].astype(np.float32)
    traces[1000, 3] = np.nan
    tvla(traces, measured[1]).assert_error(2, "traces.npy, trace 1000, sample 3")
    assert not (tmp_path / "out" / "result.json").exists()


@pytest.mark.parametrize(
    ("labels", "arguments", "cause"),
    [
        (np.arange(1233) % 2, [], "1233"),
        (np.arange(1234) == 5, [], "class 1 has 1"),
        (np.zeros(1234, int), [], "class 1 has 0"),
        (np.arange(1234) % 2, ["--traces", 100], "--traces: only for an experiment"),
        (np.arange(1234) % 2, ["--order", 4], "1, 2 or 3"),
        (np.arange(1234) % 2, ["--alpha", 2], "alpha"),
    ],
)
def test_refusals(tvla, measured, labels, arguments, cause):
    outcome = tvla(measured[0], labels, *arguments)
    outcome.err = outcome.err.replace("1,233", "1233")
    outcome.assert_error(2, cause)


def test_other_labels_or_orders_need_another_folder(tvla, measured, no_plots):
    traces, labels = measured
    assert tvla(traces, labels).status == 0
    tvla(traces, 1 - labels).assert_error(2, "labels was")
    tvla(traces, labels, "--order", 2).assert_error(2, "order was 1, now 2")


def test_a_changed_file_never_gets_the_old_verdict(tvla, measured, no_plots):
    traces, labels = measured
    assert tvla(traces, labels, "--json").json["argmax"] == 200
    traces[1:, 30] += 99 * labels[1:].astype(np.int16)
    assert tvla(traces, labels, "--json").json["argmax"] == 30


def test_classes_from_a_field_across_many_reads(cli, tmp_path, no_plots):
    random = np.random.default_rng(1)
    fixed = random.integers(0, 2, 1501) == 0
    keys = np.where(fixed[:, None], 0xAB, random.integers(0, 256, (1501, 4))).astype(np.uint8)
    traces = random.integers(0, 4096, (1501, 6000), np.uint16)
    with StoreWriter(tmp_path / "set") as store:
        store.append(traces, fields={"key": keys})
    assert (
        cli("tvla", tmp_path / "set", "--label-field", "key=abababab", "--out", tmp_path / "out").status == 0
    )
    expected = stats.ttest_ind(traces[fixed], traces[~fixed], equal_var=False).statistic
    np.testing.assert_allclose(np.load(tmp_path / "out" / "t.npy"), expected, rtol=0, atol=1e-9)
    cli("tvla", tmp_path / "set", "--label-field", "key", "--out", tmp_path / "set").assert_error(
        2, "lies inside the source"
    )


def test_a_third_party_set(cli, test_data, tmp_path, no_plots):
    files = json.loads((test_data / "traces" / "expected.json").read_text())["files"]
    name, expected = next((name, file["ttest"]) for name, file in files.items() if "kmac" in name)
    field = "keylist=" + expected["group_a"].split()[2]
    record = cli(
        "tvla", test_data / "traces" / name, "--label-field", field, "--out", tmp_path, "--json"
    ).json
    assert (record["class_counts"], record["argmax"]) == (
        [expected["n_a"], expected["n_b"]],
        expected["index"],
    )
    assert np.load(tmp_path / "t.npy")[expected["index"]] == pytest.approx(expected["t_a_minus_b"], abs=1e-9)
