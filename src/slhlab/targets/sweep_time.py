"""How long a sweep of the instruction level takes, as far as that is known before its program has run."""

from slhlab._settings import parse_span
from slhlab.slhdsa import Params
from slhlab.slhdsa.sizes import signing_hash_calls, xmss_calls

# Fitted to the sweeps of docs/results/instruction-faults.md.
_CHOSEN_SECONDS = 50
_STUDY_SECONDS_A_CALL = 8e-4
_EVERY_SKIP_SECONDS_A_CALL = 0.04
_REDUNDANT = 2.5  # a signer that is swept for pairs does its work twice
_FEWEST_INSTRUCTIONS_A_CALL = 2500
_OFFERS = 3


def sweep_seconds(params: Params, operation: str, window: str, exhaustive: bool, pairs: bool) -> float:
    verifying = params.k * (params.a + 1) + params.h + params.d * params.len * 8
    calls = {"verify": _OFFERS * verifying, "keygen": xmss_calls(params)}.get(
        operation, signing_hash_calls(params)
    )
    struck: float = calls if exhaustive and operation != "load" and window != "decision" else 0
    if window[:1].isdigit():
        struck = min(struck, len(parse_span(window, "the window")) / _FEWEST_INSTRUCTIONS_A_CALL)
    seconds = _CHOSEN_SECONDS + calls * _STUDY_SECONDS_A_CALL + struck * _EVERY_SKIP_SECONDS_A_CALL
    return seconds * (_REDUNDANT if pairs else 1)
