"""Every lesson runs at the quick size, shows what its text says, and can be read in a real JupyterLab."""

import ast
import builtins
import html
import importlib
import re

import nbformat
import pytest
from manual.lab import started
from manual.pages import ROOT, blocks, check_page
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
        r"Simulated · Full report Leak \|t\|",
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
        r"noise \d+: SK.\w+ leaks with the public inputs held",
        "Fixed keys",
    ],
    "4-masking": [
        "no leak in 2,000 traces Agrees This run is smaller",
        r"Stored, [\d,]+ traces: not computed now, but by the command .slhlab tvla --target masked",
        "Shuffled labels no leak As expected",
        "Masks off a leak As expected",
        "Simulated · Full report No leak detected",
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
    "8-your-traces": [
        "Nothing is wrong",
        r"as captured Inconclusive [\d,. ]+ aligned Leak",
        "as captured, why it has no verdict: [^:]*misaligned",
        r'align="static" \. A leak grows',
        "no board was used",
    ],
    "9-your-firmware": [
        r"Simulated · Full report Leak \|t\|",
        r"keccak\.c:\d+",
        "SK.seed recovered: True",
        r"Leak Timing follows a secret .*? adapter\.c:\d+",
        "No leak detected",
    ],
    "10-your-rtl": [
        "No leak detected",
        r"Leak .*? (b0\[\d\], b1|b1\[\d\], b0)\[\d\] masked_and\.v:\d",
        "No leak detected",
        r"plain PRF unit.*? Leak \|t\|",
        "'plain': True, 'masked': False, 'masks-off': True",
        "SK.seed recovered",
        "round_q.*? seed-recovered because .*?one round of Keccak The faulty signature verifies: True",
        "withstands every single flip",
        "but not two.*?alarm_o",
    ],
    "11-faulty-signatures": ["No one-time key", "Exploitable", "The forgery verifies: True"],
    "12-one-skip": [
        "SK.seed recovered",
        r"round < 24; round\+\+\) \{ \d+ seed-recovered",
        r"The signature verifies after skip:at=\d+: True",
        "SK.seed follows from signature 1, and gives PK.root",
        r"single skips tried, but not two.*?memcmp\(draft, second, SIGNATURE_BYTES\)\) \d+ exploitable",
        "void release",
        "No exploitable fault found .*? pairs of skips tried",
    ],
}
# A pattern for the output of each exercise's solution.
SOLVED = {
    "1-tour": ["Predicted: 17424 .* PRF SK.seed 17,424", r"\['PRF_msg', 'H_msg', 'PRF', .* Red calls"],
    "2-cpu-leaks": [r"\|t\| reaches 4\.\d", r"Predicted: 1\d\. Found: 1\d\."],
    "3-accelerator": [
        r"Leak 36,000 ([6-9]|1\d)\.",
        "leaks with the public inputs held.*usual test misses that",
    ],
    "4-masking": ["Keccak round 1", "Inconclusive .* nothing that was tested .* choose a window="],
    "5-thresholds": [r"that is 1\d% smaller", r"1: 4\.4\d, 2: 4\.5\d"],
    "6-faults": [r"from 2\^-3\d\.\d to 2\^-2\d", "Outcome: invalid Reused key: None"],
    "7-cycles-and-area": [r"(shake-\w+: [23]\d\.\d cycles a call ?){6}", r"takes 2\.\d times"],
    "8-your-traces": [r"trigger=0.2 Inconclusive [\d,. ]+ trigger=0 Leak", "clipping: .* at 255"],
    "9-your-firmware": [r"slhlab_load_key at adapter\.c:1[23]", r"keccak_round at keccak\.c"],
    "10-your-rtl": [
        r"Leak .* y\d\[\d\], into y\d .*cross\d_q",
        r"order 2 .*? Leak \d+ of [\d,]+ probes and pairs",
        "With glitches: Leak .* values, .*? No leak detected",
        r"plain Leak .* duplicated Leak",
        "Exploitable faults (?!.*SK.seed follows from)",
    ],
    "11-faulty-signatures": [
        r"Faults signature place .* layer 20",
        r"Exploitable (\d+) of \1 signatures verify",
        "Inconclusive .* 3.sig was skipped",
    ],
    "12-one-skip": [
        r"i < bytes; i\+\+\) \d+ exploitable",
        "SK.seed recovered",
        "The verifier does not withstand a single skip",
    ],
}
MOST_OUTPUTS = 3  # of a cell: what it prints, the emptied display of its progress, and its result
every_notebook = pytest.mark.parametrize("name", FINDINGS)


