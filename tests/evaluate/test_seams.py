"""A new kind of target, and a new check, each take one file."""

import subprocess
import sys
from dataclasses import dataclass

from slhlab.evaluate.check import Check, Suite
from slhlab.report.result import Result, leak_verdict
from slhlab.runner.workers import Execution
from slhlab.slhdsa import get_params
from slhlab.targets.lookup import find_target
from slhlab.targets.provenance import Provenance
from slhlab.targets.target import Setup, Target

TOY = """
import numpy as np
from slhlab.targets.target import Simulator, Target

class Weights(Simulator):
    n_samples = 4

    def record(self, inputs, advance):
        advance(len(inputs))
        rows = [[*each.message[:2], each.sk_seed[0].bit_count(), each.message[2]] for each in inputs]
        return np.array(rows, np.uint16)

class Toy(Target):
    names, engines = ("toy",), ("python",)

    def identity(self):
        return {"toy_sha256": "1"}

    def simulator(self, setup, engine):
        return Weights()
"""
MAIN = """
import sys, slhlab.targets, slhlab.cli
slhlab.targets.__path__.append(".")
sys.exit(slhlab.cli.main(sys.argv[1:]))
"""


def test_a_toy_target(tmp_path):
    (tmp_path / "toy.py").write_text(TOY)

    def slhlab(*arguments):
        return subprocess.run(
            [sys.executable, "-c", MAIN, *arguments], cwd=tmp_path, capture_output=True, text=True
        )

    found = slhlab("tvla", "--target", "toy", "--traces", "200", "--out", "out")
    assert found.stdout.startswith("Leak: toy") and "at sample 2," in found.stdout, found.stderr
    missing = slhlab("timing", "--target", "toy", "--out", "timing")
    assert (missing.returncode, missing.stderr) == (2, "error: toy does not show its timing\n")


@dataclass(frozen=True)
class AddressRegister(Check):
    target: Target

    def run(self, out, execution):
        setup = Setup(get_params("shake-128f"), self.target.window("key-load"))
        names = [each.name for each in self.target.inspector(setup).registers if "keypair" in each.name]
        return Result("Address registers", leak_verdict(bool(names)), ", ".join(names), Provenance(True))


class Opaque(Target):
    def identity(self):
        return {}

    def simulator(self, setup, engine):
        return None


def test_a_toy_check_runs_where_it_can(tmp_path):
    targets = [find_target("cpu"), find_target("accel"), Opaque("opaque")]
    results = dict(Suite({each.name: AddressRegister(each) for each in targets}).run(tmp_path, Execution()))
    assert [each.verdict.code for each in results.values()] == ["no-leak-detected", "leak", "not-run"]
    assert results["opaque"].summary == "opaque does not show its registers"
