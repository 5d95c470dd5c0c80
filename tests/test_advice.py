"""In a notebook, advice names Python's arguments."""

import ast
import inspect
import re

import pytest
from manual.pages import ROOT, command_tree
from release.manual import options_of

from slhlab import InputError, _advice, campaign, faults, slhdsa, traces
from slhlab._advice import in_python
from slhlab.campaign.faults import SignatureCheck, sweep
from slhlab.capture import Experiment
from slhlab.capture.bench import Bench
from slhlab.capture.preparing import Preparation
from slhlab.doubts import Doubt
from slhlab.evaluate.recovery.attack import RecoveryCheck
from slhlab.slhdsa.form import MessageForm
from slhlab.targets.faulting import FaultSpec

# These hold the options of other programs, or of commands that Python lacks.
NO_ADVICE = (
    "cli/",
    "paper/stored",
    "sim/synth",
    "sim/verilate.py",
    "sim/elaborate.py",
    "doctor.py",
    "capture/backends/glitching.py",
    "_advice.py",
)


@pytest.mark.parametrize(
    ("said", "expected"),
    [
        ("add --traces, or lower the noise", "add `traces=...`, or lower the noise"),
        ("choose a --window that holds work", "choose a `window=...` that holds work"),
        ("capture with --masks off, and test", "capture with `masks=False`, and test"),
        ("use --specific all.", 'use `test=SpecificTest("all")`.'),
        ("give --budget 128", "give `budget=128`"),
        ("with --injections N, which", "with `injections=...`, which"),
        ("as in --dtype int16", 'as in `dtype="int16"`'),
        ("a --window function:NAME", 'a `window="function:NAME"`'),
        ("use --bench clock-mhz=7.5", "use `Bench(clock_mhz=7.5)`"),
        ("give --key to grade each", "give `secret=...` to grade each"),
        ("align them with `tvla --align static`", 'align them with `align="static"`'),
        ("from `slhlab capture --schedule held`", 'from `capture(Experiment(schedule="held"))`'),
        ("find it with `slhlab timing`", "find it with `TimingCheck()`"),
    ],
)
def test_options_become_arguments(said, expected):
    assert in_python(said) == expected == in_python(expected)


@pytest.mark.parametrize(
    "text",
    [
        "run `slhlab bitstream --target accel`",
        "slhlab evaluate --target accel --out out",
        "by the command “slhlab tvla --target accel”.",
        "run GHDL with --fst or --vcd",
        "my --traces.npy and a--key and --target=riscv32",
    ],
)
def test_commands_and_the_names_of_files_stay_whole(text):
    assert in_python(text) == text


def test_errors_and_doubts_are_spelt_for_their_reader(monkeypatch):
    doubt = Doubt("few-traces", "too few", "add --traces")
    assert str(doubt) == "too few: add --traces"
    monkeypatch.setattr(_advice, "kernel_shell", lambda: "a kernel")
    assert str(doubt) == "too few: add `traces=...`"
    assert str(error := InputError("give --force")) == "give `overwrite=True`"
    assert not hasattr(error, "__notes__")


def test_each_spelling_names_a_real_argument():
    public = [
        getattr(module, name) for module in (campaign, faults, slhdsa, traces) for name in module.__all__
    ]
    public += [Experiment, Bench, Preparation, MessageForm, RecoveryCheck, SignatureCheck, FaultSpec, sweep]
    called = [each for each in public if inspect.isfunction(each) or hasattr(each, "__dataclass_fields__")]
    arguments = {name for each in called for name in inspect.signature(each).parameters}
    spelt = " ".join([*_advice._ARGUMENTS.values(), *(f"{name}(" for name in _advice._COMMANDS.values())])
    assert set(re.findall(r"(\w+)=", spelt)) <= arguments
    assert set(re.findall(r"(\w+)\(", spelt)) <= {getattr(each, "__name__", "") for each in public}


def test_every_option_in_a_message_has_a_spelling():
    ours, left = {flag for flags in options_of(command_tree()).values() for flag in flags}, []
    for path in (
        path for top in ("src/slhlab", "analysis", "capture", "faults") for path in (ROOT / top).rglob("*.py")
    ):
        if path.is_symlink() or any(f"/{part}" in f"/{path.relative_to(ROOT)}" for part in NO_ADVICE):
            continue
        nodes = list(ast.walk(ast.parse(path.read_text())))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        for node in nodes:
            if isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in docstrings:
                words = re.sub("`[^`]*`?", "", in_python(node.value))
                if len(node.value.split()) > 1:
                    left += [(path.name, flag) for flag in re.findall(r"--[a-z-]+", words) if flag in ours]
    assert not left, "add them to _advice.py"
