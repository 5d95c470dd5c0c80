"""FIPS 205, algorithm by algorithm. It is slow, and is the oracle for every other signer in the lab.

`sign` and `verify` are the internal functions; `slhlab.slhdsa.encode_message` turns a message, context and
pre-hash into their input.
"""

from slhlab.slhdsa.hashes import Address, AddressType, Hashes
from slhlab.slhdsa.keys import PublicKey, SecretKey, check_length
from slhlab.slhdsa.params import SPHINCS_3_1, Params

__all__ = ["keygen", "sign", "verify"]

W = 16
LG_W = 4


def _pieces(data: bytes, size: int) -> list[bytes]:
    return [data[start : start + size] for start in range(0, len(data), size)]


def base_2b(data: bytes, b: int, count: int) -> list[int]:
    """Algorithm 4: the first `count` digits of `b` bits each."""
    value, bits = int.from_bytes(data, "big"), 8 * len(data)
    return [(value >> (bits - b * (i + 1))) % 2**b for i in range(count)]


def chain(fn: Hashes, value: bytes, start: int, steps: int, adrs: Address) -> bytes:
    """Algorithm 5."""
    for step in range(start, start + steps):
        value = fn.f(adrs.at(adrs.height, step), value)
    return value


def wots_digits(message: bytes) -> list[int]:
    """Algorithm 7, lines 1 to 7: the digits of an n-byte message, then those of its checksum."""
    digits = base_2b(message, LG_W, 2 * len(message))
    checksum = sum(W - 1 - digit for digit in digits)
    return digits + base_2b((checksum << 4).to_bytes(2, "big"), LG_W, 3)


def _wots_chains(fn: Hashes, digits: list[int], sk_seed: bytes, adrs: Address) -> bytes:
    sk_adrs = adrs.with_type(AddressType.WOTS_PRF, adrs.keypair)
    return b"".join(
        chain(fn, fn.prf(sk_adrs.at(i, 0), sk_seed), 0, digit, adrs.at(i, 0))
        for i, digit in enumerate(digits)
    )


def wots_pk_gen(fn: Hashes, sk_seed: bytes, adrs: Address) -> bytes:
    """Algorithm 6."""
    ends = _wots_chains(fn, [W - 1] * fn.params.len, sk_seed, adrs)
    return fn.t(adrs.with_type(AddressType.WOTS_PK, adrs.keypair), ends)


def wots_sign(fn: Hashes, message: bytes, sk_seed: bytes, adrs: Address) -> bytes:
    """Algorithm 7."""
    return _wots_chains(fn, wots_digits(message), sk_seed, adrs)


def wots_pk_from_sig(fn: Hashes, sig: bytes, message: bytes, adrs: Address) -> bytes:
    """Algorithm 8."""
    values = _pieces(sig, fn.params.n)
    ends = b"".join(
        chain(fn, values[i], digit, W - 1 - digit, adrs.at(i, 0))
        for i, digit in enumerate(wots_digits(message))
    )
    return fn.t(adrs.with_type(AddressType.WOTS_PK, adrs.keypair), ends)


def xmss_node(fn: Hashes, sk_seed: bytes, i: int, z: int, adrs: Address) -> bytes:
    """Algorithm 9: node `i` at height `z`."""
    if z == 0:
        return wots_pk_gen(fn, sk_seed, adrs.with_type(AddressType.WOTS_HASH, i))
    left = xmss_node(fn, sk_seed, 2 * i, z - 1, adrs)
    right = xmss_node(fn, sk_seed, 2 * i + 1, z - 1, adrs)
    return fn.h(adrs.with_type(AddressType.TREE).at(z, i), left + right)


def xmss_sign(fn: Hashes, message: bytes, sk_seed: bytes, leaf: int, adrs: Address) -> bytes:
    """Algorithm 10."""
    path = b"".join(xmss_node(fn, sk_seed, (leaf >> z) ^ 1, z, adrs) for z in range(fn.params.hp))
    return wots_sign(fn, message, sk_seed, adrs.with_type(AddressType.WOTS_HASH, leaf)) + path


def _climb(fn: Hashes, node: bytes, index: int, path: bytes, adrs: Address) -> bytes:
    """The loop of Algorithms 11 and 17: from a leaf up its authentication path."""
    for height, sibling in enumerate(_pieces(path, fn.params.n), start=1):
        pair = sibling + node if index % 2 else node + sibling
        index //= 2
        node = fn.h(adrs.at(height, index), pair)
    return node


def xmss_pk_from_sig(fn: Hashes, leaf: int, sig: bytes, message: bytes, adrs: Address) -> bytes:
    """Algorithm 11."""
    wots_bytes = fn.params.len * fn.params.n
    node = wots_pk_from_sig(fn, sig[:wots_bytes], message, adrs.with_type(AddressType.WOTS_HASH, leaf))
    return _climb(fn, node, leaf, sig[wots_bytes:], adrs.with_type(AddressType.TREE))


def ht_sign(fn: Hashes, message: bytes, sk_seed: bytes, tree: int, leaf: int) -> bytes:
    """Algorithm 12."""
    sig = b""
    for layer in range(fn.params.d):
        adrs = Address(layer, tree)
        part = xmss_sign(fn, message, sk_seed, leaf, adrs)
        sig += part
        if layer < fn.params.d - 1:
            message = xmss_pk_from_sig(fn, leaf, part, message, adrs)
        tree, leaf = divmod(tree, 2**fn.params.hp)
    return sig


