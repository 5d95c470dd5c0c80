"""Controls, second opinions and the zoomable plot, and the commands around them."""

import json
import re
import shutil
import subprocess

import numpy as np
import pytest

from slhlab.analysis.figures import Band
from slhlab.analysis.statistics.verdict import Scores, judge
from slhlab.analysis.zoom import Calls, zoomable_t
from slhlab.campaign import tvla, tvla_on_set
from slhlab.capture import Experiment
from slhlab.report.page import Report, Section
from slhlab.targets.soc.design import Design
from slhlab.traces import open_traces


def on_arrays(folder, traces, labels):
    np.save(folder / "traces.npy", traces)
    with open_traces(folder / "traces.npy") as stored:
        return tvla_on_set(stored, folder / "out", labels)


def test_a_report_carries_its_controls_and_the_sweep(cli, tmp_path):
    result = cli("tvla", "--target", "masked", "--traces", 400, "--out", tmp_path, "--json").json
    assert result["verdict"] == "no-leak-detected" and result["warnings"] == []
    verdicts = {name: control["verdict"] for name, control in result["controls"].items()}
    assert verdicts == {"shuffled_labels": "no-leak-detected", "masks_off": "leak"}
    masked, masks_off = result["noise_sweep"]
    counts = [point["traces"] for point in masks_off["points"]]
    assert masked["points"] == [] and counts == sorted(counts) and counts[0] < 400 < 10**6 < counts[-1]
    page = (tmp_path / "report.html").read_text()
    assert all(text in page for text in ("Shuffled labels", "Masks off", "against noise", "Higher Criticism"))
    assert not re.search(r"https?:|src=\"(?!data:)", page)


def test_a_test_of_higher_order_has_a_first_order_control(tmp_path, no_plots):
    result = tvla(Experiment("masked", traces=200), tmp_path, order=2)
    assert result.verdict == "no-leak-detected" and result.controls["masks_off"].passed


def test_a_pass_is_doubted_if_masks_off_passes_too(tmp_path, no_plots):
    result = tvla(Experiment("masked", traces=100, noise=1e6), tmp_path)
    assert not result.controls["masks_off"].passed
    assert (result.verdict, [doubt.code for doubt in result.doubts]) == ("inconclusive", ["masks-off"])


def test_the_sweep_predicts_a_noisy_campaign(tmp_path, no_plots):
    (curve,) = tvla(Experiment("accel", traces=1500), tmp_path / "clean").noise_sweep
    needed = dict(curve.points)[50]
    noisy = tvla(Experiment("accel", traces=4 * needed, noise=50, seed=1), tmp_path / "noisy")
    assert noisy.assessment.max_abs_t == pytest.approx(2 * noisy.assessment.critical_value, rel=0.25)
    assert dict(noisy.noise_sweep[0].points)[200] == pytest.approx(dict(curve.points)[200], rel=0.5)


def test_shuffled_labels_trip_on_traces_that_are_not_independent(tmp_path, no_plots):
    rng = np.random.default_rng(1)
    traces = np.repeat(rng.normal(size=(40, 50)), 50, axis=0) + rng.normal(0, 0.1, (2000, 50))
    result = on_arrays(tmp_path, traces, np.repeat(np.arange(40) % 2, 50))
    assert result.verdict == "inconclusive" and not result.controls["shuffled_labels"].passed
    assert "not independent" in str([result.doubts, result.warnings])


def test_a_leak_in_one_half_alone_is_not_confirmed(tmp_path, no_plots):
    from slhlab.analysis.statistics.halves import half_of

    rng = np.random.default_rng(2)
    traces, labels = rng.normal(size=(2000, 50)), rng.integers(0, 2, 2000)
    traces[:, 10] += labels
    traces[:, 30] += labels * half_of(range(2000))
    leaks = on_arrays(tmp_path, traces, labels).assessment.leaks
    assert [(leak.peak, leak.details) for leak in leaks] == [
        (10, {"confirmed": True}),
        (30, {"confirmed": False}),
    ]


