"""The hash calls of a design that computes SLH-DSA, and when it makes them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from slhlab.slhdsa import Params
from slhlab.slhdsa.hashes import Address, AddressType
from slhlab.targets.bit_histories import TRACES, changes, histories, upright
from slhlab.targets.capabilities import HashCalls
from slhlab.targets.inputs import TraceInput
from slhlab.targets.rtl.computing import Prf
from slhlab.targets.rtl.design import Design
from slhlab.targets.rtl.simulator import DrivenSimulator, made_up, survey, whole_run
from slhlab.targets.signing import Signing
from slhlab.targets.timeline import HashCall
from slhlab.targets.window import Window

_SEARCHED = (256, 1024, 4096, 16_384)  # cycles, until the first calls have been seen
_LEAVES = 4  # of the first FORS tree

_openings: dict[str, list[HashCall]] = {}


class DrivenCalls(HashCalls):
    shows_its_phases = False

    def __init__(self, design: Callable[[], Design], one_call: bool) -> None:
        self._design, self.one_call = design, one_call

    @property
    def first_secret_output(self) -> str | None:  # type: ignore[override]
        calls = [] if self.one_call else calls_of(self._design())
        return f"0:{calls[-1].stop}" if any(call.function == "PRF" for call in calls) else None


class _Call(NamedTuple):
    """As in `HashCall`."""

    function: str
    address: Address | None = None
    follows: int = 0


def _first_outputs(params: Params, given: TraceInput) -> Iterator[tuple[_Call, bytes]]:
    """A signer starts with the message, and then with FORS at leaf 0 or around the selected leaf."""
    signing, every = Signing(params, given), (1 << params.a) - 1
    yield _Call("PRF_msg"), signing.randomizer
    yield _Call("H_msg"), signing.fn.h_msg(signing.randomizer, given.pk_root, given.message)
    leaves = range(min(_LEAVES, 1 << params.a))
    # By the standard's order, the subtree beside the first two leaves starts at an even one.
    orders = [(0, leaves), (every, leaves), (every & ~1, leaves[2:])]
    for follows, leaf in ((follows, leaf) for follows, some in orders for leaf in some):
        address = signing.fors.at(0, leaf ^ signing.revealed_leaves[0] & follows)
        secret = signing.fn.prf(address._replace(type=AddressType.FORS_PRF), given.sk_seed)
        yield _Call("PRF", Address(type=AddressType.FORS_PRF, position=leaf), follows), secret
        yield (
            _Call("F", Address(type=AddressType.FORS_TREE, position=leaf), follows),
            signing.fn.f(address, secret),
        )


def _seen_within(design: Design, params: Params, cycles: int) -> list[HashCall]:
    """The calls whose output appears in registers on the same cycle of every trace, with the masks off."""
    drawn = (made_up(2 + index, design.spec.secret_bits) for index in range(TRACES))
    inputs = [each._replace(key_load=replace(each.key_load, masks=False)) for each in drawn]
    cycles = survey(design, cycles).stretches[-1].samples.stop
    simulator = DrivenSimulator(design, Window("cycles", 0, cycles))
    outputs = [dict(_first_outputs(params, each)) for each in inputs]
    rows = {call: np.array([list(each[call]) for each in outputs], np.uint8) for call in outputs[0]}
    wanted = {call: upright(histories(own)) for call, own in rows.items()}
    every, first = np.concatenate([*wanted.values()]), dict[int, int]()
    for found in changes(simulator, inputs, cycles):
        held = upright(found.after)
        for at in np.flatnonzero(np.isin(held, every)):
            first.setdefault(int(held[at]), int(found.cycle[at]))
    seen = {call: [first[bit] for bit in own.tolist() if bit in first] for call, own in wanted.items()}
    ends = {call: 1 + max(own) for call, own in seen.items() if 2 * len(own) > len(wanted[call])}
    calls: list[HashCall] = []
    for call in sorted(ends, key=ends.__getitem__):
        start = max((each.stop for each in calls if each.stop < ends[call]), default=0)
        calls.append(HashCall(call.function, call.address, start, ends[call], call.follows))
    return calls


def calls_of(design: Design) -> Sequence[HashCall]:
    """A hash unit's one call, or those at the start of a signature that the lab can find."""
    if not (computation := design.spec.computation):
        return []
    if isinstance(computation, Prf):
        return [HashCall("PRF", None, 0, survey(design).stretches[-1].samples.stop)]
    if (key := repr(design.identity)) not in _openings:
        for cycles in _SEARCHED:
            calls = _seen_within(design, computation.params, cycles)
            derived = [call for call in calls if call.function == "PRF"]
            # The first may be of the selected leaf, whose secret is published.
            if len(derived) > 1 or not survey(design, cycles).stretches[-1].cut:
                break
        _openings[key] = calls
    return _openings[key]


def in_cycles(design: Design, window: Window) -> Window:
    """A signer's first-prf as cycles. If that call is not found, it is all that was searched."""
    if window.name != "first-prf":
        return window
    if call := next((each for each in calls_of(design) if each.function == "PRF"), None):
        return Window("cycles", 0, call.stop)
    return Window("cycles", 0, _SEARCHED[-1]) if whole_run(design).cycles > _SEARCHED[-1] else Window("all")