def ht_verify(fn: Hashes, message: bytes, sig: bytes, tree: int, leaf: int, pk_root: bytes) -> bool:
    """Algorithm 13."""
    p = fn.params
    for layer, part in enumerate(_pieces(sig, (p.len + p.hp) * p.n)):
        message = xmss_pk_from_sig(fn, leaf, part, message, Address(layer, tree))
        tree, leaf = divmod(tree, 2**p.hp)
    return message == pk_root


def fors_sk_gen(fn: Hashes, sk_seed: bytes, adrs: Address, index: int) -> bytes:
    """Algorithm 14."""
    return fn.prf(adrs.with_type(AddressType.FORS_PRF, adrs.keypair).at(0, index), sk_seed)


def fors_node(fn: Hashes, sk_seed: bytes, i: int, z: int, adrs: Address) -> bytes:
    """Algorithm 15: node `i` at height `z`."""
    if z == 0:
        return fn.f(adrs.at(0, i), fors_sk_gen(fn, sk_seed, adrs, i))
    left = fors_node(fn, sk_seed, 2 * i, z - 1, adrs)
    right = fors_node(fn, sk_seed, 2 * i + 1, z - 1, adrs)
    return fn.h(adrs.at(z, i), left + right)


def fors_indices(params: Params, md: bytes) -> list[int]:
    """The leaf that `md` selects in each FORS tree, counted across all trees."""
    if params.scheme == SPHINCS_3_1:  # md is one little-endian number, and its lowest digit comes first
        digits = [(int.from_bytes(md, "little") >> params.a * i) % 2**params.a for i in range(params.k)]
    else:
        digits = base_2b(md, params.a, params.k)
    return [tree * 2**params.a + digit for tree, digit in enumerate(digits)]


def fors_sign(fn: Hashes, md: bytes, sk_seed: bytes, adrs: Address) -> bytes:
    """Algorithm 16."""
    sig = b""
    for index in fors_indices(fn.params, md):
        sig += fors_sk_gen(fn, sk_seed, adrs, index)
        sig += b"".join(fors_node(fn, sk_seed, (index >> z) ^ 1, z, adrs) for z in range(fn.params.a))
    return sig


def fors_pk_from_sig(fn: Hashes, sig: bytes, md: bytes, adrs: Address) -> bytes:
    """Algorithm 17."""
    p = fn.params
    roots = b"".join(
        _climb(fn, fn.f(adrs.at(0, index), part[: p.n]), index, part[p.n :], adrs)
        for index, part in zip(fors_indices(p, md), _pieces(sig, (1 + p.a) * p.n), strict=True)
    )
    return fn.t(adrs.with_type(AddressType.FORS_ROOTS, adrs.keypair), roots)


def split_digest(params: Params, digest: bytes) -> tuple[bytes, int, int]:
    """Algorithm 19, lines 6 to 10: md, and the tree and leaf in layer 0."""
    tree_bits = params.h - params.hp
    md_end = (params.k * params.a + 7) // 8
    tree_end = md_end + (tree_bits + 7) // 8
    tree = int.from_bytes(digest[md_end:tree_end], "big") % 2**tree_bits
    leaf = int.from_bytes(digest[tree_end:], "big") % 2**params.hp
    return digest[:md_end], tree, leaf


def keygen(params: Params, sk_seed: bytes, sk_prf: bytes, pk_seed: bytes) -> SecretKey:
    """Derive a secret key from its three seeds (Algorithm 18)."""
    pk_root = xmss_node(Hashes(params, pk_seed), sk_seed, 0, params.hp, Address(layer=params.d - 1))
    return SecretKey(params, sk_seed, sk_prf, pk_seed, pk_root)


def sign(key: SecretKey, message: bytes, opt_rand: bytes | None = None) -> bytes:
    """Sign M' (Algorithm 19). Without `opt_rand`, the signature is the deterministic one."""
    opt_rand = key.pk_seed if opt_rand is None else opt_rand
    check_length(key.params, "opt_rand", opt_rand, key.params.n)
    fn = Hashes(key.params, key.pk_seed)
    r = fn.prf_msg(key.sk_prf, opt_rand, message)
    md, tree, leaf = split_digest(key.params, fn.h_msg(r, key.pk_root, message))
    adrs = Address(0, tree, AddressType.FORS_TREE, leaf)
    fors_sig = fors_sign(fn, md, key.sk_seed, adrs)
    fors_key = fors_pk_from_sig(fn, fors_sig, md, adrs)
    return r + fors_sig + ht_sign(fn, fors_key, key.sk_seed, tree, leaf)


def verify(key: PublicKey, message: bytes, signature: bytes) -> bool:
    """Return whether a signature of M' is valid (Algorithm 20)."""
    p = key.params
    if len(signature) != p.sig_bytes:
        return False
    fn = Hashes(p, key.pk_seed)
    fors_end = (1 + p.k * (1 + p.a)) * p.n
    md, tree, leaf = split_digest(p, fn.h_msg(signature[: p.n], key.pk_root, message))
    fors_key = fors_pk_from_sig(
        fn, signature[p.n : fors_end], md, Address(0, tree, AddressType.FORS_TREE, leaf)
    )
    return ht_verify(fn, fors_key, signature[fors_end:], tree, leaf, key.pk_root)