def test_higher_criticism_warns_where_mini_p_passes(tmp_path, no_plots):
    rng = np.random.default_rng(3)
    traces, labels = rng.normal(size=(400, 2000)), rng.integers(0, 2, 400)
    traces[:, ::5] += 0.15 * labels[:, None]
    result = on_arrays(tmp_path, traces, labels)
    assert result.verdict == "no-leak-detected" and "Higher Criticism" in result.warnings[0]


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
def test_the_plot_zooms_from_millions_of_samples_to_one(tmp_path):
    t = np.random.default_rng(4).normal(size=3_000_000).clip(-4, 4)
    t[2_345_678], t[17] = -9.3, 8.1
    calls = Calls(np.array([[10, 25, 0, 7], [2_345_670, 25, 0, 9]]), ["F, chain {0}"])
    bands = [Band("FORS", 0, 100), Band("Layer 0", 100, len(t))]
    plot = zoomable_t(judge(Scores(t, 1, (500, 500), len(t), 1000)), "caption", "Cycle", bands, calls)
    visit = """<pre></pre><script>
    const seen = document.querySelector("pre"), links = ["15:19", "2345679:2345683"];
    const look = () => setTimeout(() => {
      seen.append(document.querySelector(".zoom p").textContent + "\\n");
      if (links.length) location.hash = links.shift();
    });
    addEventListener("hashchange", look);
    new MutationObserver((_, once) => (once.disconnect(), look())).observe(
      document.querySelector(".zoom"), {childList: true});
    </script>"""
    page = Report("t", "Leak", "bad", "", sections=[Section("t", [plot])]).html()
    assert len(page) < 4_000_000 and "<img" in page
    (tmp_path / "page.html").write_text(page.replace("</main>", f"{visit}</main>"))
    options = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking", "--dump-dom"]
    options += ["--virtual-time-budget=20000", f"--user-data-dir={tmp_path / 'profile'}"]
    dom = subprocess.run(
        ["chromium", *options, (tmp_path / "page.html").as_uri()], capture_output=True, text=True
    )
    whole, early, beside = re.search(r"<pre>(.*?)</pre>", dom.stdout, re.DOTALL)[1].splitlines()
    assert whole.endswith("at 2,345,678: t = -9.3 · Layer 0 · F, chain 9")
    assert early.endswith("at 17: t = 8.1 · FORS · F, chain 7")
    assert f"at {2_345_679 + np.abs(t[2_345_679:2_345_683].round(1)).argmax():,}:" in beside


def test_several_fixed_keys_report_the_worst(cli, tmp_path, no_plots):
    command = ["tvla", "--target", "accel", "--traces", 200, "--out", tmp_path, "--json"]
    result = cli(*command, "--fixed-keys", f"{'5a' * 16},{'00' * 16},random").json
    rows = result["fixed_keys"]
    assert [row["verdict"] == "leak" for row in rows] == [False, True, False]
    assert (result["verdict"], result["worst_key"], result["settings"]["fixed_key"]) == (
        "leak",
        "key-1",
        "00" * 16,
    )
    assert result["alpha"] == pytest.approx(1e-5 / 3) and len({row["fixed_key"] for row in rows}) == 3
    assert (np.load(tmp_path / "t.npy") == np.load(tmp_path / "key-1" / "t.npy")).all()
    assert json.loads((tmp_path / "result.json").read_text()) == result
    cli(*command).assert_error(2, "another command")


def test_the_warnings_of_every_fixed_key_are_reported(cli, tmp_path, no_plots):
    drowned = ("--target", "masked", "--traces", 40, "--noise", 1e6)
    result = cli("tvla", *drowned, "--fixed-keys", 2, "--out", tmp_path, "--json").json
    (own,), (other,) = result["doubts"], result["warnings"]
    assert result["verdict"] == "inconclusive" and own["code"] == "masks-off" and "masks off" in other
    assert other.startswith("key-") and not other.startswith(result["worst_key"])


