"""What a user installs: the wheel's contents, and installs that work outside the checkout."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SHIPPED = ("analysis", "capture", "examples", "faults", "firmware", "rtl", "src/slhlab")


def run(*command, cwd, **environment):
    done = subprocess.run(command, cwd=cwd, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
    return done.stdout


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    folder = tmp_path_factory.mktemp("clone")
    run("git", "clone", "--quiet", ROOT, folder, cwd=ROOT)
    return folder


def build_wheel(source, out, **environment):
    pip = (sys.executable, "-m", "pip")
    run(*pip, "wheel", "--no-deps", "--no-build-isolation", "-w", out, source, cwd=out, **environment)
    return next(out.glob("*.whl"))


def test_the_wheel_holds_every_file_that_is_needed_at_run_time(clone, tmp_path):
    wheel = build_wheel(clone, tmp_path, SLHLAB_BUILD_ONLY="no extension")
    tracked = run("git", "ls-files", *SHIPPED, cwd=clone).split()
    expected = {f"slhlab/{name.removeprefix('src/slhlab/')}" for name in tracked if (clone / name).is_file()}
    assert {name for name in zipfile.ZipFile(wheel).namelist() if name.startswith("slhlab/")} == expected


def check_main_jobs(bin_folder, work):
    def slhlab(*arguments):
        command = (bin_folder / "slhlab", *arguments, "--json")
        return json.loads(run(*command, cwd=work, SLHLAB_CACHE=str(work.parent / "cache")))

    assert slhlab("tvla", "--target", "accel", "--traces", "2000", "--out", "tvla")["verdict"] == "leak"
    slhlab("capture", "--target", "cpu", "--schedule", "one-key", "--traces", "50", "--out", "set.zarr")
    assert slhlab("recover", "set.zarr")["confirmed"]
    sweep = slhlab("faults", "sweep", "--countermeasure", "none", "--injections", "50", "--out", "faults")
    assert sweep["exploitable"] > 0


@pytest.mark.long
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_runs_the_main_jobs_with_numpy_1_and_2(clone, tmp_path, source):
    run(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    bin_folder = tmp_path / "venv/bin"
    install = (bin_folder / "pip", "install", "--no-compile")
    run(
        *install, build_wheel(clone, tmp_path) if source == "wheel" else f"git+{clone.as_uri()}", cwd=tmp_path
    )
    for index, numpy in enumerate(["numpy>=2", "numpy==1.26.*"][: 2 if sys.version_info < (3, 13) else 1]):
        run(*install, numpy, "scipy", "matplotlib", "zarr", cwd=tmp_path)
        (work := tmp_path / f"work{index}").mkdir()
        check_main_jobs(bin_folder, work)
