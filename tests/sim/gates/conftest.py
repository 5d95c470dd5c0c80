import json
import textwrap
from itertools import count
from pathlib import Path

import pytest

HERE = Path(__file__).parent
_JOIN = (
    "def join(parts):\n    return parts[0] | join(parts[1:]) << len(parts[0]) if parts[1:] else parts[0]\n"
)


@pytest.fixture
def examples():
    return HERE.parents[2] / "examples" / "rtl"


@pytest.fixture
def gadget(tmp_path):
    """A target file whose driver has this body after its trigger. `join` makes one value of some shares."""

    def write(body, **keys):
        body = textwrap.indent("dut.trigger()\n" + textwrap.dedent(body).strip("\n"), "    ")
        (tmp_path / "driver.py").write_text(f"{_JOIN}def drive(dut, x):\n{body}\n")
        table = {"top": "gadgets", "sources": str(HERE / "gadgets.v"), "clock": "clk", "driver": "driver.py"}
        table |= {"secret": {"a": 1, "b": 1}} | keys
        lines = [f"{key} = " + json.dumps(value, separators=(", ", " = ")) for key, value in table.items()]
        (path := tmp_path / "target.toml").write_text("\n".join(["[rtl]", *lines]))
        return path

    return write


@pytest.fixture
def run(cli, tmp_path, no_plots):
    """A command on a target, with a new folder each time."""
    folders = (tmp_path / f"out{i}" for i in count())

    def command(name, target, *more):
        outcome = cli(*name.split(), "--target", target, "--out", next(folders), "--json", *more)
        assert outcome.status == 0, outcome.err
        return outcome.json

    return command
