"""A whole evaluation: its verdict against the claims, its files, and what it compares."""

import json
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from slhlab import InputError, analysis
from slhlab.campaign import Execution
from slhlab.capture import Experiment
from slhlab.evaluate.check import Suite
from slhlab.evaluate.evaluation import selection
from slhlab.evaluate.evaluation.plan import Claims, Plan
from slhlab.evaluate.leakage.check import LeakageCheck
from slhlab.faults.sweep.result import FEWEST_INJECTIONS
from slhlab.runner import folder
from slhlab.targets.soc.faults.levels import SocFaults

EXAMPLES = Path(__file__).parents[2] / "examples"
MARKUP = '<img src=x onerror="alert(1)">&\x01'


def stored(path, mean=0.0, spread=1.0, outlier=0.0):
    random = np.random.default_rng(0)
    labels, traces = random.integers(0, 2, 2000), random.normal(size=(2000, 30))
    traces[:, 7] = np.where(labels, mean + spread * traces[:, 7], traces[:, 7])
    traces[5] += outlier
    np.savez(path, traces=traces, labels=labels)
    return path.with_suffix(".npz")


def planned(where, text):
    (where / "plan.toml").write_text(text)
    return where / "plan.toml"


def checks(target, **settings):
    return {
        each.name: each.check
        for each in selection.tests_of_target(Plan(target, **settings), Experiment(target))
    }


def verdicts(result):
    return {each["name"]: each["verdict"] for each in result["tests"]}


@pytest.mark.parametrize(
    ("data", "more", "verdict"),
    [
        ({}, "", "no-leak-detected"),
        ({"mean": 1}, "", "leak"),
        ({"spread": 2}, "", "no-leak-detected"),
        ({"spread": 2}, "[claims]\norder = 2", "leak"),
        ({"outlier": 1e4}, "", "inconclusive"),
        ({}, "[claims]\ntiming = true", "inconclusive"),
        ({}, "[claims]\nfaults = ['own']", "inconclusive"),
        ({}, "skip = ['leakage']", "inconclusive"),
        ({}, "level = 3", "inconclusive"),
    ],
)
def test_the_verdict_follows_the_claims(cli, tmp_path, no_plots, data, more, verdict):
    stored(tmp_path / "set", **data)
    plan, out = planned(tmp_path, f"set = 'set.npz'\n{more}"), tmp_path / "out"
    outcome = cli("evaluate", plan, "--out", out, "--fail-on-leak", "--json")
    result, suite = json.loads(outcome.out), ElementTree.parse(out / "junit.xml").find("testsuite")
    assert (result["verdict"], outcome.status) == (verdict, verdict != "no-leak-detected")
    assert (suite.get("failures") != "0", suite.get("errors") != "0") == (
        verdict == "leak",
        verdict == "inconclusive",
    )
    assert len(suite) == len(result["tests"]) + len(result["not_run"])
    assert all(each.text and each.text == each.get("message") for each in suite.findall("*/*[@message]"))
    if "spread" in data:
        assert verdicts(result) == {"order-1": "no-leak-detected", "order-2": "leak"}
        assert sum(each["alpha"] for each in result["tests"]) == pytest.approx(1e-5)


def test_a_change_is_compared_and_names_stay_text(cli, tmp_path, no_plots):
    old, new = tmp_path / "old", tmp_path / "new"
    cli("evaluate", stored(tmp_path / "a", mean=1), "--out", old)
    named = ("--device", MARKUP, "--evaluator", MARKUP)
    result = cli(
        "evaluate", stored(tmp_path / "b", spread=2), *named, "--compare", old, "--out", new, "--json"
    ).json
    assert {each["name"]: each["change"] for each in result["changes"]} == {
        "order-1": "mended",
        "order-2": "broke",
    }
    page = (new / "report.html").read_text()
    assert "<img src=x" not in page and "&lt;img src=x" in page and "no certificate" in page
    assert "timing analysis" not in page and result["date"] in page
    assert ElementTree.parse(new / "junit.xml").find("testsuite").get("name") == MARKUP[:-1] + "?"


