"""Where a fault struck, from the first place at which a signature leaves the fault-free one with its R."""

from dataclasses import dataclass

from slhlab.faults.grading import Grade, Grader, chain_ends, fault_free_signer, wots_values
from slhlab.slhdsa import SecretKey
from slhlab.slhdsa.sizes import layer_offset


@dataclass(frozen=True)
class Located:
    """`place` is "message", "FORS" or "layer N", as in a sweep."""

    place: str
    detail: str
    grade: Grade


def locate(key: SecretKey, message: bytes, signature: bytes) -> Located | None:
    """None if the signature of M' is the fault-free one. A fault in R before its first use cannot show."""
    params, n = key.params, key.params.n
    right = fault_free_signer(key, message)(signature[:n])
    if signature == right:
        return None
    grader = Grader(key.public_key, message, right)
    grade = grader.grade(signature)
    changed = [at // n for at in range(0, len(right), n) if signature[at : at + n] != right[at : at + n]]
    fors = layer_offset(params, 0) // n
    if changed[0] < fors:
        trees = {(value - 1) // (1 + params.a) for value in changed if value < fors}
        if len(trees) > max(1, params.k // 2):
            return Located("message", "R or the digest, or else the message or key is another", grade)
        tree, step = divmod(changed[0] - 1, 1 + params.a)
        what = f"beneath the path's node at height {step - 1}" if step else "the secret value"
        return Located("FORS", f"tree {tree}, {what}", grade)
    layer, step = divmod(changed[0] - fors, params.len + params.hp)
    if step >= params.len:
        return Located(f"layer {layer}", f"beneath the path's node at height {step - params.len}", grade)
    given, expected = (wots_values(params, each, layer) for each in (signature, right))
    ends, right_ends = (chain_ends(key.public_key, grader.keys[layer], each) for each in (given, expected))
    chains = [chain for chain in range(params.len) if given[chain] != expected[chain]]
    # If several values stand elsewhere on their chains, the key has signed another value and its checksum.
    if sum(not set(ends[chain]).isdisjoint(right_ends[chain]) for chain in chains) > 1:
        if layer:
            return Located(f"layer {layer - 1}", "the signing leaf, or a node from there to the root", grade)
        return Located("FORS", "a signing leaf, or a node from there to the public key", grade)
    detail = f"WOTS+ chain {chains[0]}" if len(chains) == 1 else f"{len(chains)} WOTS+ chains"
    return Located(f"layer {layer}", detail, grade)
