"""The named values inside a signature, computed from a trace's input by the reference."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slhlab.slhdsa import Family, Params, reference
from slhlab.slhdsa._sha256 import rounds, seed_states, words_of
from slhlab.slhdsa.hashes import COMPRESSED, Address, AddressType
from slhlab.targets.inputs import TraceInput
from slhlab.targets.signing import Signing
from slhlab.targets.timeline import HashCall

SECRET = ("prf-output", "chain-value", "theta-output")
SHA2_ROUNDS = "sha2-rounds"
"""Stands for theta in a SHA2 set. A hash unit may show no other value, as its output only adds to a state."""
OF_THE_KEY = ("theta-output", SHA2_ROUNDS)
PUBLIC = ("chain-end", "fors-leaf")
VIEWS = ("value", "transition", "overwrite")

# A value may wait in a register until its chain has ended and the core has read the result.
_LONGEST_WAIT, _READING = 1200, 100
_ALL_ONES = np.uint64(2**64 - 1)

Bytes = NDArray[np.uint8]


class Chain(NamedTuple):
    """A PRF call and the F calls after it. In FORS, `layer` is None and `number` is the leaf's index.

    The bits `follows` of that index, or of a WOTS+ key pair, are XORed with the one that the message selects.
    """

    layer: int | None
    keypair: int
    number: int
    follows: int = 0

    @property
    def last_step(self) -> int:
        return 1 if self.layer is None else reference.W - 1


GIVEN = Chain(None, 0, -1)
"""That of a hash unit's one call, which lies wherever the address of each trace's input says."""


@dataclass(frozen=True)
class Intermediate:
    """Output number `step` of a chain, 0 being the PRF's, and the cycles in which the target handles it.

    `previous` is the value that it would replace in a register which holds such values in turn.
    """

    name: str
    chain: Chain
    step: int
    previous: tuple[Chain, int] | None
    cycles: range

    @property
    def kind(self) -> str:
        """The name, told apart by where it arises."""
        if self.step or self.chain == GIVEN:
            return self.name
        return f"{self.name} ({'FORS' if self.chain.layer is None else 'WOTS+'})"

    def views(self, params: Params) -> tuple[str, ...]:
        if self.name in OF_THE_KEY:
            return ("value", "transition")
        on_keccak = params.family is Family.SHAKE or (
            params.family is Family.SHA2_KECCAK_PRF and not self.step
        )
        return tuple(
            view for view, there in zip(VIEWS, (True, self.previous, on_keccak), strict=True) if there
        )

    def describe(self) -> dict[str, int | str]:
        if self.chain == GIVEN:
            return {"name": self.name}
        layer, keypair, index, follows = self.chain
        place: dict[str, int | str] = (
            {"index": index} if layer is None else {"layer": layer, "keypair": keypair, "chain": index}
        )
        place |= {"follows_the_message": follows} if follows else {}
        return {"name": self.name, **place, **({} if layer is None else {"step": self.step})}


def _of_the_key(params: Params) -> str:
    return "theta-output" if params.prf_on_keccak else SHA2_ROUNDS


def intermediates(
    calls: Sequence[HashCall], params: Params, n_cycles: int, sha2_rounds: bool = False
) -> list[Intermediate]:
    """Those that the calls of a window compute."""
    steps = [(i, call, *place) for i, call in enumerate(calls) if (place := _place(call))]
    chain_stop = {chain: call.stop for _, call, chain, _ in steps}
    found, last_end = [], None
    for i, call, chain, step in steps:
        start = max(0, call.start)
        consumed = calls[min(i + 1, len(calls) - 1)].stop
        stop = max(consumed, min(chain_stop[chain], call.stop + _LONGEST_WAIT)) + _READING
        cycles = range(start, min(n_cycles, stop))
        if step == 0 and (params.prf_on_keccak or sha2_rounds):
            found.append(Intermediate(_of_the_key(params), chain, 0, None, range(start, call.stop)))
        if step == chain.last_step:
            found.append(Intermediate(PUBLIC[chain.layer is None], chain, step, last_end, cycles))
            last_end = (chain, step)
        elif step:
            found.append(Intermediate("chain-value", chain, step, (chain, step - 1), cycles))
        else:
            found.append(Intermediate("prf-output", chain, 0, last_end, cycles))
    return found


def _place(call: HashCall) -> tuple[Chain, int] | None:
    if call.function not in ("PRF", "F"):
        return None
    if call.address is None:
        return (GIVEN, 0) if call.function == "PRF" else None
    layer, _, kind, keypair, height, position = call.address
    if kind in (AddressType.FORS_PRF, AddressType.FORS_TREE):
        return Chain(None, 0, position, call.follows), int(call.function == "F")
    return Chain(layer, keypair, height, call.follows), position + 1 if call.function == "F" else 0


def first_values(params: Params, n_samples: int, of_a_unit: bool) -> list[Intermediate]:
    """For traces without a timeline, at any sample: a unit's call, or two FORS leaves of each usual order."""
    chains = [Chain(None, 0, number, follows) for follows in (0, (1 << params.a) - 1) for number in (0, 1)]
    # The selected leaf's secret is in the signature, so only its theta is a secret.
    return [
        Intermediate(name, chain, 0, None, range(n_samples))
        for chain in ([GIVEN] if of_a_unit else chains)
        for name in ("prf-output", _of_the_key(params))
        if name in OF_THE_KEY or chain.number or not chain.follows
    ]


