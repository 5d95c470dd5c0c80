"""The commands of README.md and docs/ exist, and run. pages.py describes the comments that steer this."""

import os
import re
import sys
from pathlib import Path

import matplotlib.figure
import numpy as np
import pytest
from manual.pages import ROOT, check_command, check_page, command_tree, commands, run_page

from slhlab import ToolError
from slhlab.slhdsa.openssl import find_openssl
from slhlab.traces import StoreWriter, convert, open_traces

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())

LABELS = np.arange(40, dtype=np.uint8) % 2
TRACES = np.random.default_rng(0).normal(LABELS[:, None] / 50, 0.05, (40, 2500)).astype(np.float32)


def measured(path):
    keys = [bytes([i * label] * 16) for i, label in enumerate(LABELS.tolist())]
    with StoreWriter(store := path.with_name(f".{path.name}.zarr"), {}) as writer:
        writer.append(TRACES, labels=LABELS, fields={"keylist": keys})
    with open_traces(store) as traces:
        convert(traces, path)


def exports(path):
    path.mkdir()
    for i, trace in enumerate(TRACES):
        np.savetxt(path / f"trace{i:02}.csv", trace[:100])


# What a page may take the reader to have.
STAND_INS = {
    "image.bin": lambda path: path.write_bytes(b"an image"),
    "evil.bin": lambda path: path.write_bytes(b"another image"),
    "scope.trs": measured,
    "capture.cwp": measured,
    "scope_exports": exports,
    "classes.npy": lambda path: np.save(path, LABELS),
    "labels.csv": lambda path: np.savetxt(path, LABELS, "%d"),
}


def supply_stand_ins(block):
    for name, make in STAND_INS.items():
        if name in block.code and not Path(name).exists():
            make(Path(name))


@pytest.fixture
def run(tmp_path, monkeypatch, capped):
    folders, missing = [Path(sys.executable).parent], []
    try:
        folders.append(Path(find_openssl().path).parent)
    except ToolError:
        missing.append("openssl")
    monkeypatch.setenv("PATH", os.pathsep.join([*map(str, folders), os.environ["PATH"]]))
    monkeypatch.chdir(tmp_path)
    # Drawing would take most of the time. test_reports.py and the notebooks do draw.
    monkeypatch.setattr(matplotlib.figure.Figure, "savefig", lambda *_, **__: None)
    return lambda text: run_page(text, supply_stand_ins, missing)


def is_slow(page):
    """These repeat, on software signers and in long windows, what other tests run."""
    return page.parent.name == "results" or page.name == "firmware.md"


@every_page
def test_the_page_runs(page, run):
    check_page(page.read_text())
    if not is_slow(page):
        run(page.read_text())


@pytest.mark.long
@pytest.mark.parametrize("page", [*filter(is_slow, PAGES)], ids=lambda page: page.name)
def test_a_slow_page_runs(page, run):
    run(page.read_text())


def links(page):
    """The file and the anchor of each link within the project."""
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)]*)\)", page.read_text()):
        yield ((page.parent / name).resolve() if name else page), anchor


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@every_page
def test_the_links_and_paths_of_the_page_lead_somewhere(page):
    assert [(to, at) for to, at in links(page) if not to.exists() or (at and at not in anchors(to))] == []
    paths = re.findall(r"`((?:src|tests|rtl|firmware|docs|scripts)/[\w./-]*)`", page.read_text())
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_readme_leads_to_every_page():
    assert set(PAGES[1:]) - {to for to, _ in links(PAGES[0])} == set()


def test_every_doubt_is_explained():
    makers = {"src": "Doubt", "capture": "Doubt", "faults": "Doubt", "analysis": "Defect"}
    codes = {
        code
        for folder, maker in makers.items()
        for path in (ROOT / folder).rglob("*.py")
        for code in re.findall(rf'\b{maker}\(\s*"([\w-]+)"', path.read_text())
    }
    assert {"drift", "no-secret"} <= codes
    explained = (ROOT / "docs" / "reference" / "verdicts.md").read_text()
    assert {code for code in codes if f"| `{code}` |" not in explained} == set()


def test_the_examples_of_the_help_texts_exist():
    pending, examples = [command_tree()], []
    while pending:
        command = pending.pop()
        pending += getattr(command, "commands", {}).values()
        examples += re.findall(r"^\s+(slhlab .*)", (command.help or "").replace("\\\n", " "), re.M)
    assert len(examples) > 20
    for example in examples:
        for _, words in commands(example):
            check_command(words)


def block(code, comment="", language="sh"):
    return (f"<!-- {comment} -->\n" if comment else "") + f"```{language}\n{code}\n```\n"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (block("slhlab tlva --out x", "not run: a board"), "no command tlva"),
        (block("true && slhlab faults sweep \\\n  --glich clock --backend cw305"), "no option --glich"),
        (block("make dmeo"), "no make target"),
        (block("pip install 'slhlab[benhc]'"), "no extra"),
        (block("true", "not rnu: a typo"), "bad comment"),
        (block("true", "not run"), "bad comment"),
        ("Run `slhlab plan --trcaes 10`.", "no option --trcaes"),
    ],
)
def test_a_wrong_name_is_caught(text, cause):
    with pytest.raises(AssertionError, match=cause):
        check_page(text)


def test_a_wrong_import_is_caught_even_where_nothing_runs():
    with pytest.raises(ImportError):
        check_page(block("from slhlab.campaign import tlva", "not run: slow", "python"))


@pytest.mark.parametrize(
    "text", [block("slhlab info absent.zarr\ntrue"), block("false | true"), block("true", "exits: 1")]
)
def test_a_wrong_status_is_caught(text, run):
    with pytest.raises(AssertionError, match="status"):
        run(text)


def test_blocks_share_a_folder_and_are_capped(run):
    page = [
        block('target = "accel"\ntraces = 1_000_000', "file: run.toml", "toml"),
        block("slhlab capture run.toml --out a.zarr  # a comment\nslhlab bench\nmake clean"),
        block("slhlab info absent.zarr", "exits: 2"),
        block("false", "not run: it fails"),
        block("from slhlab.traces import open_traces", language="python"),
        block("assert open_traces('a.zarr').n_traces == 100", language="python"),
    ]
    assert run("\n".join(page)) == 4
