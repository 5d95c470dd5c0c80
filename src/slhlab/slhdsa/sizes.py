"""How many hash calls the parts of a signature take, with each tree computed once, and where they lie."""

from slhlab.slhdsa.params import Params


def fors_calls(params: Params) -> int:
    """All k trees, and the FORS public key."""
    return params.k * ((3 << params.a) - 1) + 1


def xmss_calls(params: Params) -> int:
    return ((16 * params.len + 2) << params.hp) - 1


def layer_offset(params: Params, layer: int) -> int:
    """Where a layer's WOTS+ signature starts, in bytes."""
    return (1 + params.k * (1 + params.a) + layer * (params.len + params.hp)) * params.n


def draft_bytes(params: Params) -> int:
    """A signature and the result of each of its parts: `slh_draft_words` of the firmware."""
    return params.sig_bytes + (params.k + 1 + params.d) * params.n


def signing_hash_calls(params: Params) -> int:
    """The hash calls of one signature, PRF_msg and H_msg included."""
    return 2 + fors_calls(params) + params.d * xmss_calls(params)