class _Signing(Signing):
    def resolved(self, chain: Chain) -> Chain:
        if not chain.follows:
            return chain
        if chain.layer is None:
            selected = self.revealed_leaves[chain.number >> self.params.a]
            return Chain(None, 0, chain.number ^ selected & chain.follows)
        return Chain(chain.layer, chain.keypair ^ self.position(chain.layer)[1] & chain.follows, chain.number)

    def block(self, chain: Chain) -> bytes:
        """The PRF's input."""
        return self.given.pk_seed + self._prf_address(chain).to_bytes() + self.given.sk_seed

    def outputs(self, chain: Chain) -> bytes:
        address = self._prf_address(chain)
        values = [self.fn.prf(address, self.given.sk_seed)]
        if chain == GIVEN:
            return values[0]
        if chain.layer is None:
            return values[0] + self.fn.f(address._replace(type=AddressType.FORS_TREE), values[0])
        address = address._replace(type=AddressType.WOTS_HASH)
        for step in range(chain.last_step):
            values.append(self.fn.f(address.at(chain.number, step), values[-1]))
        return b"".join(values)

    def first_public(self, chain: Chain) -> int:
        """The first step that the signature gives away, or that follows from one which it does."""
        if chain.layer is None:
            return int(chain.number not in self.revealed_leaves)
        if chain.keypair != self.position(chain.layer)[1]:
            return chain.last_step
        return reference.wots_digits(self.signed_by(chain.layer))[chain.number]

    def _prf_address(self, chain: Chain) -> Address:
        if chain == GIVEN:
            return Address.from_bytes(self.given.address)
        if chain.layer is None:
            return self.fors._replace(type=AddressType.FORS_PRF).at(0, chain.number)
        tree, _ = self.position(chain.layer)
        return Address(chain.layer, tree, AddressType.WOTS_PRF, chain.keypair, chain.number)


class Values:
    """The intermediates of a batch of traces."""

    def __init__(self, params: Params, inputs: Sequence[TraceInput]) -> None:
        self._params = params
        self._signings = [_Signing(params, each) for each in inputs]
        self._pk_seeds = _rows([each.pk_seed for each in inputs])
        self._chains: dict[Chain, tuple[Bytes, NDArray[np.intp]]] = {}

    def of(self, value: Intermediate, view: str) -> Bytes:
        """(traces, bytes): the value, or its XOR with the previous one or with PK.seed, which replaces it."""
        if value.name in OF_THE_KEY:
            blocks = _rows([signing.block(signing.resolved(value.chain)) for signing in self._signings])
            early = _sha2_rounds if value.name == SHA2_ROUNDS else _theta
            return early(blocks, self._params.n, view == "transition")
        own = self._output(value.chain, value.step)
        if view == "transition" and value.previous:
            return own ^ self._output(*value.previous)
        return own ^ self._pk_seeds if view == "overwrite" else own

    def counted(self, value: Intermediate) -> NDArray[np.bool_]:
        """The traces that a test of this value may use: for a secret, those that do not publish it."""
        if value.name in (*PUBLIC, *OF_THE_KEY) or value.chain == GIVEN:
            return np.ones(len(self._signings), bool)
        return value.step < self._chain(value.chain)[1]

    def _output(self, chain: Chain, step: int) -> Bytes:
        return self._chain(chain)[0][:, step * self._params.n :][:, : self._params.n]

    def _chain(self, chain: Chain) -> tuple[Bytes, NDArray[np.intp]]:
        if chain not in self._chains:
            outputs = _rows([signing.outputs(signing.resolved(chain)) for signing in self._signings])
            self._chains[chain] = (
                outputs,
                np.array([each.first_public(each.resolved(chain)) for each in self._signings]),
            )
        return self._chains[chain]


def _rows(values: Sequence[bytes]) -> Bytes:
    return np.frombuffer(b"".join(values), np.uint8).reshape(len(values), -1)


def _sha2_rounds(blocks: Bytes, n: int, change: bool) -> Bytes:
    """SHA-256's variable a after each of the first three rounds that take a whole word of SK.seed.

    Those words make it uniform, and its change in each round too, whatever the public inputs are.
    """
    text = np.hstack([blocks[:, n:][:, COMPRESSED], blocks[:, -n:]])
    a = np.array(rounds(seed_states(blocks[:, :n]), words_of(text[:, :36]), 9))[6:, 0]
    return np.ascontiguousarray((a[1:] ^ a[:-1] if change else a[1:]).T, "<u4").view(np.uint8)


def _theta(blocks: Bytes, n: int, change: bool) -> Bytes:
    """The lanes after the first round's theta, or what it changes in them, that flip when SK.seed does.

    Whatever the public inputs are, a low weight of these bits is exactly as likely as a high one. With the
    other lanes, the target's handling of PK.seed and the address would pass for a leak.
    """
    state = np.zeros((len(blocks) + 1, 200), np.uint8)
    end = blocks.shape[1]
    state[:-1, :end] = blocks
    state[:-1, end], state[:-1, 135] = 0x1F, 0x80
    state[-1, end - n : end] = 0xFF  # theta is linear, so this last row shows which lanes flip
    lanes = state.view("<u8").reshape(-1, 5, 5)
    parity = np.bitwise_xor.reduce(lanes, axis=1)
    right = np.roll(parity, -1, axis=1)
    effect = np.roll(parity, 1, axis=1) ^ (right << np.uint64(1) | right >> np.uint64(63))
    result = effect if change else (lanes ^ effect[:, None]).reshape(-1, 25)
    return np.ascontiguousarray(result[:-1, result[-1] == _ALL_ONES], "<u8").view(np.uint8)
