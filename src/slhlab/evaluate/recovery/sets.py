"""What key recovery reads from a stored set: its conditions, and its PRF calls as an observer sees them."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slhlab._progress import progress
from slhlab._stored import differences
from slhlab.analysis.recovery.calls import Calls
from slhlab.analysis.recovery.keccak import shake_states
from slhlab.analysis.recovery.profiling import FEWEST_TRACES
from slhlab.capture.field_inputs import OBSERVED, observed_fields, params_of, read_fields
from slhlab.capture.preparing import Preparation, Prepared
from slhlab.capture.recorded import Sources, recorded
from slhlab.errors import InputError
from slhlab.slhdsa import Family, Params, PublicKey
from slhlab.slhdsa.hashes import Address, AddressType, Hashes
from slhlab.slhdsa.reference import fors_indices, split_digest
from slhlab.targets.inputs import MESSAGE_BYTES
from slhlab.targets.window import Window
from slhlab.traces import QualityCheck, TraceSet

FIRST, FORS, WOTS = KINDS = ("first", "FORS", "WOTS+")
"""Calls that share a template, in the order of time. The first is apart since a public state precedes it."""

MOST_SAMPLES = 1 << 27
_ENOUGH_TO_LOCATE = 2000

Fields = Mapping[str, NDArray[np.uint8]]


@dataclass(frozen=True)
class Conditions:
    """How a set was captured, in all that a profile and the set that it attacks must share."""

    target: str
    params: Params
    simulated: bool
    masks: bool
    window: Window | None = None
    """None for a set from elsewhere, or a prepared one. Of what follows, only `n_samples` is known then."""
    leakage: str | None = None
    samples_per_cycle: int = 1
    n_samples: int = 0
    message_bytes: int = 0
    build: Mapping[str, Any] = field(default_factory=dict)
    """The hashes of the target's sources, and its compiler."""

    @property
    def counts_toggles(self) -> bool:
        """Whether samples are plain toggle counts, to which only the stated noise was added."""
        return self.simulated and self.window is not None and not self.leakage

    def difference(self, other: "Conditions") -> str | None:
        placed = self.window and other.window
        for name in [*vars(self)][:-1] if placed else ("params", "n_samples"):
            if (own := getattr(self, name)) != (theirs := getattr(other, name)):
                return f"{name} ({own} against {theirs})" + (
                    ": cut both to the same samples" if name == "n_samples" else ""
                )
        if not placed:
            return None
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
    """An open set with the inputs as fields. One that `capture` made must have the given schedule.

    Attributes:
        target: What was measured, if the set says so and its samples are still where that put them.
    """

    def __init__(
        self, traces: TraceSet, schedule: str, sources: Sources, params: Params | str | None = None
    ) -> None:
        self.traces = traces if isinstance(traces, Prepared) else Prepared(traces, Preparation())
        self.path, self.warnings = traces.path, list(traces.warnings)
        self.settings, self.provenance = recorded(traces, "settings"), recorded(traces, "provenance")
        if self.settings.get("schedule", schedule) != schedule:
            raise InputError(
                f"{self.path} has the schedule {self.settings['schedule']!r}: "
                f"make it with `slhlab capture --schedule {schedule}`"
            )
        if not traces.n_traces:
            raise InputError(f"{self.path} holds no traces")
        found = params_of(traces, params)
        names = (*observed_fields(traces), *(["sk_seed"] if schedule == "profile" else []))
        self.fields: Fields = read_fields(traces, names, found.n)
        self._quality = QualityCheck(self.traces.source, strict=True)
        self.traces.check = self._quality.update
        self.target, self.noise = None, 0.0
        simulated, name = bool(self.provenance.get("simulated")), self._setting("target", str, "a signer")
        self.conditions = Conditions(
            name, found, simulated, self.settings.get("masks") != "off", n_samples=traces.n_samples
        )
        if (
            "schedule" not in self.settings
            or "prepared" in self.provenance
            or self.settings.get("backend") == "board"
        ):
            return
        self.noise = float(self._setting("noise", int | float, 0.0))
        if not 0 <= self.noise < 1e10:
            raise InputError(f"{self.path} has an impossible noise")
        if not (target := sources.target_of(traces)):
            raise InputError(f"{self.path} is of {name}, an unknown target: name its file with --target")
        self.target = target
        self.conditions = replace(
            self.conditions,
            window=target.window(self._setting("window", str)),
            leakage=self._setting("leakage", str | None),
            samples_per_cycle=self._setting("samples_per_cycle", int, 1),
            message_bytes=MESSAGE_BYTES if self.of_a_unit else self.fields["message"].shape[1],
            build={name: self._setting(name, str | None) for name in target.identity()},
        )

    @property
    def of_a_unit(self) -> bool:
        """Whether each trace is one PRF call, whose address the set gives."""
        return "address" in self.fields

    def observed(self, prefix: bytes) -> Fields:
        """The fields, with `prefix` before each message."""
        if not prefix:
            return self.fields
        start = np.tile(np.frombuffer(prefix, np.uint8), (self.traces.n_traces, 1))
        return {**self.fields, "message": np.hstack([start, self.fields["message"]])}

    def public_key(self) -> PublicKey:
        seeds, roots = self.fields["pk_seed"], self.fields["pk_root"]
        if (
            changes := np.flatnonzero((seeds != seeds[0]).any(axis=1) | (roots != roots[0]).any(axis=1))
        ).size:
            raise InputError(f"{self.traces.locate(int(changes[0]))} has another public key than trace 0")
        return PublicKey(self.conditions.params, seeds[0].tobytes(), roots[0].tobytes())

    def batches(self, count: int) -> Iterator[NDArray[Any]]:
        """The first `count` traces. What is wrong with them joins `warnings`."""
        with progress(f"Reading {self.path.name}, traces", count) as advance:
            for _, batch in self.traces.batches(0, count):
                yield batch
                advance(len(batch))
        found = self._quality.result()
        lines = [line for line in found.warnings if line not in self.warnings]
        if self.of_a_unit and found.repeated_traces <= count - len(
            np.unique(self.fields["address"][:count], axis=0)
        ):
            lines = [
                line for line in lines if "repeated exactly" not in line
            ]  # as signatures share their top trees
        self.warnings += lines

    def _setting(self, name: str, kind: Any, default: Any = None) -> Any:
        value = self.settings.get(name, default)
        if not isinstance(value, kind) or (kind is int and value < 1):
            raise InputError(f"{self.path} has no usable setting {name!r}")
        return value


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
    result, is_sha2 = [], not params.prf_on_keccak
    if "address" in observed:
        inputs = np.hstack([observed["pk_seed"], observed["address"]])[:count]
        return [Calls(inputs, np.concatenate(piece), np.arange(count), None, is_sha2) for piece in pieces]
    seeds, roots, messages, randomizers = (observed[name][:count] for name in OBSERVED)
    places = [
        split_digest(params, Hashes(params, bytes(seed)).h_msg(bytes(r), bytes(root), bytes(message)))
        for seed, root, message, r in zip(seeds, roots, messages, randomizers, strict=True)
    ]
    for cut, piece in zip(cuts, pieces, strict=True):
        trace = np.repeat(np.arange(count), len(cut.sites))
        addresses = b"".join(_placed(params, site, *place) for place in places for site in cut.sites)
        inputs = np.hstack([seeds[trace], np.frombuffer(addresses, np.uint8).reshape(len(trace), -1)])
        earlier = None
        if cut.sites[0].kind == FIRST and params.family is Family.SHAKE:
            earlier = shake_states(np.hstack([randomizers, seeds, roots, messages]))[trace]  # H_msg's
        result.append(Calls(inputs, np.concatenate(piece), trace, earlier, is_sha2))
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


