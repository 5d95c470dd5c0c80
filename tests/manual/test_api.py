"""The API page is current, and has every name that the manual and the notebooks use."""

import ast
import inspect
import json
import pkgutil
import re
import runpy
from pathlib import Path

import matplotlib.axes
import numpy as np
import pytest
from manual.pages import ROOT, blocks

SCRIPT = runpy.run_path(str(ROOT / "scripts" / "api_page.py"))
PAGE = SCRIPT["PAGE"].read_text()

OF_OTHER_LIBRARIES = {
    name
    for kind in (str, bytes, int, list, dict, Path, np.ndarray, matplotlib.axes.Axes)
    for name in dir(kind)
}
DESCRIBED_ELSEWHERE = {"dut", "x", "block", "instruction"}
"""What the lab hands to a driver and to a fault model."""


def programs():
    for page in sorted((ROOT / "docs").rglob("*.md")):
        yield page.name, [block.code for block in blocks(page.read_text()) if block.language == "python"]
    for notebook in sorted((ROOT / "notebooks").glob("*.ipynb")):
        cells = json.loads(notebook.read_text())["cells"]
        yield notebook.name, ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]


def is_listed(module, name):
    """Whether the page has this submodule, or names this in the module's section."""
    section = PAGE.partition(f"\n## {module}\n")[2].partition("\n## ")[0]
    return f"\n## {module}.{name}\n" in PAGE or f"\n### {name}\n" in section or f"`{name}`" in section


def missing_names(code):
    nodes, modules, foreign, missing = list(ast.walk(ast.parse(code))), {}, set(DESCRIBED_ELSEWHERE), set()
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and node.module.startswith("slhlab"):
            for each in node.names:
                if not is_listed(node.module, each.name):
                    missing.add(f"{node.module}.{each.name}")
                elif inspect.ismodule(found := pkgutil.resolve_name(f"{node.module}.{each.name}")):
                    modules[each.asname or each.name] = found.__name__
        elif isinstance(node, ast.Import | ast.ImportFrom):
            foreign |= {each.asname or each.name for each in node.names}
    for node in nodes:
        if (
            not isinstance(node, ast.Attribute)
            or re.split(r"\W", owner := ast.unparse(node.value))[0] in foreign
        ):
            continue
        if owner in modules:
            known = is_listed(modules[owner], node.attr)
        else:
            known = node.attr in OF_OTHER_LIBRARIES or re.search(rf"`\.?{node.attr}[`(]", PAGE)
        if not known:
            missing.add(f"{owner}.{node.attr}")
    return missing


def test_the_page_is_current():
    assert SCRIPT["page"]() == PAGE, "run python scripts/api_page.py"
    assert SCRIPT["UNDOCUMENTED"] not in PAGE


def test_every_name_in_use_is_on_the_page():
    missing = {name: missing_names("\n".join(parts)) for name, parts in programs()}
    assert {name: names for name, names in missing.items() if names} == {}


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("from slhlab.capture import Schedule", "slhlab.capture.Schedule"),
        ("from slhlab.runner.loop import run_shards", "slhlab.runner.loop.run_shards"),
        ("from slhlab import slhdsa\nslhdsa.read_secret_key", "slhdsa.read_secret_key"),
        ("result.as_keys()", "result.as_keys"),
    ],
)
def test_a_private_name_is_caught(code, name):
    assert missing_names(code) == {name}
