"""A whole evaluation: its verdict against the claims, its files, and what it compares."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest

from slhlab import analysis
from slhlab.capture import Experiment
from slhlab.evaluate.evaluation import selection
from slhlab.evaluate.evaluation.plan import Plan
from slhlab.targets.soc.faults.levels import SocFaults

MARKUP = '<img src=x onerror="alert(1)">&\x01'


def stored(path, mean=0.0, spread=1.0, outlier=0.0):
    random = np.random.default_rng(0)
    labels, traces = random.integers(0, 2, 2000), random.normal(size=(2000, 30))
    traces[:, 7] = np.where(labels, mean + spread * traces[:, 7], traces[:, 7])
    traces[5] += outlier
    np.savez(path, traces=traces, labels=labels)
    return path.with_suffix(".npz")


def planned(folder, text):
    (folder / "plan.toml").write_text(text)
    return folder / "plan.toml"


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
    assert [checks(target)["faults-dual"].injections for target in ("accel", "cpu")] == [200, 50]
