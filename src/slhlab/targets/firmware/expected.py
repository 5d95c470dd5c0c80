"""The outputs of the hash calls that any right signer makes, whatever their order."""

from contextlib import suppress
from typing import NamedTuple

from slhlab.slhdsa import Params, reference
from slhlab.slhdsa.hashes import FORS_TYPES, Address, AddressType, Hashes
from slhlab.targets.inputs import TraceInput


class Output(NamedTuple):
    function: str
    address: Address | None
    value: bytes


class _Enough(Exception):
    pass


class Expected(Hashes):
    """`outputs` holds the first `count`, in an order in which those that signers tend to start with lead."""

    def __init__(self, params: Params, given: TraceInput, count: int) -> None:
        super().__init__(params, given.pk_seed)
        self._sk_seed, self._count = given.sk_seed, count
        self._nodes: dict[tuple[int, int], bytes] = {}
        r = self.prf_msg(given.sk_prf, given.opt_rand, given.message)
        # A small set's digest is too short to recognise. That of a large one starts with it.
        large = Hashes(Params(params.family, params.n, 64, 8, 14, 22), given.pk_seed)
        digest = large.h_msg(r, given.pk_root, given.message)
        self.outputs = [Output("PRF_msg", None, r), Output("H_msg", None, digest[: params.n])]
        self.md, self._tree, self._leaf = reference.split_digest(params, digest[: params.m])
        self.leaves = reference.fors_indices(params, self.md)
        self.fors = Address(0, self._tree, AddressType.FORS_TREE, self._leaf)
        with suppress(_Enough):
            if count:
                self._sign()

    def selected(self, address: Address) -> int:
        """What the message selects where this call lies: a FORS tree's leaf or node, or a key pair."""
        p = self.params
        if address.type == AddressType.FORS_ROOTS:
            return 0
        if address.type in FORS_TYPES:
            leaf = self.leaves[address.position << address.height >> p.a]
            return leaf % (1 << p.a) >> address.height
        leaf = (self._tree << p.hp | self._leaf) >> p.hp * address.layer & (1 << p.hp) - 1
        return leaf >> address.height if address.type == AddressType.TREE else leaf

    def _sign(self) -> None:
        p = self.params
        for leaf in self.leaves:
            for height in range(p.a + 1):
                self._node(leaf >> height, height)
                self._node(leaf >> p.a << p.a >> height, height)
        roots = b"".join(self._nodes[tree, p.a] for tree in range(p.k))
        self.t(self.fors.with_type(AddressType.FORS_ROOTS, self._leaf), roots)
        for layer in range(p.d):
            reference.xmss_node(self, self._sk_seed, 0, p.hp, Address(layer, self._tree >> p.hp * layer))

    def _node(self, index: int, height: int) -> bytes:
        if (index, height) not in self._nodes:
            if height:
                pair = self._node(2 * index, height - 1) + self._node(2 * index + 1, height - 1)
                self._nodes[index, height] = self.h(self.fors.at(height, index), pair)
            else:
                self._nodes[index, 0] = reference.fors_node(self, self._sk_seed, index, 0, self.fors)
        return self._nodes[index, height]

    def _note(self, function: str, address: Address, value: bytes) -> bytes:
        self.outputs.append(Output(function, address, value))
        if len(self.outputs) >= self._count:
            raise _Enough
        return value

    def prf(self, adrs: Address, sk_seed: bytes) -> bytes:
        return self._note("PRF", adrs, super().prf(adrs, sk_seed))

    def f(self, adrs: Address, value: bytes) -> bytes:
        return self._note("F", adrs, super().f(adrs, value))

    def h(self, adrs: Address, pair: bytes) -> bytes:
        return self._note("H", adrs, super().h(adrs, pair))

    def t(self, adrs: Address, values: bytes) -> bytes:
        return self._note("T", adrs, super().t(adrs, values))