def test_one_key_that_could_have_shown_a_leak_is_enough_for_a_pass(cli, tmp_path, no_plots):
    options = ("--target", "masked", "--traces", 400, "--fixed-keys", f"{'5' * 32},{'0' * 32}", "--json")
    result = cli("tvla", *options, "--out", tmp_path).json
    assert [key["verdict"] for key in result["fixed_keys"]] == ["inconclusive", "no-leak-detected"]
    assert result["verdict"] == "no-leak-detected" and result["warnings"][0].startswith(
        "key-0: with its masks"
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--specific", "sbox"], "unknown intermediate"),
        (["--specific", "chain-value"], "has no chain-value"),
        (["--specific", "all", "--window", "key-load"], "has no prf-output"),
        (["--specific", "prf-output", "--bits", "120:129"], "no bit 128"),
        (["--specific", "all", "--fixed-key", "random"], "random key in every trace"),
        (["--specific", "all", "--order", 2], "an order applies"),
        (["--specific", "all", "--traces", 12], "at least 10 traces"),
        (["--specific", "all", "--flip-flops", "hash"], "one kind of test"),
        (["--bits", "3"], "apply to --specific"),
        (["--flip-flops", "gpu"], "no register group"),
        (["--flip-flops", "all", "--noise", 3], "takes no noise"),
        (["--flip-flops", "all", "--window", "0:200000"], "shorter window"),
        (["--bivariate", "9:3"], "end must come after"),
        (["--bivariate", "a:b"], "A:B"),
        (["--bivariate", "0:1500"], "2 to 1,000"),
        (["--bivariate", "90000:90009"], "no sample 90008"),
        (["--fixed-keys", "0"], "1 to 1,000"),
        (["--fixed-keys", "00,11"], "has 1 bytes"),
    ],
)
def test_bad_options_are_refused(options, cause, cli, tmp_path):
    cli("tvla", "--target", "accel", *options, "--out", tmp_path).assert_error(2, cause)


def test_tests_that_need_the_target_refuse_foreign_traces(cli, tmp_path):
    np.save(tmp_path / "traces.npy", np.random.default_rng(5).normal(size=(80, 9)))
    np.save(tmp_path / "labels.npy", np.arange(80) % 2)
    command = ["tvla", tmp_path / "traces.npy", "--out", tmp_path / "out"]
    cli(*command, "--specific", "all").assert_error(2, "give --params")
    cli(*command, "--specific", "all", "--params", "shake-128f").assert_error(2, "sk_seed")
    command += ["--labels", tmp_path / "labels.npy"]
    cli(*command, "--flip-flops", "all").assert_error(2, "stored traces will not do")
    assert cli(*command, "--bivariate", "2:9", "--json").json["n_tests"] == 28
    assert np.load(tmp_path / "out" / "t_pairs.npy").shape == (7, 7)
    assert (
        cli("align", tmp_path / "traces.npy", tmp_path / "set", "--max-shift", 2, "--json").json["n_traces"]
        == 80
    )
    cli("align", tmp_path / "traces.npy", tmp_path / "other").assert_error(2, "from 1 to 8")
    assert not (tmp_path / "other").exists() and not list(tmp_path.glob(".slhlab*"))


def test_init_copies_the_sources_and_never_replaces_them(cli, tmp_path):
    written = cli("init", tmp_path / "my lab", "--json").json
    copy = Design("masked", written["rtl"], written["firmware"])
    assert copy.provenance() == Design("masked").provenance()
    shutil.rmtree(written["rtl"])
    cli("init", tmp_path / "my lab").assert_error(2, "firmware already exists")
    assert [path.name for path in (tmp_path / "my lab").iterdir()] == ["firmware"]


def test_plan(cli):
    assert cli("plan", "--level", 3, "--json").json["effect"] == 0.04
    assert cli("plan", "--effect", 0.1, "--samples", 5_950_239, "--json").json["critical_value"] > 7.06
    cli("plan").assert_error(2, "exactly one")
    cli("plan", "--level", 2).assert_error(2, "levels 3 and 4")
    cli("plan", "--effect", "nan").assert_error(2, "effect")
    cli("plan", "--effect", 1, "--power", 95).assert_error(2, "power")