def read(name):
    return nbformat.read(FOLDER / f"{name}.ipynb", as_version=4)


def cells(notebook, kind):
    return [cell for cell in notebook.cells if cell.cell_type == kind]


def shown(output):
    data = output.get("data", {})
    if markup := data.get("text/html"):
        return html.unescape(re.sub(r"<(style|script)>.*?</\1>|<[^>]*>", " ", markup, flags=re.S))
    return output.get("text") or data.get("text/plain", "")


def text_of(some):
    return " ".join(word for cell in some for output in cell.outputs for word in shown(output).split())


def solutions(notebook):
    return [nbformat.v4.new_code_cell(block.code) for block in blocks(notebook.cells[-1].source)]


def names(source):
    """Those that this code reads, and those that it sets."""
    nodes = list(ast.walk(ast.parse(source)))
    own = {
        n.id
        for each in nodes
        if isinstance(each, ast.comprehension)
        for n in ast.walk(each.target)
        if isinstance(n, ast.Name)
    }
    read, written = (
        {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, how)} - own
        for how in (ast.Load, ast.Store)
    )
    return read, written | {n.asname or n.name for n in nodes if isinstance(n, ast.alias)}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("lessons")


@pytest.fixture(scope="module")
def lab(browser, root, tmp_path_factory):
    with started(browser, root, tmp_path_factory.mktemp("jupyter")) as opened:
        yield opened


def assert_readable(lab):
    """Look at the open notebook in both themes, and close it."""
    outputs = lab.outputs()
    lab.close()
    assert [flaw for cell in outputs for flaw in cell["flaws"]] == []
    assert 0 < max(cell["count"] for cell in outputs) <= MOST_OUTPUTS
    assert not [cell["text"] for cell in outputs if re.search("Error|No such comm|Warning:", cell["text"])]
    return outputs


def test_no_notebook_is_left_out():
    assert sorted(path.stem for path in FOLDER.glob("*.ipynb")) == sorted(FINDINGS) == sorted(SOLVED)


@every_notebook
def test_it_is_stored_clean_and_quick(name):
    notebook = read(name)
    nbformat.validate(notebook)
    code = cells(notebook, "code")
    assert not any(cell.outputs or cell.execution_count for cell in code)
    assert re.fullmatch(r"# True .*\nPAPER_SIZE = False", code[0].source)
    for cell in cells(notebook, "markdown"):
        check_page(cell.source)
        prose = re.sub("```.*?```", "", cell.source, flags=re.S)
        assert all((FOLDER / link).exists() for link in re.findall(r"\]\(([^)]+)\)", prose))
    assert "## Try it" in notebook.cells[-1].source


@every_notebook
def test_it_only_calls_the_public_library(name):
    tree = ast.parse("\n".join(cell.source for cell in [*cells(read(name), "code"), *solutions(read(name))]))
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
def test_each_exercise_has_a_solution_that_needs_no_other_and_spoils_nothing(name):
    notebook = read(name)
    exercises = re.findall(r"^\d\. ", notebook.cells[-1].source, re.M)
    assert len(exercises) == len(solutions(notebook)) == len(SOLVED[name])
    _, of_the_lesson = names("\n".join(cell.source for cell in cells(notebook, "code")))
    for solution in solutions(notebook):
        needed, written = names(solution.source)
        assert needed <= written | of_the_lesson | set(dir(builtins))
        assert not written & of_the_lesson


