"""An experiment: what is measured, on which target, with which inputs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

from slhlab._settings import check_seed, choose
from slhlab.capture.instruments.settings import Bench
from slhlab.capture.leakage_model import Leakage
from slhlab.catalog.leakage_models import NetModel
from slhlab.catalog.settings import ExperimentSettings
from slhlab.errors import InputError
from slhlab.slhdsa import Params, get_params
from slhlab.targets.capabilities import Gates, HashCalls
from slhlab.targets.gate_bench import GatePower
from slhlab.targets.lookup import find_target
from slhlab.targets.simulator import Setup
from slhlab.targets.target import Target

HELD = ("held", "held-prf")
"""Fixed against random with every other input held: for SK.seed or a design's own secret, and for SK.prf."""
FIXED_CLASS = ("fixed-vs-random", *HELD)
SCHEDULES = (*FIXED_CLASS, "random-vs-random", "profile", "one-key")
MOST_TRACES = 1 << 32  # the exact sums of the t-test hold this many
_USUAL_TRACES = 1000
_MOST_NOISE = 1e9


@dataclass(frozen=True)
class Experiment(ExperimentSettings):
    """Everything that decides the traces. Trace i depends on these settings and i alone.

    The settings are the options of `slhlab capture`, as in `Experiment("accel", traces=2000, noise=5)`. In
    Python, `masks` is True or False, `key` is a `SecretKey`, and `bench` is a `Bench`. Without `traces` or
    `window`, each check takes what is usual for it.
    """

    def __post_init__(self) -> None:
        if self.target is None:
            raise InputError("an experiment needs a target")
        choose("schedule", self.schedule, SCHEDULES)
        self.subject.window(self.window)
        Leakage.parse(self.leakage)
        for name, value in (("traces", self.n_traces), ("seed", self.seed)):
            if not isinstance(value, Integral):
                raise InputError(f"{name} must be a whole number, not {value!r}")
        if not 1 <= self.n_traces <= MOST_TRACES:
            raise InputError(f"traces must be from 1 to {MOST_TRACES:,}, not {self.traces}")
        if not (math.isfinite(self.noise) and 0 <= self.noise <= _MOST_NOISE):
            raise InputError(f"noise must be from 0 to {_MOST_NOISE:.0e} toggles, not {self.noise}")
        check_seed(self.seed)
        if self.seed < 0:
            raise InputError(f"the seed must not be negative: {self.seed}")
        if not isinstance(self.masks, bool):
            raise InputError(f"masks must be True or False, not {self.masks!r}")
        if not self.masks and not self.subject.masked:
            raise InputError(f"masks cannot be switched off: {self.subject.name} has no masks")
        if self.fixed_key is not None and self.schedule not in FIXED_CLASS:
            raise InputError(f"a fixed key applies to the fixed-vs-random schedule, not to {self.schedule}")
        if not self.signs and (self.params or self.schedule in ("one-key", "held-prf")):
            raise InputError(
                f"params, one-key and held-prf apply to a signer, which {self.subject.name} is not. "
                "An [rtl] target file makes one, or its hash unit, with `computes`"
            )
        if self.schedule == "held-prf" and self.is_of_one_call:
            raise InputError(f"held-prf tests SK.prf, which {self.subject.name} never gets")
        if self.key and self.schedule != "one-key":
            raise InputError(f"a key applies to the one-key schedule, not to {self.schedule}")
        if (own := self.subject.params) and own != self.parameter_set:
            raise InputError(f"{self.subject.name} is built for {own}, not for {self.parameter_set}")
        if self.key and self.key.params != self.parameter_set:
            raise InputError(
                f"the key is for {self.key.params}, but the parameter set is {self.parameter_set}"
            )
        if self.bench and not self.on_the_bench:
            raise InputError(f"bench settings apply to the backend cw305 or a board, not to {self.backend}")
        self.given_fixed_key()

    @cached_property
    def subject(self) -> Target:
        """The target, with its sources."""
        return find_target(self.target, self.rtl, self.firmware)

    @property
    def n_traces(self) -> int:
        return _USUAL_TRACES if self.traces is None else self.traces

    @property
    def signs(self) -> bool:
        return self.subject.offers(HashCalls)

    @property
    def is_of_one_call(self) -> bool:
        """Whether the target is a hash unit, whose traces are single PRF calls."""
        return self.signs and self.subject.get(HashCalls).one_call

    @property
    def on_the_bench(self) -> bool:
        return self.backend == "cw305" or self.subject.is_hardware

    @property
    def setup(self) -> Setup:
        return Setup(self.parameter_set, self.subject.window(self.window), self.n_traces)

    @property
    def parameter_set(self) -> Params:
        if self.params is None:
            return self.subject.params or (self.key.params if self.key else get_params("shake-128f"))
        return get_params(self.params)

    @property
    def secret_bytes(self) -> int:
        return -(-self.subject.secret_bits(self.parameter_set) // 8)

    @property
    def ones(self) -> bytes:
        """The secret with every bit set."""
        return ((1 << self.subject.secret_bits(self.parameter_set)) - 1).to_bytes(self.secret_bytes)

    @property
    def leakage_model(self) -> Leakage:
        return Leakage.parse(self.leakage)

    def gate_power(self) -> GatePower:
        leakage = self.leakage_model
        assert isinstance(leakage.counts, NetModel)
        return GatePower(self.subject.get(Gates).gates(self.setup), leakage.counts.glitches, leakage.liberty)

    @property
    def label(self) -> str:
        return self.subject.name + ("" if self.masks else " with masks off")

    @property
    def has_classes(self) -> bool:
        return self.schedule in (*FIXED_CLASS, "random-vs-random")

    @property
    def secrets(self) -> Sequence[str]:
        """The names of what is fixed in class 0."""
        return ["SK.prf"] if self.schedule == "held-prf" else self.subject.secrets

    def given_fixed_key(self) -> bytes | None:
        """SK.seed of the fixed class, or None if the seed is to choose it."""
        n, key = self.secret_bytes, self.fixed_key
        if isinstance(key, str):
            text = key.strip().lower()
            if text == "random":
                return None
            try:
                key = bytes.fromhex(text.removeprefix("0x"))
            except ValueError:
                raise InputError(
                    f"the fixed key must be {2 * n} hex digits or 'random', not {key!r}"
                ) from None
        target, bits = self.subject, self.subject.secret_bits(self.parameter_set)
        secret = f"SK.seed of {self.parameter_set}" if self.signs else f"the secret of {target.name}"
        if key is not None and len(key) != n:
            raise InputError(f"the fixed key has {len(key)} bytes, but {secret} has {n}")
        if key is not None and int.from_bytes(key) >> bits:
            raise InputError(f"the fixed key does not fit the {bits} bits of {secret}")
        return bytes(n) if key is None else key

    def conditions(self) -> dict[str, Any]:
        """The settings that an observer at the bench would know."""
        masks = {"masks": "on" if self.masks else "off"} if self.subject.masked else {}
        model = self.leakage_model
        leakage = {"leakage": str(model), "samples_per_cycle": model.samples_per_cycle}
        return {
            "target": self.subject.name,
            **({"params": self.parameter_set.name} if self.signs else {}),
            "window": str(self.setup.window),
            "schedule": self.schedule,
            "noise": float(self.noise),
            **masks,
            **((self.bench or Bench()).conditions() if self.on_the_bench else {}),
            **({} if model.is_default else leakage),
        }
