"""Every notebook runs at the quick size, and shows what its text says."""

import ast
import importlib
import re

import nbformat
import pytest
from manual.pages import ROOT, check_page
from nbclient import NotebookClient

FOLDER = ROOT / "notebooks"

# Patterns that must occur, in this order, in the text of each notebook's outputs.
FINDINGS = {
    "1-tour": [
        "image': True, b'another': False",
        r"PRF SK.seed 8,272",
        r"128f sign [^.]*? Agrees computed now",
    ],
    "2-cpu-leaks": [
        "The same t as ours: True",
        r"Simulated Leak \|t\|",
        "SHAKE verdict[^.]*? Agrees",
        "keccak_round at",
        "SK.seed recovered",
        "True",
    ],
    "3-accelerator": [
        r"Verdict[^.]*? Differs",
        "Keccak round 1",
        r"Stored, [\d,]+ traces: not computed now, but by the command .slhlab tvla --target accel",
        r"noise \d+ Leak [^a-z]* noise \d+ Leak 2,000 [34]\.\d+ ",
        "Fixed keys",
    ],
    "4-masking": [
        "no leak in 2,000 traces Agrees This run is smaller",
        r"Stored, [\d,]+ traces: not computed now, but by the command .slhlab tvla --target masked",
        "Shuffled labels no leak As expected",
        "Masks off a leak As expected",
        "Simulated No leak detected",
        "Public values a leak As expected",
    ],
    "5-thresholds": ["in which nothing leaks", r"7\.06", "level 4"],
    "6-faults": [
        "exploitable-valid",
        "The same as the lab's grade: True",
        r"none [\d ]+ Forged verify [\d ]+ Forged recompute [\d ]+ Not forged",
        "True",
        "Under none, verify, layer-cache and branch-cache, the signer does not withstand a single flip",
        "128f exploitable .{,30} Agrees",
        "Under recompute.{,13}, the signer does not withstand two flips",
    ],
    "7-cycles-and-area": [
        "shake-128f sign 4,903,978 .*? computed now",
        "Table 6",
        "slhlab synth",
        "Deepest stack",
    ],
    "8-your-traces": ["Nothing is wrong", "aligned Leak", "no board was used"],
    "9-your-firmware": [
        r"Simulated Leak \|t\|",
        r"keccak\.c:\d+",
        "SK.seed recovered: True",
        r"Leak Timing follows a secret .*? adapter\.c:\d+",
        "No leak detected",
    ],
    "10-your-rtl": ["No leak detected", r"Leak .*? b0\[\d\].*? b1\[\d\]", "No leak detected"],
    "11-faulty-signatures": ["No one-time key", "Exploitable", "The forgery verifies: True"],
    "12-one-skip": [
        "SK.seed recovered",
        r"round &lt; 24",
        "The signature verifies: True",
        "SK.seed",
        "does not withstand two skips .*? memcmp",
        "void release",
        "No exploitable fault found",
    ],
}
every_notebook = pytest.mark.parametrize("name", FINDINGS)


def read(name):
    return nbformat.read(FOLDER / f"{name}.ipynb", as_version=4)


def cells(notebook, kind):
    return [cell for cell in notebook.cells if cell.cell_type == kind]


def shown(output):
    data = output.get("data", {})
    return output.get("text") or data.get("text/html") or data.get("text/plain", "")


def test_no_notebook_is_left_out():
    assert sorted(path.stem for path in FOLDER.glob("*.ipynb")) == sorted(FINDINGS)


@every_notebook
def test_it_is_stored_clean_and_quick(name):
    notebook = read(name)
    nbformat.validate(notebook)
    code = cells(notebook, "code")
    assert not any(cell.outputs or cell.execution_count for cell in code)
    assert re.fullmatch(r"PAPER_SIZE = False  # .*", code[0].source)
    for cell in cells(notebook, "markdown"):
        check_page(cell.source)
        assert all((FOLDER / link).exists() for link in re.findall(r"\]\(([^)]+)\)", cell.source))
    assert "## Try it" in notebook.cells[-1].source


@every_notebook
def test_it_only_calls_the_public_library(name):
    tree = ast.parse("\n".join(cell.source for cell in cells(read(name), "code")))
    for node in ast.walk(tree):
        assert not isinstance(node, ast.FunctionDef | ast.ClassDef)
        if isinstance(node, ast.Import):
            assert node.names[0].name in ("numpy", "matplotlib.pyplot")
        assert not (isinstance(node, ast.Attribute) and node.attr.startswith("_"))
        if isinstance(node, ast.ImportFrom) and node.module != "dataclasses":
            assert node.module.startswith("slhlab")
            for each in node.names:
                if each.name not in importlib.import_module(node.module).__all__:
                    assert importlib.import_module(f"{node.module}.{each.name}").__all__


@every_notebook
def test_it_runs_and_finds_what_it_says(name, tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin
    client = NotebookClient(read(name), timeout=1200, resources={"metadata": {"path": tmp_path}})
    executed = client.execute()
    page = " ".join(shown(output) for cell in cells(executed, "code") for output in cell.outputs)
    assert "<img" in page or "<Figure" in page
    text = " ".join(re.sub(r"<(style|script)>.*?</\1>|<[^>]*>", " ", page, flags=re.S).split())
    for pattern in FINDINGS[name]:
        found = re.search(pattern, text)
        assert found, f"{pattern} is not in: {text}"
        text = text[found.end() :]