@every_notebook
def test_it_runs_and_finds_what_it_says(name, root, tmp_path, monkeypatch, request):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin
    notebook = read(name)
    own, solved = cells(notebook, "code"), solutions(notebook)
    notebook.cells += solved
    (folder := root / name).mkdir()
    NotebookClient(notebook, timeout=1200, resources={"metadata": {"path": folder}}).execute()
    assert re.search("<img|<Figure|<table class=.listing", str([cell.outputs for cell in own]))
    text = text_of(own)
    for pattern in FINDINGS[name]:
        found = re.search(pattern, text)
        assert found, f"{pattern} is not in: {text}"
        text = text[found.end() :]
    for solution, pattern in zip(solved, SOLVED[name], strict=True):
        assert re.search(pattern, text_of([solution])), text_of([solution])
    for output in (output for cell in own + solved for output in cell.outputs):
        assert output.get("name") != "stderr", output.text
        assert not re.search(r" --[a-z]", re.sub("“slhlab .*?”", "", shown(output)))  # a stored run's origin
        if output.output_type == "display_data":  # a plot, or what the display of progress has left
            assert not output.data or "image/png" in output.data, shown(output)
    assert all(path.parent.name == "scratch" for path in folder.glob("out/*/*/*"))

    lab = request.getfixturevalue("lab")  # only now, since it skips where there is no browser
    lab.open_as_run(notebook, folder / "lesson.ipynb")
    outputs = assert_readable(lab)
    assert name != "3-accelerator" or max(cell["links"] for cell in outputs) == 3  # one for each key


def test_a_lesson_runs_in_jupyterlab_and_reopens_clean(lab):
    nbformat.write(read("1-tour"), path := lab.root / "tour.ipynb")
    lab.open(path, kernel=True)
    lab.start_all()
    lab.finish_and_save()
    live = assert_readable(lab)
    assert "8,272" in text_of(cells(nbformat.read(path, as_version=4), "code"))
    assert "widget" not in path.read_text()
    lab.open(path)
    assert assert_readable(lab) == live


def test_progress_is_one_display_that_leaves_only_its_notes(lab):
    code = """
import os, time
from slhlab._progress import note, progress, show_step
note("Resuming: add --traces")
for _ in range(3000):
    show_step("A step")
    with progress("short", 1) as advance:
        advance(1)
with progress("<b>long", 10) as advance:
    advance(4)
    while not os.path.exists("seen"):
        time.sleep(0.05)
"""
    notebook = read("1-tour")
    notebook.cells = [nbformat.v4.new_code_cell(code)]
    nbformat.write(notebook, path := lab.root / "progress.ipynb")
    lab.open(path, kernel=True)
    lab.start_all()
    bar = 'looks.panel.node.querySelector(\'progress[value="4"][max="10"]\')'
    beside = lab.run(f"looks.until(() => {bar}).then(() => {bar}.parentElement.textContent)")
    (lab.root / "seen").touch()
    lab.finish_and_save()
    assert "<b>long: 4 of 10, about" in beside
    for cell in assert_readable(lab):
        assert (cell["count"], cell["text"].strip()) == (1, "Resuming: add `traces=...`")


def test_each_kind_of_flaw_is_noticed_in_jupyterlab(lab):
    markup = f'<p style="color: black">black</p><div class="scroll" style="overflow: auto">{"w" * 500}</div>'
    outputs = [
        nbformat.v4.new_output(
            "display_data", {"text/html": f'{markup}<a href="lost.html">link</a><progress>'}
        ),
        nbformat.v4.new_output("stream", name="stderr", text="a note"),
    ]
    notebook = read("1-tour")
    notebook.cells = [nbformat.v4.new_code_cell(outputs=outputs)]
    lab.open_as_run(notebook, lab.root / "flawed.ipynb")
    kinds = [{flaw.partition(":")[0] for flaw in cell["flaws"]} for cell in lab.outputs()]
    lab.close()
    assert kinds[0] ^ kinds[1] == {"too faint"}
    assert kinds[0] & kinds[1] == {"too wide", "dead link", "a bar is left", "red"}
