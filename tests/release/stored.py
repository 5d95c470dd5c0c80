"""The commands whose files are kept in data/, and how those files are packed."""

import hashlib
import json
import lzma
import tarfile
from pathlib import Path

import numpy as np
import pytest
from release.outputs import SMALL

from slhlab.traces import open_traces

DATA = Path(__file__).parent / "data"

ACCEL = "--target accel --workers 1"
KEY_SEED = bytes(range(48))
KEY_FORMATS = ("pem", "der", "raw", "hex")
EXPORTS = ("npy", "npz", "h5", "trs", "ets", "cwp")

# Each ends in the option that extends it. Then come the amount that is stored, and a larger one.
CAPTURES = {
    "set.zarr": (f"capture {ACCEL} --seed 3 --traces", 100, 150),
    "noisy.zarr": (f"capture {ACCEL} --window 0:40 --noise 2.5 --schedule profile --traces", 20, 30),
    "one-key.zarr": (f"capture {ACCEL} --window 0:40 --schedule one-key --key sk.pem --traces", 20, 30),
}
CAMPAIGNS = {
    "tvla": (f"tvla {ACCEL} --seed 3 --traces", 130, 300),
    "third-order": (f"tvla {ACCEL} --window 0:100 --noise 2.5 --order 3 --traces", 700, 900),
    "specific": (f"tvla {ACCEL} --specific prf-output --by value --bits 0:8 --traces", 200, 300),
    "flip-flops": (f"tvla {ACCEL} --window 0:30 --flip-flops hash.keccak --traces", 100, 150),
    "pairs": (f"tvla {ACCEL} --window 0:100 --bivariate 0:12 --traces", 200, 300),
    "fixed-keys": (f"tvla {ACCEL} --window 0:100 --fixed-keys 2 --traces", 100, 150),
}
_SWEEP = f"faults sweep --params {SMALL} --workers 1 --seed 3"
SWEEPS = {
    "hash-sweep": (f"{_SWEEP} --countermeasure none,verify --injections", 30, 50),
    "rtl-sweep": (f"{_SWEEP} --level rtl --injections", 30, 50),
    "boot-sweep": (f"{_SWEEP} --level boot --injections", 5, 8),
}
ON_SET = "tvla set.zarr --workers 1 --out of-set"

# Run on the release's own rtl/ and firmware/.
SOURCE_RUNS = {
    "cpu": "tvla --target cpu --window 0:6000 --traces 100 --workers 1",
    "accel": "tvla --target accel --traces 100 --workers 1",
    "masked": "tvla --target masked --traces 100 --workers 1",
    "masks-off": "tvla --target masked --masks off --traces 100 --workers 1",
}

_HERE = "{folder}"


def read_data(name):
    return json.loads((DATA / name).read_text())


def fingerprint(path):
    """A hash of all that a set holds."""
    with open_traces(path) as traces:
        arrays = {"traces": traces.read(), **{name: traces.field(name) for name in traces.fields}}
    return {
        name: f"{array.dtype} {array.shape} {hashlib.sha256(array.tobytes()).hexdigest()[:16]}"
        for name, array in arrays.items()
    }


def assert_same_campaign(name, extended, fresh):
    """Compare the campaign in the folder `name` with the one in `fresh`, given what both printed."""
    assert extended["verdict"] == fresh["verdict"]
    assert extended["growth"] == [pytest.approx(point) for point in fresh["growth"]]
    for control, result in extended["controls"].items():
        assert result["max_abs_t"] == pytest.approx(fresh["controls"][control]["max_abs_t"])
    arrays = [path.relative_to("fresh") for path in Path("fresh").rglob("*.npy")]
    assert arrays
    for array in arrays:
        np.testing.assert_allclose(np.load(name / array), np.load("fresh" / array), atol=1e-9)


def pack(folder, name):
    """Archive a folder's files, without their owners and times."""
    with lzma.open(DATA / name, "wb", preset=9) as file, tarfile.open(fileobj=file, mode="w") as archive:
        for path in sorted(path for path in folder.rglob("*") if path.is_file()):
            entry = tarfile.TarInfo(path.relative_to(folder).as_posix())
            entry.size = path.stat().st_size
            with path.open("rb") as content:
                archive.addfile(entry, content)


def unpack(name, folder):
    with tarfile.open(DATA / name) as archive:
        for entry in archive:
            (folder / entry.name).parent.mkdir(parents=True, exist_ok=True)
            (folder / entry.name).write_bytes(archive.extractfile(entry).read())


def relocate(folder, *, packing):
    """Some checkpoints and results name the absolute path of an input, which the archives leave open."""
    here = json.dumps(str(folder.resolve()))[1:-1]
    old, new = (here, _HERE) if packing else (_HERE, here)
    for path in folder.rglob("checkpoint.npz"):
        with np.load(path) as arrays:
            if old not in (header := str(arrays["checkpoint"])):
                continue
            changed = {**arrays, "checkpoint": header.replace(old, new)}
        np.savez(path, **changed)
    for path in [*folder.rglob("result.json"), *folder.rglob("report.html")]:
        if old in (text := path.read_text("utf-8")):
            path.write_text(text.replace(old, new), "utf-8")
