"""Learns an operation's fault-free run, and chooses the segments that a sweep strikes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from threading import RLock
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slhlab._progress import progress
from slhlab._settings import parse_span
from slhlab.errors import InputError, ToolError
from slhlab.sim.cores.faults import ENTRY, LIBRARY, WINDOW, Golden
from slhlab.slhdsa.hashes import Hashes
from slhlab.slhdsa.params import Params
from slhlab.slhdsa.sizes import layer_offset, signing_hash_calls, xmss_calls
from slhlab.targets.faulting import FaultSpec, signature_places
from slhlab.targets.instructions.operation import Operation, digits, offer, signing_of

_MOST_A_CALL = 1_000_000  # instructions, after which a fault-free run counts as hung
_SLICE = 1 << 15  # instructions of a long segment that make one item of an exhaustive sweep
_LAYERS_APART = 6  # two-round outputs give SK.seed only if they come from several trees
_MANY_BITS, _NEVER = 24, 1 << 30
_ALL_CODE = ((0, 1 << 32),)
_NOTHING, _STEERING, _REVEALED, _PUBLISHED = range(4)

_lock = RLock()
_studies: dict[object, "Study"] = {}
_KEPT = 4


class Item(NamedTuple):
    """Some instructions of one segment. Outcomes may be inferred within a `role`, unless it is 0."""

    segment: int
    span: range
    code: Sequence[tuple[int, int]]
    place: int
    role: int
    fewest: int


def places_of(spec: FaultSpec) -> list[str]:
    assert spec.params
    return {"load": ["key load"], "keygen": ["key generation"]}.get(
        spec.operation, [*signature_places(spec.params), "decision"]
    )


class Study:
    """Made by `study`. Its first pass is done, and it makes the second when that is needed.

    Attributes:
        offered: The message and the signature that a verifier gets.
        landmarks: The values that the signature publishes, those that steer a signer first.
    """

    def __init__(self, operation: Operation, spec: FaultSpec, offer_name: str) -> None:
        self._operation, self._spec, params = operation, spec, operation.request.key.params
        self.offered = offer(operation.request, offer_name) if offer_name else None
        message, signature = self.offered or (None, operation.own_signature)
        self._signing = signing_of(operation.request, signature, message)
        self.landmarks, self._classes = self._find_landmarks()
        begun, calls = operation.begin(self.offered), self._hash_calls(params)
        self._image = begun.cpu.image
        self.golden = Golden(
            begun.cpu,
            begun.then,
            self._marks(),
            self.landmarks,
            calls,
            operation.output,
            self._span(begun.struck),
        )
        for now in self._shown(self.golden.profile(), "Timing the functions", None):
            if now > _MOST_A_CALL * (calls + 32):
                raise ToolError(f"{operation.name} hangs, even without a fault")
        self.length = now

    def _hash_calls(self, params: Params) -> int:
        if self.offered:
            steps = sum(15 - digit for layer in range(params.d) for digit in digits(self._signing, layer))
            return params.k * (params.a + 1) + params.h + steps
        return xmss_calls(params) if self._spec.operation == "keygen" else signing_hash_calls(params)

    def _find_landmarks(self) -> tuple[list[bytes], list[int]]:
        """The digest, what each layer signs and PK.root; then the revealed PRF outputs; then the rest."""
        signing, p, given = self._signing, self._signing.params, self._signing.given
        if self._spec.operation == "keygen":
            return [], []
        # A small set's digest is too short to recognise. That of a large one starts with it.
        large = Hashes(Params(p.family, p.n, 64, 8, 14, 22), given.pk_seed)
        digest = large.h_msg(signing.randomizer, given.pk_root, given.message)[: p.n]
        steering = [digest, *map(signing.signed_by, range(p.d)), given.pk_root]
        starts = [(1 + tree * (1 + p.a)) * p.n for tree in range(p.k)] + [
            layer_offset(p, layer) + chain * p.n
            for layer in range(p.d)
            for chain, digit in enumerate(digits(signing, layer))
            if not digit
        ]
        revealed = [] if self.offered else [signing.signature[at : at + p.n] for at in starts]
        classes = dict.fromkeys(steering, _STEERING)
        for values, kind in ((revealed, _REVEALED), (signing.published().others, _PUBLISHED)):
            classes |= {value: kind for value in values if value not in classes}
        return list(classes), list(classes.values())

    def repairs(self) -> list[bytes]:
        """The wrong values that could lead a verifier from its offer back to the genuine signature's way."""
        genuine, offered = (each.published() for each in (signing_of(self._operation.request), self._signing))
        n, signature = self._signing.params.n, self._signing.signature
        shown = {signature[at : at + n] for at in range(0, len(signature), n)}
        computed = {*offered.steering, *offered.others} - shown
        right = signing_of(self._operation.request).signature
        return [
            value
            for value in (*genuine.steering, *genuine.others)
            if value not in computed and value not in right
        ]

    def _marks(self) -> NDArray[np.uint8]:
        image, program, window = self._image, self._operation.program, self._spec.window
        marks = np.zeros(len(image.initial) // 2, np.uint8)
        name = window.partition(":")[2].strip() if window.lower().startswith("function:") else None
        if name is not None:
            program.require(name)
        inside = program.entries(name) if name else ()
        for start, stop, function in program.lines.functions:
            if (segment := image.segment(start)) and segment.executable:
                first, last = (image.offset(at, 0) // 2 for at in (start, min(stop, segment.stop) - 1))
                marks[first : last + 1] |= LIBRARY if program.is_library(start, function) else 0
                marks[first] |= ENTRY | (WINDOW if start in inside else 0)
        return marks

    def _span(self, struck: int) -> tuple[int, int]:
        window = self._spec.window
        span = parse_span(window, "the window") if window[:1].isdigit() else None
        return (span.start, min(span.stop, struck)) if span else (0, struck)

    def _shown(self, steps: Iterator[int], doing: str, total: int | None) -> Iterator[int]:
        done = 0
        with progress(f"{doing} of {self._operation.name}, instructions", total) as advance:
            for now in steps:
                advance(min(now, total or now) - done)
                yield (done := min(now, total or now))

    @cached_property
    def segments(self) -> NDArray[np.void]:
        with _lock:
            if "_studied" not in vars(self):
                self._studied = list(self._shown(self.golden.study(), "Recording the calls", self.length))
        return self.golden.segments()

    @cached_property
    def window(self) -> NDArray[np.int64]:
        """Rows of start and stop."""
        length = int(self.segments["start"][-1])
        if not len(window := self.golden.window().astype(np.int64)):
            raise InputError(
                f"the window {self._spec.window} holds none of the {length:,} instructions that "
                f"{self._operation.name} runs to {self._spec.operation}"
            )
        return window

    def executed(self) -> dict[int, int]:
        """How often the instruction at each address runs within the window."""
        assert len(self.window)
        counts, found = self.golden.executed(), dict[int, int]()
        for segment in (each for each in self._image.segments if each.executable):
            own = counts[self._image.offset(segment.address) // 2 :][: (segment.size + 1) // 2]
            found |= {segment.address + 2 * int(at): int(own[at]) for at in np.flatnonzero(own)}
        return found

    @cached_property
    def places(self) -> NDArray[np.intp]:
        """For each segment, its place among `places_of`. It follows from the last value that has steered."""
        landmark, count = self.segments["landmark"][:-1].astype(np.intp), len(places_of(self._spec))
        if count == 1:
            return np.zeros(len(landmark), np.intp)
        steers = (landmark > 0) & (landmark < count)
        last = np.maximum.accumulate(np.where(steers, np.arange(len(landmark)), 0))
        after = np.where(steers[last], landmark[last] % (count - 1), 0)
        return np.r_[0, after[:-2], count - 1] if len(landmark) > 1 else after

    @cached_property
    def _made(self) -> NDArray[np.intp]:
        """For each segment, the classes of its landmark and of the next, where its hash may be stored."""
        own = np.array([_NOTHING, *self._classes])[self.segments["landmark"]]
        return np.asarray(own[:-1] * 4 + own[1:])

    @cached_property
    def _reveals(self) -> NDArray[np.bool_]:
        return np.asarray((self._made // 4 == _REVEALED) | (self._made % 4 == _REVEALED))

    @cached_property
    def _roles(self) -> NDArray[np.intp]:
        """All layers below the top one are alike, and what lies behind it is a place of its own."""
        top = len(places_of(self._spec)) - 2
        return np.asarray(
            1
            + self._made
            + 16 * np.where(self.places < top, np.minimum(self.places, 2), 3 + self.places - top)
        )

    @cached_property
    def _makes_the_digest(self) -> NDArray[np.bool_]:
        """A signer's first hash call gives R, or at most a part of it."""
        found = (self.places == 0) & (len(places_of(self._spec)) > 1)
        found[0] &= bool(self.offered)
        return np.asarray(found)

    def _fewest(self, segment: int) -> int:
        """A wrong digest may select the right tree or leaf by chance, unless many of its bits are used and
        wrong. That holds for all of them if the damage is hashed again, as it is before the digest's last two
        segments. A damaged key is no hash value at all.
        """
        if self._spec.operation == "load":
            return _NEVER
        if not self._makes_the_digest[segment]:
            return 0
        params = self._signing.params
        if min(params.h, params.k * params.a) < _MANY_BITS:
            return _NEVER
        return 0 if self._makes_the_digest[segment + 2 : segment + 3].any() else 3

    @cached_property
    def items(self) -> list[Item]:
        starts, window = self.segments["start"].astype(np.int64), self.window
        following = window[np.minimum(np.searchsorted(window[:, 1], starts[:-1], "right"), len(window) - 1)]
        struck = np.flatnonzero((following[:, 0] < starts[1:]) & (following[:, 1] > starts[:-1]))
        if not self._spec.exhaustive:
            chosen = sorted(self._cover(struck).items())
            return [
                Item(i, range(starts[i], starts[i + 1]), code, int(self.places[i]), 0, self._fewest(i))
                for i, code in chosen
            ]
        edges, places, roles = (
            starts.tolist(),
            self.places.tolist(),
            np.where(self._reveals | self._makes_the_digest, 0, self._roles).tolist(),
        )
        return [
            Item(
                i, range(at, min(at + _SLICE, edges[i + 1])), _ALL_CODE, places[i], roles[i], self._fewest(i)
            )
            for i in struck.tolist()
            for at in range(edges[i], edges[i + 1], _SLICE)
        ]

    def _cover(self, candidates: NDArray[np.intp]) -> dict[int, Sequence[tuple[int, int]]]:
        """For each way through the code, choose its first segment, its last, and a random one.

        That is done apart for calls whose output is revealed, otherwise published, or kept. Nothing signs
        the top layer's root, so its segments count only for ways that no other has.
        """
        ways, count = defaultdict(list), len(places_of(self._spec))
        for way, first, last, kind, _ in self.golden.ways().tolist():
            ways[kind].append((way, (first, last + 1)))
        published = (self._made // 4 == _PUBLISHED) | (self._made % 4 == _PUBLISHED)
        roles = np.where(self._reveals, 2 + np.minimum(self.places, 2 + _LAYERS_APART), published)
        keys = np.stack([self.places == count - 2, self.segments["kind"][:-1], roles], axis=1)[candidates]
        chance = np.random.default_rng(abs(self._spec.seed)).permutation(len(self.segments))
        groups, members = np.unique(keys, axis=0, return_inverse=True)
        grouped = np.split(
            candidates[np.argsort(members.ravel(), kind="stable")], np.bincount(members.ravel()).cumsum()[:-1]
        )
        best: dict[tuple[tuple[int, tuple[int, int]], int], tuple[int, int, int]] = {}
        for (on_top, kind, role), own in zip(groups.tolist(), grouped, strict=True):
            found = int(own[0]), int(own[-1]), int(own[chance[own].argmin()])
            for key in ((way, role) for way in ways[kind]):
                first, last, other = best.setdefault(key, found)
                if not on_top or self.places[first] == count - 2:
                    best[key] = (
                        min(first, found[0]),
                        max(last, found[1]),
                        min(other, found[2], key=chance.__getitem__),
                    )
        code: dict[int, set[tuple[int, int]]] = defaultdict(set)
        for ((_, addresses), _), three in best.items():
            for segment in three:
                code[segment].add(addresses)
        return {segment: sorted(own) for segment, own in code.items()} | {int(candidates[-1]): _ALL_CODE}

    def computations(self) -> Sequence[range]:
        """Segments where a fault reuses a key: in the first and last pass, on and off the published path."""
        starts, count = self.segments["start"].tolist(), len(places_of(self._spec))
        there, found = self.places == max(0, count - 3), list[int]()
        for made in (_NOTHING * 5, _PUBLISHED * 5):
            chosen = np.flatnonzero(there & (self._made == made)).tolist()
            found += chosen[:1] + chosen[-1:]
        return [range(starts[i], starts[i + 1]) for i in dict.fromkeys(found or [(len(starts) - 1) // 2])]


def study(operation: Operation, spec: FaultSpec, offer_name: str) -> Study:
    """Workers share it."""
    key = (operation.identity, operation.request, spec.window, spec.exhaustive, spec.seed, offer_name)
    with _lock:
        if key not in _studies:
            _studies[key] = Study(operation, spec, offer_name)
            for old in list(_studies)[:-_KEPT]:
                del _studies[old]
        return _studies[key]
