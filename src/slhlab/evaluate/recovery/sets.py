"""What key recovery reads from a stored set: its conditions, and its PRF calls as an observer sees them."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slhlab._progress import progress
from slhlab._settings import differences
from slhlab.analysis.recovery.calls import Calls, shake_states
from slhlab.capture.recorded import Sources
from slhlab.errors import InputError
from slhlab.slhdsa import Family, Params, PublicKey, get_params
from slhlab.slhdsa.hashes import Address, AddressType, Hashes
from slhlab.slhdsa.reference import fors_indices, split_digest
from slhlab.targets.window import Window
from slhlab.traces import QualityCheck, TraceSet

OBSERVED = ("pk_seed", "pk_root", "message", "randomizer")
"""The only fields that are read from the attacked set."""

FIRST, FORS, WOTS = KINDS = ("first", "FORS", "WOTS+")
"""Calls that share a template, in the order of time. The first is apart since a public state precedes it."""

Fields = Mapping[str, NDArray[np.uint8]]


@dataclass(frozen=True)
class Conditions:
    """How a set was captured, in all that a profile and the set that it attacks must share."""

    target: str
    params: Params
    window: Window
    masks: bool
    leakage: str | None
    samples_per_cycle: int
    simulated: bool
    n_samples: int
    message_bytes: int
    build: Mapping[str, Any]
    """The hashes of the target's sources, and its compiler."""

    @property
    def counts_toggles(self) -> bool:
        """Whether samples are plain toggle counts, to which only the stated noise was added."""
        return self.simulated and not self.leakage

    def difference(self, other: "Conditions") -> str | None:
        for field in fields(self):
            own, theirs = getattr(self, field.name), getattr(other, field.name)
            if field.name != "build" and own != theirs:
                return f"{field.name} ({own} against {theirs})"
        return next((f"their sources ({each})" for each in differences(self.build, other.build)), None)


class Site(NamedTuple):
    """A PRF call of the schedule, from sample `start` up to `stop`. Its tree depends on the message.

    So do the bits `follows` of its index or key pair, as in `HashCall`.
    """

    start: int
    stop: int
    address: Address
    follows: int = 0

    @property
    def kind(self) -> str:
        if self.address.type == AddressType.WOTS_PRF:
            return WOTS
        return FORS if self.address.position else FIRST


class CapturedSet:
    """An open set that `capture` made with the given schedule."""

    def __init__(self, traces: TraceSet, schedule: str, sources: Sources) -> None:
        self.traces, self.path = traces, traces.path
        remedy = f"make it with `slhlab capture --schedule {schedule}`"
        settings, provenance = traces.attributes.get("settings"), traces.attributes.get("provenance")
        if not isinstance(settings, dict) or "schedule" not in settings:
            raise InputError(f"{self.path} does not say how it was captured: {remedy}")
        if settings["schedule"] != schedule:
            raise InputError(f"{self.path} has the schedule {settings['schedule']!r}: {remedy}")
        if not traces.n_traces:
            raise InputError(f"{self.path} holds no traces")
        self.settings: dict[str, Any] = settings
        self.provenance: dict[str, Any] = provenance if isinstance(provenance, dict) else {}
        params = get_params(self._setting("params", str))
        if params.family not in (Family.SHAKE, Family.SHA2_KECCAK_PRF):
            raise InputError(
                f"{self.path} is of {params.label}, whose PRF is SHA-256: recovery models Keccak only"
            )
        names = (*OBSERVED, "sk_seed") if schedule == "profile" else OBSERVED
        self.fields: Fields = {name: self._field(name, params.n) for name in names}
        self.noise = float(self._setting("noise", int | float, 0.0))
        if not (target := sources.target_of(traces)) or not 0 <= self.noise < 1e10:
            raise InputError(
                f"{self.path} has an impossible noise, or an unknown target: name its file with --target"
            )
        self.target = target
        self.conditions = Conditions(
            self._setting("target", str),
            params,
            target.window(self._setting("window", str)),
            settings.get("masks") != "off",
            self._setting("leakage", str | None),
            self._setting("samples_per_cycle", int, 1),
            bool(self.provenance.get("simulated")),
            traces.n_samples,
            self.fields["message"].shape[1],
            {name: self._setting(name, str | None) for name in target.identity()},
        )
        self.warnings = list(traces.warnings)

    def public_key(self) -> PublicKey:
        seeds, roots = self.fields["pk_seed"], self.fields["pk_root"]
        if (
            changes := np.flatnonzero((seeds != seeds[0]).any(axis=1) | (roots != roots[0]).any(axis=1))
        ).size:
            raise InputError(f"{self.traces.locate(int(changes[0]))} has another public key than trace 0")
        return PublicKey(self.conditions.params, seeds[0].tobytes(), roots[0].tobytes())

    def batches(self, count: int) -> Iterator[NDArray[Any]]:
        """The first `count` traces. What is wrong with them joins `warnings`."""
        quality = QualityCheck(self.traces, strict=True)
        with progress(f"Reading {self.path.name}, traces", count) as advance:
            for _, batch in self.traces.batches(0, count):
                quality.update(batch)
                yield batch
                advance(len(batch))
        self.warnings += [line for line in quality.result().warnings if line not in self.warnings]

    def _setting(self, name: str, kind: Any, default: Any = None) -> Any:
        value = self.settings.get(name, default)
        if not isinstance(value, kind) or (kind is int and value < 1):
            raise InputError(f"{self.path} has no usable setting {name!r}")
        return value

    def _field(self, name: str, n: int) -> NDArray[np.uint8]:
        rows = self.traces.field(name)
        if rows.dtype != np.uint8 or rows.ndim != 2 or (name != "message" and rows.shape[1] != n):
            size = "" if name == "message" else f"{n} "
            raise InputError(f"{self.path}: the field {name} must hold {size}bytes for each trace")
        return rows