class FirstCall(NamedTuple):
    """How a signer's first PRF call may follow from a set's fields, where no timeline says so."""

    prefix: bytes
    follows: int

    @staticmethod
    def each(of: CapturedSet) -> list["FirstCall"]:
        """The message may lack the header of a pure signature. FORS starts at leaf 0 or the selected one."""
        if of.of_a_unit:
            return [FirstCall(b"", 0)]
        every = (1 << of.conditions.params.a) - 1
        return [FirstCall(prefix, follows) for prefix in (b"", bytes(2)) for follows in (0, every)]

    def site(self, samples: range) -> Site:
        return Site(samples.start, samples.stop, Address(type=AddressType.FORS_PRF), self.follows)

    def cut(self, of: CapturedSet, samples: range, batches: Iterable[NDArray[Any]]) -> Calls:
        whole = Cut([self.site(samples)], np.arange(len(samples)))
        return cut_calls(of.conditions.params, of.observed(self.prefix), batches, [whole])[0]


def first_calls(of: CapturedSet) -> Iterator[tuple[FirstCall, Calls]]:
    """Whole traces, as many as it takes to find the call, under each reading of the fields."""
    length = of.conditions.n_samples
    count = min(of.traces.n_traces, _ENOUGH_TO_LOCATE, max(FEWEST_TRACES, MOST_SAMPLES // length))
    samples, filled = np.empty((count, length), of.traces.dtype), 0
    for batch in of.batches(count):
        samples[filled : (filled := filled + len(batch))] = batch
    for guess in FirstCall.each(of):
        yield guess, replace(guess.cut(of, range(1), [samples]), samples=samples)
