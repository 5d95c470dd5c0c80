"""The commands whose files the second release left in data/second.tar.xz."""

from release.outputs import SMALL

ACCEL = "--target accel --workers 1 --seed 3"
_SWEEP = "faults sweep --workers 1 --seed 3 --model flip"
_SIGNER = f"{_SWEEP} --params {SMALL}"
_SCOPE = "--noise 2 --leakage samples=2,trigger=3"

# Each ends in the option that extends it. Then come the amount that is stored, and a larger one.
CAPTURES = {
    "set.zarr": (f"capture {ACCEL} --window 1700:1800 --traces", 200, 230),
    "own.zarr": (f"capture {ACCEL} --window 0:40 --rtl own/rtl --traces", 20, 30),
    "masked.zarr": ("capture --target masked --workers 1 --window 0:40 --rtl own/rtl --traces", 20, 30),
}
CAMPAIGNS = {
    "jittered": (f"tvla {ACCEL} --window 1770:1800 {_SCOPE} --traces", 300, 400),
    "own-tvla": (f"tvla {ACCEL} --window 1700:1800 --rtl own/rtl --traces", 100, 150),
    "masked": ("tvla --target masked --workers 1 --window 0:40 --traces", 100, 150),
}
SWEEPS = {
    "hash-sweep": (f"{_SIGNER} --level hash --countermeasure none,verify --injections", 20, 30),
    "rtl-sweep": (f"{_SIGNER} --level rtl --target accel --window all --injections", 10, 15),
    "boot-sweep": (f"{_SIGNER} --level boot --target accel --window all --injections", 3, 5),
    "gate-sweep": (f"{_SWEEP} --level gate --target gates/multiplier.toml --injections", 20, 30),
    "firmware-sweep": (f"{_SIGNER} --level rtl --target signer/tiny.toml --window all --injections", 2, 3),
}

# These have one size. Each comes with the keys of its result that a later release must find again.
FINISHED = {
    "probe": (
        "probe --target gates/glitchy_and.toml --model glitches+transitions --traces 2048 --workers 1",
        ("verdict", "n_traces", "n_cycles"),
    ),
    "timing": (f"timing {ACCEL} --window first-prf --traces 4", ("verdict", "n_traces", "other_branches")),
    "rtl-timing": ("timing --target gates/multiplier.toml --traces 50 --workers 1", ("verdict", "n_traces")),
    "analysed": (
        "faults analyse glitched --pub small.pub",
        ("verdict", "signatures", "valid", "reused_keys", "keys"),
    ),
    "not-recovered": ("recover accel-victim.zarr --effort 0.01", ("verdict", "n_traces", "n_calls")),
    "recovered": ("recover cpu-victim.zarr --effort 1", ("verdict", "sk_seed")),
}
EVALUATIONS = {
    "of-rtl": "evaluate plan.toml --workers 1",
    "of-set": "evaluate set.zarr --level quick --workers 1",
}
PLAN = 'target = "gates/multiplier.toml"\nlevel = "quick"\ntraces = 200\nfixed-keys = 1\nseed = 3\n'

BITSTREAMS = [
    f"bitstream --project-only --target {target}{more}"
    for target in ("cpu", "accel", "masked", "accel --countermeasure dual")
    for more in ("", " --rtl own/rtl")
]
