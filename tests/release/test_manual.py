"""What the docs and notebooks of the second release show is still there. test_programs.py runs the rest."""

import os
import sys
import tarfile
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from manual.pages import check_page, command_tree, run_page
from manual.test_pages import supply_stand_ins
from release.manual import as_page, check_python, options_of
from release.stored import DATA, read_data

with tarfile.open(DATA / "manual.tar.xz") as archive:
    PAGES = [name for name in archive.getnames() if name.endswith((".md", ".ipynb"))]


@pytest.mark.parametrize("name", PAGES)
def test_its_commands_imports_and_calls_exist(manual, name):
    page = as_page(manual / name)
    check_page(page)
    check_python(page)


def test_each_command_keeps_the_options_that_are_named_anywhere():
    now = options_of(command_tree())
    released = read_data("options.json")["options"]
    assert [
        (command, flag) for command in released for flag in released[command] if flag not in now[command]
    ] == []


@pytest.mark.long
@pytest.mark.parametrize("name", PAGES)
def test_it_runs(request, manual, name, tmp_path, monkeypatch, openssl):
    folders = [Path(sys.executable).parent, Path(openssl.path).parent, os.environ["PATH"]]
    monkeypatch.setenv("PATH", os.pathsep.join(map(str, folders)))
    monkeypatch.chdir(tmp_path)
    if name.endswith(".md"):
        request.getfixturevalue("capped")
    run_page(as_page(manual / name), supply_stand_ins)  # it asserts each status
    plt.close("all")


@pytest.mark.parametrize(
    ("shown", "error"),
    [
        ("```python\nfrom slhlab import slhdsa\nslhdsa.lost\n```", AttributeError),
        ("```python\nfrom slhlab import slhdsa\nslhdsa.keygen()\n```", TypeError),
        ("```python\nfrom slhlab import slhdsa\n```\nTry `slhdsa.keygen('a', lost=1)`.", TypeError),
    ],
)
def test_a_lost_name_or_keyword_is_noticed(shown, error):
    with pytest.raises(error):
        check_python(shown)
