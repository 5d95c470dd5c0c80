"""Every public name, parameter, command and option of the first release is still there."""

import abc
import dataclasses
import enum
from typing import Protocol

import pytest
from release.interface import breaks, command_breaks, describe, describe_commands, describe_names
from release.stored import read_data

from slhlab import slhdsa
from slhlab.campaign import Execution, load_experiment
from slhlab.faults import make_sources
from slhlab.sim import copy_sources

RELEASED = read_data("names.json")


def test_names_and_parameters():
    assert breaks(RELEASED["names"], describe_names()) == []


def test_commands_and_options(cli):
    now = describe_commands(lambda *command: cli(*command, "--help").out)
    assert command_breaks(RELEASED["commands"], now) == []


def test_load_experiment_takes_each_keyword(tmp_path):
    """A signature with **options would promise nothing."""
    rtl, firmware = copy_sources(tmp_path)
    key = slhdsa.keygen("shake-192f", bytes(72))
    slhdsa.write_key_pair(key, tmp_path / "sk.pem")
    same = dict(target="masked", params="shake-192f", traces=7, window="sign", noise=1.5, seed=4)
    same |= dict(schedule="one-key", backend="verilator", rtl=rtl, firmware=firmware, leakage="weight")
    experiment, execution = load_experiment(
        **same, masks="off", key=str(tmp_path / "sk.pem"), fixed_key=None, workers=3, scheduler="elsewhere"
    )
    assert {name: getattr(experiment, name) for name in same} == same
    assert (experiment.masks, experiment.key, execution) == (False, key, Execution(3, "elsewhere"))

    (tmp_path / "run.toml").write_text('target = "accel"\ntraces = 9\nseed = 1\n')
    experiment, _ = load_experiment(tmp_path / "run.toml", traces=None, seed=2, fixed_key="random")
    assert (experiment.traces, experiment.seed, experiment.fixed_key) == (9, 2, "random")
    assert load_experiment(target="accel", backend="cw305", bench=["clock-mhz=20"])[0].bench.clock_mhz == 20


@pytest.mark.parametrize("level", ["hash", "rtl", "boot"])
def test_make_sources_takes_each_keyword(tmp_path, level):
    options = dict(params="shake-192f", seed=4, exhaustive=False, faults=2, double=None)
    if level == "hash":
        options |= dict(sites=("wots-step",), models=("zero",), into=("layer",), cache_size=2)
    else:
        options |= dict(sites=("u_cpu.*",), models=("flip",), target="masked", window="0:99", after=None)
        options |= dict(zip(("rtl", "firmware"), copy_sources(tmp_path), strict=True))
    (source,) = make_sources(level, ["layer-cache" if level == "hash" else "none"], **options)
    assert {name: getattr(source, name) for name in options} == options


@pytest.mark.parametrize(
    ("now", "cause"),
    [
        (lambda a, b=1, *, c=2: 0, None),
        (lambda a=0, b=1, c=2, d=3, *, e=4: 0, None),
        (lambda a, b=1, **options: 0, None),
        (lambda b, a=1, *, c=2: 0, "a is no longer parameter 1"),
        (lambda a, /, b=1, *, c=2: 0, "a is no longer parameter 1"),
        (lambda a, *, b=1, c=2: 0, "b is no longer parameter 2"),
        (lambda a, d=0, b=1, *, c=2: 0, "b is no longer parameter 2"),
        (lambda a, b, *, c=2: 0, "b has lost its default"),
        (lambda a, b=1, *, d=2: 0, "c is gone"),
        (lambda a, b=1, *, c=2, d: 0, "d is new and has no default"),
        (7, "can no longer be called"),
    ],
)
def test_a_changed_function_is_noticed(now, cause):
    found = breaks(describe("f", lambda a, b=1, *, c=2: 0), describe("f", now))
    assert cause in found[0] if cause else found == []


def test_a_changed_class_is_noticed():
    @dataclasses.dataclass
    class Old:
        kept: int
        lost: int = 0

        def __post_init__(self):
            self.derived = self.hidden = 0

        def method(self): ...
        def state(self): ...

        @property
        def size(self): ...

    class New(abc.ABC):
        def __init__(self, kept, lost=0):
            self.derived = 0

        def size(self):
            return 0

        @property
        def kept(self):
            return 0

        @abc.abstractmethod
        def more(self): ...

    assert breaks(describe("C", Old), describe("C", New)) == [
        "C: implementations now need more",
        "C.hidden is gone",
        "C.lost is gone",
        "C.method is gone",
        "C.size is no longer an attribute",
    ]


def test_changed_choices_and_protocols_are_noticed():
    class Small(Protocol):
        name: str

    class Larger(Small, Protocol):
        def open(self): ...

    assert breaks(describe("P", Small), describe("P", Larger)) == ["P: implementations now need open"]
    assert breaks(describe("T", ("a", "b")), describe("T", ("c", "a"))) == ["T has lost b"]
    old, new = enum.Enum("E", {"A": 1}), enum.Enum("E", {"A": 2})
    assert breaks(describe("E", old), describe("E", new)) == ["E has lost A=1"]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("--order 1|2|3", "--moment 1|2|3", "slhlab tvla --order is gone"),
        ("--fail-on-leak", "--fail-on-leak WHEN", "slhlab tvla --fail-on-leak needs a value"),
        ("  --help", "  --new N  [required]\n  --help", "slhlab tvla --new is required"),
        ("Arguments:\n", "Arguments:\n  MORE  [required]\n", "slhlab tvla takes other arguments"),
        ("  --help", "  --new N  Any.\n  --help", None),
    ],
)
def test_a_changed_command_is_noticed(old, new, cause):
    text = (
        "Usage: slhlab tvla [OPTIONS] [SET]\n\nArguments:\n  [SET]  Traces.\n\nOptions:\n"
        "  --out DIR  The folder.\n    [required]\n  --order 1|2|3  The moment.\n"
        "  --fail-on-leak  Exit with 1.\n  --help  Show this.\n"
    )
    released = describe_commands(lambda *_: text, ("tvla",))
    now = describe_commands(lambda *_: text.replace(old, new), ("tvla",))
    assert command_breaks(released, now) == ([cause] if cause else [])
