"""Targets offer capabilities and checks ask for them, so a new one of either takes one file."""

from dataclasses import dataclass, replace
from pathlib import Path

import pytest
from evaluate.every_check import run_every_check
from evaluate.toy_target import Toy
from faults.fault_support import SMALLEST

from slhlab.campaign import Execution, ProbingCheck, TimingCheck, tvla
from slhlab.capture import Experiment
from slhlab.catalog.leakage_models import LEAKAGE_MODELS, RegisterModel
from slhlab.evaluate.check import Check, Cost, Suite
from slhlab.report.coverage import Coverage
from slhlab.report.result import Result, leak_verdict
from slhlab.targets.capabilities import Registers
from slhlab.targets.provenance import Provenance

EXAMPLES = Path(__file__).parents[2] / "examples"
ALL = {"tvla", "keys", "specific", "flip-flops", "timing", "probing", "recovery", "faults"}


def test_a_toy_target_gets_a_whole_evaluation(cli, tmp_path, no_plots):
    result = cli("evaluate", "--target", Toy.names[0], "--out", tmp_path, "--json").json
    verdicts = {each["name"]: each["verdict"] for each in result["tests"]}
    assert (result["verdict"], verdicts["run-order-1"], verdicts["faults-own"]) == ("leak", "leak", "wrong")
    assert result["not_run"][0]["reason"] == "toy does not show its timing"
    assert cli("faults", "inject", tmp_path / "faults-own", "--row", 3, "--json").json["matches_row"]
    cli("timing", "--target", "toy", "--out", tmp_path / "t").assert_error(2, "toy does not show its timing")


# tests/capture/bench/test_own_board.py does the same for a board.
@pytest.mark.parametrize(
    ("target", "settings", "lacks"),
    [
        ("accel", {"params": SMALLEST}, set()),
        (EXAMPLES / "firmware/tiny.toml", {}, {"probing"}),
        (EXAMPLES / "rtl/multiplier.toml", {}, {"specific", "recovery"}),
        ("toy", {}, ALL - {"tvla", "keys", "faults"}),
    ],
    ids=["built-in", "firmware", "rtl", "toy"],
)
def test_every_check_gives_a_result_or_a_reason(tmp_path, no_plots, capped, target, settings, lacks):
    assert run_every_check(Experiment(target, traces=80, **settings), tmp_path) == ALL - lacks


@pytest.mark.parametrize(("command", "check"), [("probe", ProbingCheck), ("timing", TimingCheck)])
def test_a_check_with_its_defaults_does_what_its_command_does(cli, tmp_path, command, check):
    target = EXAMPLES / "rtl/multiplier.toml"
    printed = cli(command, "--target", target, "--out", tmp_path / "cli", "--json")
    result = check(Experiment(target)).run(tmp_path / "api")
    assert (tmp_path / "api/result.json").read_text() == printed.out and result.verdict == "leak"


@dataclass(frozen=True)
class AddressRegister(Check):
    experiment: Experiment

    def plan(self):
        self.experiment.subject.get(Registers)
        return Cost(1)

    def _run(self, out, execution):
        inspector = self.experiment.subject.get(Registers).inspector(self.experiment.setup)
        names = [each.name for each in inspector.registers if "keypair" in each.name]
        return Result(
            title="Address registers",
            verdict=leak_verdict(bool(names)),
            summary=", ".join(names),
            coverage=Coverage(),
            provenance=Provenance(True),
        )


def test_a_toy_check_runs_where_it_can(tmp_path):
    checks = {name: AddressRegister(Experiment(name, window="key-load")) for name in ("cpu", "accel", "toy")}
    results = dict(Suite(checks).run(tmp_path, Execution()))
    assert [each.verdict for each in results.values()] == ["no-leak-detected", "leak", "not-run"]
    assert results["toy"].summary == "toy does not show its registers"


def test_a_leakage_model_is_one_line(tmp_path, no_plots, monkeypatch):
    monkeypatch.setitem(
        LEAKAGE_MODELS, "rises", RegisterModel("rises", lambda before, after: ~before & after)
    )
    experiment = Experiment(EXAMPLES / "rtl/careless.toml", traces=2000)
    toggles, rises = (
        tvla(replace(experiment, leakage=name), tmp_path / name).assessment.leaks[0]
        for name in ("toggles", "rises")
    )
    assert rises.details["registers"][0]["name"] == "g_careless.bus_q"
    ratio = rises.details["registers"][0]["difference"] / toggles.details["registers"][0]["difference"]
    assert ratio == pytest.approx(0.5, abs=0.1)
