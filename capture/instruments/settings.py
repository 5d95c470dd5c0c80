"""Every setting of the bench, in one place."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from slhlab.errors import InputError

__all__ = ["Bench"]

SCOPES = ("husky", "husky-plus", "lite", "pro", "picoscope")

USUAL_CHECK_EVERY = 1000

_RANGES = {
    "clock_mhz": (5, 160),
    "core_volts": (0.8, 1.1),
    "samples_per_cycle": (1, 32),
    "segments": (1, 1024),
    "piece_cycles": (16, 1 << 32),
    "rest_cycles": (16, 1 << 24),
    "retries": (0, 1000),
    "check_every": (1, 1 << 32),
}
_MOST_MEGASAMPLES = {"husky": 200, "husky-plus": 250, "lite": 105, "pro": 105}
_PICO_RANGES_MV = (20, 50, 100, 200, 500, 1000, 2000, 5000, 10000, 20000)


@dataclass(frozen=True)
class Bench:
    """How the board and the scope are set up. The experiment itself is the same as in simulation.

    Args:
        bitstream: The .bit file to program. Without one, the FPGA must already hold the right build.
        scope: One of SCOPES.
        board_serial, scope_serial: Which device to take, if several are attached.
        clock_mhz: The core clock.
        core_volts: The FPGA's core supply.
        samples_per_cycle: 1 or 4 on Lite and Pro.
        gain_db: A ChipWhisperer's amplifier.
        range_mv: A PicoScope's input range on channel A.
        segments: The most traces that one arming of the scope takes, on Husky and PicoScope.
        piece_cycles: The longest stretch that one run records. By default, what the scope holds or streams.
        clipping: "retry" counts a clipped capture as failed; "keep" stores it, and reports it.
        retries: How often a failed capture is repeated before the run stops.
        check_every: The traces between two whole signatures that are compared with the host signer's.
            By default 1,000, or more if signatures would take over a tenth of the time.
        rest_cycles: The pause before a recorded command. By default, as long as the supply is seen to echo.
    """

    bitstream: Path | None = None
    scope: str = "husky"
    board_serial: str | None = None
    scope_serial: str | None = None
    clock_mhz: float = 10.0
    core_volts: float = 1.0
    samples_per_cycle: int = 4
    gain_db: float = 25.0
    range_mv: int = 100
    segments: int = 32
    piece_cycles: int | None = None
    clipping: str = "retry"
    retries: int = 3
    check_every: int | None = None
    rest_cycles: int | None = None

    def __post_init__(self) -> None:
        for name, choices in (
            ("scope", SCOPES),
            ("clipping", ("retry", "keep")),
            ("range_mv", _PICO_RANGES_MV),
        ):
            if (value := getattr(self, name)) not in choices:
                listed = ", ".join(map(str, choices))
                raise InputError(f"bench: {name.replace('_', '-')} must be one of {listed}, not {value!r}")
        gains = (-15, 65) if self.is_husky else (-6.5, 56)
        for name, (least, most) in (_RANGES | {"gain_db": gains}).items():
            if (value := getattr(self, name)) is not None and not least <= value <= most:
                raise InputError(
                    f"bench: {name.replace('_', '-')} must be from {least:,} to {most:,}, not {value}"
                )
        if self.scope in ("lite", "pro") and self.samples_per_cycle not in (1, 4):
            raise InputError(
                f"bench: the {self.scope} takes 1 or 4 samples a cycle, not {self.samples_per_cycle}"
            )
        rate = self.clock_mhz * self.samples_per_cycle
        if rate > (most := _MOST_MEGASAMPLES.get(self.scope, rate)):
            raise InputError(
                f"bench: {rate:g} MS/s is more than the {self.scope}'s {most}: "
                "lower clock-mhz or samples-per-cycle"
            )

    @property
    def is_husky(self) -> bool:
        return self.scope.startswith("husky")

    def conditions(self) -> dict[str, Any]:
        """The settings that change the samples, and so must stay the same throughout a set."""
        sensitivity = (
            {"range_mv": self.range_mv} if self.scope == "picoscope" else {"gain_db": float(self.gain_db)}
        )
        return {
            "scope": self.scope,
            "clock_mhz": float(self.clock_mhz),
            "core_volts": float(self.core_volts),
            "samples_per_cycle": self.samples_per_cycle,
            **sensitivity,
        }
