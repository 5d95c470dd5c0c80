"""Published figures, for comparison.

Tables, figures and sections are those of the SLotH paper: M.-J. O. Saarinen, Accelerating SLH-DSA by Two
Orders of Magnitude with a Single Hash Unit, CRYPTO 2024.
"""

from typing import NamedTuple

OPERATIONS = ("keygen", "sign", "verify")
SIZES = ("128f", "192f", "256f", "128s", "192s", "256s")

CYCLES: dict[tuple[str, str], tuple[int, int, int]] = {
    # Table 5
    ("accel", "shake-128f"): (176_552, 4_903_978, 440_636),
    ("accel", "shake-192f"): (284_238, 10_596_236, 711_431),
    ("accel", "shake-256f"): (815_609, 23_660_226, 857_059),
    ("accel", "shake-128s"): (11_180_642, 102_346_701, 179_603),
    ("accel", "shake-192s"): (18_038_904, 263_100_826, 289_825),
    ("accel", "shake-256s"): (13_003_653, 296_265_468, 469_973),
    ("accel", "sha2-128f"): (358_494, 9_127_150, 691_186),
    ("accel", "sha2-192f"): (541_583, 23_726_217, 1_290_921),
    ("accel", "sha2-256f"): (1_454_706, 50_240_516, 1_419_466),
    ("accel", "sha2-128s"): (22_709_640, 190_085_952, 268_445),
    ("accel", "sha2-192s"): (34_280_105, 626_858_593, 641_048),
    ("accel", "sha2-256s"): (23_174_830, 696_201_400, 894_078),
    # Table 6
    ("masked", "shake-128f"): (212_223, 5_958_477, 440_636),
    ("masked", "shake-192f"): (354_577, 13_789_144, 711_431),
    ("masked", "shake-256f"): (1_004_496, 30_395_303, 857_059),
    ("masked", "shake-128s"): (13_456_593, 125_533_357, 179_603),
    ("masked", "shake-192s"): (22_530_331, 348_715_357, 289_825),
    ("masked", "shake-256s"): (16_022_620, 391_246_520, 469_973),
}
"""By our name for the matching target, and by set: the cycles of each of OPERATIONS."""


def cycles_of(target: str, params: str, operation: str) -> int | None:
    return CYCLES[target, params][OPERATIONS.index(operation)] if (target, params) in CYCLES else None


def _by_set(*rows: tuple[int, int, int, int]) -> dict[str, dict[str, int]]:
    return {
        size: dict(zip(("PRF", "F", "H", "T"), row, strict=True))
        for size, row in zip(SIZES, rows, strict=True)
    }


CALLS = {
    "keygen": _by_set(
        (280, 4_200, 7, 8),
        (408, 6_120, 7, 8),
        (1_072, 16_080, 15, 16),
        (17_920, 268_800, 511, 512),
        (26_112, 391_680, 511, 512),
        (17_152, 257_280, 255, 256),
    ),
    "sign": _by_set(
        (8_272, 94_246, 2_230, 176),
        (17_424, 142_697, 8_566, 176),
        (36_144, 290_775, 18_136, 272),
        (182_784, 1_938_676, 60_898, 3_584),
        (461_312, 3_019_898, 282_079, 3_584),
        (497_664, 2_418_182, 362_458, 2_048),
    ),
    "verify": _by_set(
        (0, 5_908, 264, 23),
        (0, 8_620, 330, 23),
        (0, 8_633, 383, 18),
        (0, 1_886, 231, 8),
        (0, 2_751, 301, 8),
        (0, 4_067, 372, 9),
    ),
}
"""Table 2, by operation and size. F in signing is an average."""

FIRMWARE_BYTES = 16_369
"""Table 4: all twelve sets."""
STACK_BYTES = 3_956

VIVADO_LUTS = {
    "cpu": 3_023,
    "sha256": 3_023 + 2_463,
    "keccak": 3_023 + 5_582,
    "sha2": 3_023 + 5_942,
    "keccak-sha256": 3_023 + 8_205,
    "accel": 14_428,
    "masked-keccak": 3_023 + 21_826,
    "masked": 30_717,
}
"""Table 3, by our name for the matching configuration. The masked ones also hold an unmasked Keccak."""

YOSYS_LUTS = {"accel": 19_072, "masked": 40_282}
"""Not from the paper: SLotH at commit c41de2a under Yosys 0.23, with the command of `slhlab synth`."""

GATE_EQUIVALENTS = {"accel": 155_350, "masked": 285_840}
"""Table 3, in Nangate45."""
CLOCK_MHZ = 100
"""Section 3.3: the timing constraint on the Artix-7."""


class Tvla(NamedTuple):
    n_traces: int
    n_samples: int
    max_abs_t: float
    critical_value: float | None


FIGURE_5 = Tvla(1_000, 73_000, 24.5, None)
FIGURE_6 = Tvla(100_000, 5_950_239, 5.00, 7.06)
FIGURE_7 = Tvla(10_000, 4_910_000, 4.80, 7.03)

FAULT_SHARES = {
    "128f": {"exploitable": 0.9573, "verifies": 0.8422},
    "192f": {"exploitable": 0.9613, "verifies": 0.8576},
    "256f": {"exploitable": 0.9503, "verifies": 0.8994},
    "128s": {"exploitable": 0.8684, "verifies": 0.8667},
    "192s": {"exploitable": 0.8888, "verifies": 0.8874},
    "256s": {"exploitable": 0.9162, "verifies": 0.9138},
}
"""Of faults in a random hash call, by the model of A. Genêt, On Protecting SPHINCS+ Against Fault Attacks,
TCHES 2023. Its scripts give these for the parameters of FIPS 205; only 192f and 256s are the paper's own."""