def test_a_signer_gets_every_kind_of_test_and_resumes(cli, tmp_path, no_plots, monkeypatch):
    monkeypatch.setattr(SocFaults, "countermeasures", lambda *_: ("none", "recompute"))
    plan = planned(
        tmp_path, "target = 'accel'\ntraces = 600\nfixed-keys = 1\n[claims]\norder = 0\nfaults = ['none']"
    )
    result = cli("evaluate", plan, "--out", tmp_path / "out", "--json").json
    wanted = {"timing": "no-leak-detected", "signing-order-1": "leak", "key-recovery": "recovered"}
    assert verdicts(result).items() >= (wanted | {"faults-recompute": "none-found"}).items()
    assert set(result["coverage"]["secrets"]) == {"SK.seed", "SK.prf", "FORS secrets", "chain values"}
    assert set(result["coverage"]["phases"]) >= {"key load", "message hashing", "FORS", "WOTS+"}
    assert verdicts(result)["specific-wots"] == "leak"
    early = json.loads((tmp_path / "out/specific/result.json").read_text())
    assert early["settings"]["intermediates"] == ["prf-output", "theta-output"]
    page = (tmp_path / "out/report.html").read_text()
    for stated in (
        "RV32IMC",
        "-O2",
        "FIPS 205",
        "no single fault gets through (countermeasure: none)",
        "the window first-chains",
    ):
        assert stated in page
    assert (result["verdict"], [each["name"] for each in result["not_run"]]) == ("exploitable", ["probing"])
    plan.write_text("skip = ['recovery']\n" + plan.read_text())
    again = cli("evaluate", plan, "--out", tmp_path / "out", "--json")
    assert verdicts(again.json).items() < verdicts(result).items() and "traces: 600 of" not in again.err


def test_a_masked_design_of_the_users_is_probed(cli, tmp_path, no_plots):
    cli("init", tmp_path / "mine", "--template", "rtl")
    found = [
        verdicts(cli("evaluate", tmp_path / "mine" / f"{name}.toml", "--out", tmp_path / name, "--json").json)
        for name in ("masked_and", "glitchy_and")
    ]
    assert [each["probing"] for each in found] == ["no-leak-detected", "leak"]
    sound = tmp_path / "masked_and"
    plan = planned(tmp_path, "target = 'mine/masked_and.toml'\n[claims]\ntiming = true")
    result = cli("evaluate", plan, "--out", sound, "--json").json
    assert result["verdict"] == "no-leak-detected" and "no dut.wait" in result["not_run"][0]["reason"]


@pytest.mark.parametrize(
    ("target", "claims", "claimed"),
    [
        ("masked", Claims(), {"recompute", "shuffled", "dual"}),
        ("masked", Claims(faults=[]), set()),
        (EXAMPLES / "firmware/tiny.toml", Claims(), {"own"}),
        (EXAMPLES / "rtl/multiplier.toml", Claims(), set()),
    ],
)
def test_a_signer_claims_its_faults_by_default(target, claims, claimed):
    tests = selection._sweeps(Plan(target, claims=claims), Experiment(target))
    assert {each.name.removeprefix("faults-") for each in tests if each.claimed} == claimed


