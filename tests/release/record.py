"""Wrote data/, which must not change: it is what the releases stored, and what their docs showed.

With FIRST a built checkout of efa725e and SECOND one of 285dbd0, from the folder above this one:

    PYTHONPATH=FIRST/src python -m release.record keys stored sources
    PYTHONPATH=SECOND/src python -m release.record second manual

For a new release, add files beside these: its manual, and an example of each format that it adds or changes.
"""

import contextlib
import io
import json
import re
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from release import outputs, second, stored

import slhlab
from slhlab import faults, slhdsa
from slhlab.cli import main
from slhlab.paper.stored.runs import condense
from slhlab.targets.soc.design import Design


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
    stored.relocate(Path(), packing=True)
    stored.pack(Path(), "stored.tar.xz")


def record_sources():
    shell("init own")
    stored.pack(Path("own"), "sources.tar.xz")
    for name, command in stored.SOURCE_RUNS.items():
        shell(f"{command} --backend verilator --out {name}")
    t = {name: np.load(f"{name}/t.npy").astype(np.float32) for name in stored.SOURCE_RUNS}
    np.savez_compressed(stored.DATA / "t.npz", **t)
    write("sources.json", {"provenance": Design("accel").provenance()})


def record_second():
    _write_inputs_of_second()
    for name, (command, amount, _) in (second.CAPTURES | second.CAMPAIGNS | second.SWEEPS).items():
        shell(f"{command} {amount} --out {name}")
    for name, command in (
        {name: each[0] for name, each in second.FINISHED.items()} | second.EVALUATIONS
    ).items():
        shell(f"{command} --out {name}")
    identities = {
        each: json.loads(shell(f"{each} --out project --json"))["identity"] for each in second.BITSTREAMS
    }
    sets = {name: stored.fingerprint(name) for name in second.CAPTURES}
    write("second.json", {"bitstreams": identities, "sets": sets})
    for unused in ("project", "own/firmware"):
        shutil.rmtree(unused)
    for report in Path().rglob("report.html"):  # those with plots are large
        if report.stat().st_size > 50_000:
            report.unlink()
    stored.relocate(Path(), packing=True)
    stored.pack(Path(), "second.tar.xz")


def _write_inputs_of_second():
    for command in ("init own", "init gates --template rtl", "init signer --template firmware"):
        shell(command)
    # No table of slhlab knows the hashes of this copy.
    for name, line in {
        "registers.toml": "# Mine",
        "cw305/cw305.xdc": "set_property CFGBVS VCCO [current_design]",
    }.items():
        with Path("own/rtl", name).open("a") as file:
            print(line, file=file)
    Path("plan.toml").write_text(second.PLAN)

    key = slhdsa.keygen(outputs.SMALL, stored.KEY_SEED)
    slhdsa.write_key_pair(key, "small", "small.pub")
    device = faults.FaultedSigner(key)
    Path("glitched").mkdir()
    for i in range(6):
        Path(f"glitched/{i}.msg").write_bytes(b"order %d" % i)
        Path(f"glitched/{i}.sig").write_bytes(device(slhdsa.encode_message(b"order %d" % i)))

    shell(f"keygen --params shake-128f --key-seed {stored.KEY_SEED.hex()} --key sk.pem --pub pk.pem")
    capture = "capture --workers 1 --schedule one-key --key sk.pem --window first-prf"
    shell(f"{capture} --target accel --traces 5 --out accel-victim.zarr")
    shell(f"{capture} --target cpu --traces 2 --out cpu-victim.zarr")


def record_manual():
    """Keep the users' docs, and for each command those of its options that they name anywhere."""
    from manual.pages import command_tree
    from release.manual import options_of

    root = Path(slhlab.__file__).parents[2]
    shutil.copy(root / "README.md", ".")
    for name in ("docs", "notebooks", "examples"):
        shutil.copytree(
            root / name, name, ignore=shutil.ignore_patterns("__pycache__", "*.png", "contributing.md")
        )
    text = "".join(path.read_text() for path in Path().rglob("*") if path.is_file())
    named = set(re.findall(r"--[\w-]+", text))
    write(
        "options.json",
        {"options": {c: sorted(named & each) for c, each in options_of(command_tree()).items()}},
    )
    stored.pack(Path(), "manual.tar.xz")


if __name__ == "__main__":
    for part in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            globals()[f"record_{part}"]()
