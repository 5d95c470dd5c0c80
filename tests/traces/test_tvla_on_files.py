"""The traps of other tools, tried from a file through to the verdict."""

import numpy as np
import pytest
from scipy import stats


@pytest.fixture
def tvla(cli, tmp_path):
    def run(samples, labels):
        np.save(tmp_path / "a.npy", samples)
        np.savetxt(tmp_path / "labels.csv", labels, "%d")
        return cli(
            "tvla",
            tmp_path / "a.npy",
            "--labels",
            tmp_path / "labels.csv",
            "--out",
            tmp_path / "out",
            "--json",
        )

    return run


def test_float32_samples_on_a_large_offset_give_welchs_t_over_all_traces(tvla, tmp_path):
    random = np.random.default_rng(0)
    samples = random.normal(4000, 1, (70_001, 8)).round().astype(np.float32)  # more than one batch
    labels = random.integers(0, 2, len(samples))
    outcome = tvla(samples, labels)
    welch = stats.ttest_ind(*(samples[labels == c].astype(float) for c in (0, 1)), equal_var=False)
    assert np.load(tmp_path / "out" / "t.npy") == pytest.approx(welch.statistic, abs=1e-8)
    assert outcome.json["n_traces"] == 70_001
    assert "of memory" in outcome.err  # an estimate comes before the work


@pytest.mark.parametrize(
    ("labels", "cause"),
    [([0] * 40, "class"), ([0] * 39 + [1], "class"), ([0, 1] * 19, "38 labels"), ([0, 1] * 21, "42 labels")],
)
def test_no_verdict_on_a_tiny_class_or_a_subset(tvla, tmp_path, samples, labels, cause):
    tvla(samples, labels).assert_error(2, cause)
    assert not (tmp_path / "out" / "result.json").exists()


def test_a_capture_as_fobos_saves_it_shows_its_leak(cli, tmp_path):
    random = np.random.default_rng(0)
    labels, digits = random.integers(0, 2, 5000), tmp_path / "fvrchoicefile.txt"
    with (tmp_path / "powerTraces.npy").open("ab") as file:
        for label in labels:
            np.save(file, random.normal([0, 0, 0, label, 0, 0, 0, 0]))
    command, text = ("tvla", file.name, "--labels", digits, "--json", "--out"), "".join(map(str, labels))
    digits.write_text(text)
    result = cli(*command, tmp_path / "out").json
    assert (result["verdict"], result["n_traces"]) == ("leak", 5000)
    for wrong, cause in ((text + "0", "5001 labels"), (f"{text[:70]}2{text[71:]}", "trace 70")):
        digits.write_text(wrong)
        cli(*command, tmp_path / "wrong").assert_error(2, cause)


def test_info_and_convert_take_the_order_of_labels_and_name_their_source(cli, tmp_path):
    np.save(tmp_path / "a.npy", np.eye(4))
    (tmp_path / "l.csv").write_text(",label\n3,0\n2,0\n1,1\n0,1\n")
    given = [tmp_path / "a.npy", "--labels", tmp_path / "l.csv", "--json"]
    cli("info", *given).assert_error(2, "--label-order")
    assert "l.csv, column label" in cli("info", *given, "--label-order", "rows").json["labels"]
    assert (
        "order of column 1" in cli("convert", *given, tmp_path / "b.npy", "--label-order", "1").json["labels"]
    )
    assert np.load(tmp_path / "b.labels.npy").tolist() == [1, 1, 0, 0]


def test_tvla_takes_the_order_of_labels_that_its_error_asks_for(cli, tmp_path):
    np.save(tmp_path / "a.npy", [[0.0], [1.0], [10.0], [12.0]])
    (tmp_path / "l.csv").write_text(",label\n3,0\n2,0\n1,1\n0,1\n")
    given = ["tvla", tmp_path / "a.npy", "--labels", tmp_path / "l.csv", "--json", "--out"]
    cli(*given, tmp_path / "asked").assert_error(2, "--label-order")
    for order, column, sign in (("rows", None, -1), ("1", "1", 1)):
        assert cli(*given, tmp_path / order, "--label-order", order).json["labels"]["order"] == column
        assert np.sign(np.load(tmp_path / order / "t.npy")[0]) == sign
