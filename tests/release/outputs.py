"""Small runs of every command, and the keys of what they print and write."""

import csv
import json
import shlex
import subprocess
from pathlib import Path

import numpy as np

SMALL = "shake:n=16,h=2,d=2,a=2,k=2"
SIGNED = "--in image.bin --sig image.sig"
ACCEL = "--target accel --workers 1"
SWEEP = f"faults sweep --params {SMALL} --workers 1"

# Each list runs in one folder, in order. A command's `--out` is looked into as well.
RUNS = {
    "signing": [
        f"keygen --params {SMALL} --key sk.pem --pub pk.pem --key-seed {'01' * 48}",
        f"keygen --params {SMALL} --key sk2.pem --pub pk2.pem --target accel",
        f"sign --key sk.pem {SIGNED} --target accel --deterministic",
        f"sign --key sk.pem {SIGNED} --deterministic",
        f"verify --pub pk.pem {SIGNED}",
        f"verify --pub pk.pem {SIGNED} --target accel",
        f"boot --pub pk.pem {SIGNED}",
        "faults forge --key sk.pem --in image.bin --sig forged.sig",
        "run program.elf",
    ],
    "tools": [
        "doctor",
        "init own",
        "plan --effect 0.1 --samples 1000",
        "plan --level 3",
        "bitstream --target accel --project-only --out project",
        f"bench --params {SMALL} --target accel --only hardware --only host",
    ],
    "tvla": [
        f"tvla {ACCEL} --traces 400 --out plain",
        f"tvla {ACCEL} --traces 200 --fixed-keys 2 --out keys",
    ],
    "further tests": [
        f"tvla {ACCEL} --traces 400 --specific prf-output --out specific",
        f"tvla {ACCEL} --traces 100 --flip-flops hash.keccak --out flip-flops",
        f"tvla {ACCEL} --traces 200 --bivariate 0:20 --out pairs",
    ],
    "stored sets": [
        f"capture {ACCEL} --traces 400 --noise 2 --out set.zarr",
        "info set.zarr",
        "info traces.npy --labels labels.npy --quick",
        "tvla set.zarr --workers 1 --out stored",
        "tvla traces.npy --labels labels.npy --workers 1 --out foreign",
        "convert set.zarr set.npz",
        "align set.zarr aligned.zarr",
        "calibrate set.zarr --traces 100",
        "calibrate set.zarr --traces 400 --target accel",
    ],
    "recovery": [
        f"keygen --key sk.pem --pub pk.pem --params shake-128f --key-seed {'02' * 48}",
        f"capture {ACCEL} --traces 150 --schedule one-key --key sk.pem --out victim.zarr",
        "recover victim.zarr --key sk.pem --out recovered",
    ],
    "faults": [
        f"{SWEEP} --countermeasure none,verify --injections 40 --out hash",
        "faults inject hash --row 0",
        f"faults inject --params {SMALL} --fault wots-step:layer=0,leaf=0,chain=5,step=7,bit=9 --save replay",
        f"{SWEEP} --level rtl --injections 20 --out rtl",
        f"{SWEEP} --level boot --injections 4 --out boot",
    ],
    "demo": ["demo --workers 1 --out demo"],
    "reproduce": ["reproduce --workers 1 --out reproduce"],
    "synth": ["synth --target masked"],
    "bench": ["bench --only simulator --only model --only ttest --only faults"],
}
LONG = {"demo", "reproduce", "synth", "bench"}


def describe_runs(name, run):
    """Run one list in the working folder. `run` takes a command's words, and returns what it printed."""
    _write_inputs()
    found = {}
    for command in RUNS[name]:
        words = shlex.split(command)
        printed = json.loads(run(*words, "--json"))
        found[command] = keys = describe_json(printed)
        for option in {"--out", "--save"} & set(words):
            keys |= _describe_folder(Path(words[words.index(option) + 1]), printed)
    return found


def _write_inputs():
    Path("image.bin").write_bytes(bytes.fromhex("1305d00c73001000"))  # li a0, 205; ebreak
    Path("program.S").write_text(".globl _start\n_start: li a0, 205\nebreak\n")
    flags = ["-march=rv32imc", "-mabi=ilp32", "-nostdlib", "-Wl,-Ttext=0"]
    subprocess.run(["riscv64-unknown-elf-gcc", *flags, "program.S", "-o", "program.elf"], check=True)
    random = np.random.default_rng(0)
    labels, traces = random.integers(0, 2, 400), random.normal(size=(400, 30))
    traces[:, 7] += 2 * labels
    np.save("traces.npy", traces)
    np.save("labels.npy", labels)


def _describe_folder(folder, printed):
    if folder.suffix == ".zarr":  # `info` describes a store
        return {}
    found = {}
    for path in sorted(folder.glob("[!.]*")):
        found[f"/{path.name}"] = ["folder" if path.is_dir() else "file"]
        if path.suffix == ".json":
            content = json.loads(path.read_text())
            same = describe_json(content).keys() >= describe_json(printed).keys()
            found |= {f"/{path.name} as printed": []} if same else describe_json(content, f"/{path.name}:")
        elif path.suffix == ".csv":
            with path.open(newline="") as file:
                found |= {f"/{path.name}:{column}": [] for column in next(csv.reader(file))}
    return found


def describe_json(value, path="", found=None):
    """Each nested key, as in `leaks[].start`, with the JSON types of its values."""
    found = {} if found is None else found
    kinds = {dict: "object", list: "list", str: "text", bool: "boolean", int: "number", float: "number"}
    kind = "number" if value in ("inf", "-inf") else kinds.get(type(value))
    found[path] = sorted({*found.get(path, []), kind} - {None})
    if isinstance(value, dict):
        for key, each in value.items():
            describe_json(each, f"{path}.{key}", found)
    elif isinstance(value, list):
        for each in value:
            describe_json(each, f"{path}[]", found)
    return found


def key_breaks(released, now):
    """The keys that are gone, or hold another type. Any may be null."""
    found = []
    for path, kinds in released.items():
        if path not in now:
            found.append(f"{path} is gone")
        elif kinds and now[path] and not set(kinds) & set(now[path]):
            found.append(f"{path} was {' or '.join(kinds)}, and is {' or '.join(now[path])}")
    return found