def test_a_key_load_that_keeps_a_pointer_spoils_nothing(cli, tmp_path, no_plots, monkeypatch):
    cli("init", tmp_path / "mine", "--template", "firmware")
    (tmp_path / "mine/adapter.c").write_text(
        """#include "signer.h"
        static const secret_key *key;
        void slhlab_load_key(const uint8_t *sk, size_t n) { key = (const secret_key *)sk; }
        size_t slhlab_sign(uint8_t *sig, const uint8_t *m, size_t length, const uint8_t *r) {
            return sign(sig, m, length, key, r);
        }"""
    )
    tests = selection._t_tests
    monkeypatch.setattr(selection, "_t_tests", lambda *given: [next(tests(*given))])
    plan = planned(
        tmp_path, "target = 'mine/tiny.toml'\ntraces = 200\nskip = ['timing', 'recovery', 'faults']"
    )
    result = cli("evaluate", plan, "--out", tmp_path / "out", "--json").json
    (idle,) = [each for each in result["not_run"] if each["name"] == "key-load-order-1"]
    assert not idle["prevents_a_pass"] and "changes when the secret does" in idle["reason"]


def test_a_remedy_is_one_that_evaluate_takes(cli, tmp_path, no_plots):
    path = stored(tmp_path / "set", mean=1, outlier=1e4)
    first = cli("evaluate", path, "--out", tmp_path / "first", "--json").json
    options = {
        each
        for test in first["tests"]
        for doubt in test["doubts"]
        for each in re.findall(r"--[\w-]+", doubt["remedy"])
    }
    assert (first["verdict"], options) == ("inconclusive", {"--exclude-outliers"})
    assert cli("evaluate", path, *options, "--out", tmp_path / "second", "--json").json["verdict"] == "leak"


def test_a_set_is_not_told_to_add_traces_by_an_option(cli, tmp_path, no_plots):
    cli("capture", "--target", "masked", "--traces", 200, "--noise", 1e6, "--out", tmp_path / "set")
    result = cli("evaluate", tmp_path / "set", "--out", tmp_path / "out", "--json").json
    remedies = {each["code"]: each["remedy"] for test in result["tests"] for each in test["doubts"]}
    assert remedies["masks-off"] == "capture more traces"


def test_a_test_that_an_earlier_release_ran_otherwise_is_kept_aside(tmp_path, no_plots, monkeypatch):
    def run(window):
        checks = {"test": LeakageCheck(Experiment("accel", traces=40, window=window))}
        return dict(Suite(checks).run(tmp_path, Execution(1)))["test"]

    with monkeypatch.context() as patch:
        patch.setattr(folder, "__version__", "0.1.0")
        run("key-load")
    before = (tmp_path / "test/t.npy").read_bytes()
    assert run("first-prf").settings["window"] == "first-prf"
    assert (tmp_path / "test.0.1.0/t.npy").read_bytes() == before
    with pytest.raises(InputError, match="different settings"):
        run("key-load")


def test_a_level_takes_at_least_the_planned_traces():
    count, alone = (
        checks("accel", level="3")["signing-order-1"].experiment.traces,
        analysis.plan(level=3, n_samples=1818).traces,
    )
    assert alone < count < 1.2 * alone


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("device = 'x'", "name one thing"),
        ("target = 'accel'\nlevel = 5", "unknown level"),
        ("target = 'accel'\nlabels = 'x.npy'", "only to a set"),
        ("target = 'accel'\n[claims]\nordre = 1", "did you mean order"),
        ("target = 'accel'\n[claims]\nfaults = ['luck']", "claimed countermeasure"),
    ],
)
def test_a_bad_plan_is_refused(cli, tmp_path, text, cause):
    cli("evaluate", planned(tmp_path, text), "--out", tmp_path / "out").assert_error(2, cause)
    assert not (tmp_path / "out").exists()


def test_other_results_are_neither_replaced_nor_compared(cli, tmp_path, no_plots):
    path, other = stored(tmp_path / "a"), tmp_path / "other"
    cli("tvla", path, "--out", other)
    cli("evaluate", path, "--out", other).assert_error(2, "another command")
    cli("evaluate", path, "--compare", other, "--out", tmp_path / "o").assert_error(2, "not the result of")


def test_the_quick_level_gives_a_slow_target_fewer_faults():
    assert [checks(target)["faults-dual"].injections for target in ("accel", "cpu")] == [
        200,
        FEWEST_INJECTIONS,
    ]
