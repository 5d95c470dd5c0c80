"""Wrote data/, which must not change: it is what release 0.1.0 (commit efa725e) offered and stored.

With RELEASE a built checkout of that commit, from the folder above this one:

    PYTHONPATH=RELEASE/src python -m release.record names keys stored sources
"""

import contextlib
import dataclasses
import io
import json
import shlex
import sys
import tempfile
from pathlib import Path

import numpy as np
from release import interface, outputs, stored

from slhlab import faults
from slhlab.campaign.stored import condense
from slhlab.capture import Experiment
from slhlab.cli import main
from slhlab.sim import Design


def run(*words):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert main(list(words)) == 0, words
    return printed.getvalue()


def shell(command):
    return run(*shlex.split(command))


def write(name, tables):
    """As JSON, with one line for each entry of each table."""
    parts = [
        f"{json.dumps(title)}: {{\n"
        + ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in table.items())
        + "\n}"
        for title, table in tables.items()
    ]
    (stored.DATA / name).write_text("{\n" + ",\n".join(parts) + "\n}\n")


def record_names():
    def fields(*kinds):
        return dict.fromkeys(field.name for kind in kinds for field in dataclasses.fields(kind))

    names = interface.describe_names()
    for name, keywords in {
        "slhlab.campaign.load_experiment": [*fields(Experiment), "workers", "scheduler"],
        "slhlab.faults.make_sources": fields(faults.HashSource, faults.RtlSource, faults.BootSource),
    }.items():
        spelt = ", ".join(f"{keyword}=" for keyword in keywords if keyword != "countermeasure")
        names[name]["parameters"] = names[name]["parameters"].replace("**options", f"*, {spelt}")
    write(
        "names.json", {"names": names, "commands": interface.describe_commands(lambda *c: run(*c, "--help"))}
    )


def record_keys():
    for file, names in {
        "keys.json": outputs.RUNS.keys() - outputs.LONG,
        "long-keys.json": outputs.LONG,
    }.items():
        found = {}
        for name in sorted(names):
            Path(name).mkdir()
            with contextlib.chdir(name):
                found |= outputs.describe_runs(name, run)
        write(file, found)


def record_stored():
    Path("image.bin").write_bytes(b"an image")
    for kind in stored.KEY_FORMATS:
        files = f"--format {kind} --key sk.{kind} --pub pk.{kind}"
        shell(f"keygen --params shake-128f --key-seed {stored.KEY_SEED.hex()} {files}")
    shell(f"keygen --params {outputs.SMALL} --key-seed {stored.KEY_SEED.hex()} --key small --pub small.pub")
    shell("sign --key small --in image.bin --sig image.sig --deterministic --context firmware")
    for name, (command, amount, _) in (stored.CAPTURES | stored.CAMPAIGNS | stored.SWEEPS).items():
        shell(f"{command} {amount} --out {name}")
    shell(stored.ON_SET)
    shell("align noisy.zarr aligned.zarr --max-shift 3")
    for kind in stored.EXPORTS:
        shell(f"convert one-key.zarr export.{kind}")
    condense("tvla", "stored-run.json")
    sets = [*stored.CAPTURES, "aligned.zarr", *(f"export.{kind}" for kind in stored.EXPORTS)]
    write("sets.json", {name: stored.fingerprint(name) for name in sets})
    for report in Path().rglob("report.html"):  # large, and never read
        report.unlink()
    stored.move_checkpoint(Path(), packing=True)
    stored.pack(Path(), "stored.tar.xz")


def record_sources():
    shell("init own")
    stored.pack(Path("own"), "sources.tar.xz")
    for name, command in stored.SOURCE_RUNS.items():
        shell(f"{command} --backend verilator --out {name}")
    t = {name: np.load(f"{name}/t.npy").astype(np.float32) for name in stored.SOURCE_RUNS}
    np.savez_compressed(stored.DATA / "t.npz", **t)
    write("sources.json", {"provenance": Design("accel").provenance()})


if __name__ == "__main__":
    for part in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            globals()[f"record_{part}"]()
