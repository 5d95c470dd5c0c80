import json
import shutil
import textwrap
from pathlib import Path

import pytest

HERE = Path(__file__).parent
EXAMPLES = HERE.parents[2] / "examples" / "rtl"


@pytest.fixture
def examples(tmp_path):
    return Path(shutil.copytree(EXAMPLES, tmp_path / "examples"))


@pytest.fixture
def target(tmp_path, no_plots):
    """Writes a target file, and a driver whose body starts at line 2. The design is the multiplier's."""

    def write(body, **keys):
        (tmp_path / "driver.py").write_text(
            "def drive(dut, x):\n" + textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
        )
        table = {
            "top": "multiplier",
            "sources": [str(EXAMPLES / "multiplier.v")],
            "clock": "clk",
            "driver": "driver.py",
            "secret": {"a": 16},
            "public": {"b": 16},
        }
        lines = [
            f"{key} = " + json.dumps(value, separators=(", ", " = "))
            for key, value in (table | keys).items()
            if value is not None
        ]
        (path := tmp_path / "target.toml").write_text("\n".join(["[rtl]", *lines]))
        return path

    return write


@pytest.fixture
def tvla(cli, tmp_path, no_plots):
    folders = (tmp_path / f"out{i}" for i in range(100))
    return lambda target, *more: cli("tvla", "--target", target, "--out", next(folders), "--json", *more)