class Cut(NamedTuple):
    """The samples to take from each of some calls of one kind, counted from the call's start."""

    sites: Sequence[Site]
    offsets: NDArray[np.intp]


def cut_calls(
    params: Params, observed: Fields, batches: Iterable[NDArray[Any]], cuts: Sequence[Cut]
) -> list[Calls]:
    """The calls of each cut, trace after trace."""
    columns = [np.array([site.start for site in cut.sites])[:, None] + cut.offsets for cut in cuts]
    pieces: list[list[NDArray[Any]]] = [[] for _ in cuts]
    count = 0
    for batch in batches:
        count += len(batch)
        for piece, chosen in zip(pieces, columns, strict=True):
            piece.append(batch[:, chosen].reshape(-1, chosen.shape[1]))
    seeds, roots, messages, randomizers = (observed[name][:count] for name in OBSERVED)
    places = [
        split_digest(params, Hashes(params, bytes(seed)).h_msg(bytes(r), bytes(root), bytes(message)))
        for seed, root, message, r in zip(seeds, roots, messages, randomizers, strict=True)
    ]
    result = []
    for cut, piece in zip(cuts, pieces, strict=True):
        trace = np.repeat(np.arange(count), len(cut.sites))
        addresses = b"".join(_placed(params, site, *place) for place in places for site in cut.sites)
        inputs = np.hstack([seeds[trace], np.frombuffer(addresses, np.uint8).reshape(len(trace), -1)])
        earlier = None
        if cut.sites[0].kind == FIRST and params.family is Family.SHAKE:
            earlier = shake_states(np.hstack([randomizers, seeds, roots, messages]))[trace]  # H_msg's
        result.append(Calls(inputs, np.concatenate(piece), trace, earlier))
    return result


def _placed(params: Params, site: Site, md: bytes, tree: int, leaf: int) -> bytes:
    """The address of a call in a signature that uses this digest, and this tree and leaf of layer 0."""
    address, shift = site.address, site.address.layer * params.hp
    if address.type != AddressType.FORS_PRF:
        selected = (tree << params.hp | leaf) >> shift
        return address._replace(
            tree=tree >> shift, keypair=address.keypair ^ selected & site.follows
        ).to_bytes()
    selected = site.follows and fors_indices(params, md)[address.position >> params.a]
    return address._replace(
        tree=tree, keypair=leaf, position=address.position ^ selected & site.follows
    ).to_bytes()


def quietest_deviation(samples: NDArray[Any]) -> float:
    """The noise, judged by the samples that vary least: some cycles move no data."""
    return math.sqrt(np.quantile(samples[:1000].var(axis=0, dtype=np.float64), 0.02))
