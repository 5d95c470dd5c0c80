"""Finds the cycles in which a built-in target computes its first WOTS+ chains."""

import numpy as np

from slhlab._progress import progress
from slhlab.errors import ToolError
from slhlab.sim.cache import cached
from slhlab.slhdsa import Params
from slhlab.slhdsa.hashes import AddressType
from slhlab.slhdsa.reference import W
from slhlab.targets.inputs import MESSAGE_BYTES
from slhlab.targets.soc import mailbox
from slhlab.targets.soc._native import EVENT, Stop
from slhlab.targets.soc.booted import NO_PROBES, BootedSoc
from slhlab.targets.soc.design import Design, build_firmware
from slhlab.targets.soc.machine import Probes
from slhlab.targets.window import FIRST_CHAINS, Window

_STEP = 1 << 17


def in_cycles(design: Design, params: Params, window: Window, message_bytes: int = MESSAGE_BYTES) -> Window:
    """Return first-chains as a window A:B, which the constant schedule allows, and any other as it is."""
    if window != FIRST_CHAINS:
        return window
    # The unit rests only after a key pair's last chain. Elsewhere its rounds drown the public chain ends,
    # which are a specific test's control. A chain in software has hundreds of times as many samples.
    chains = range(params.len - 3, params.len + 1) if design.keccak_shares else range(2)
    folder = cached(
        "first-chains",
        (design.target, design.hashes(), build_firmware(design).pieces, params, message_bytes, chains),
        lambda out: (out / "window").write_text(_find(BootedSoc(design), params, message_bytes, chains)),
    )
    return Window.parse((folder / "window").read_text())


def _find(soc: BootedSoc, params: Params, message_bytes: int, chains: range) -> str:
    soc.command(mailbox.load_key(params, mailbox.zero_key(soc.design.target, params)))
    mailbox.post(soc, mailbox.sign(params, bytes(message_bytes), bytes(params.n)))
    events = [np.empty(0, EVENT)]
    with progress("Finding the first WOTS+ chains, cycles", None) as advance:
        for at in range(0, soc.cycle_budget(params), _STEP):
            stop, cycles = soc.step(_STEP, Probes(events=events, filled=at), start=not at)
            advance(cycles)
            kept = np.concatenate(events)
            starts = np.flatnonzero((kept["begins"] != 0) & (kept["adrs"][:, 3] == AddressType.WOTS_PRF))
            # Each call of a chain makes two events: one as it begins, and one as it ends.
            if len(starts) >= chains.stop and (last := starts[chains[-1]] + 2 * W - 1) < len(kept):
                return f"{kept['cycle'][starts[chains.start]]}:{int(kept['cycle'][last]) + 1}"
            events = [kept if len(starts) else kept[:0]]
            if stop is Stop.DONE:
                mailbox.status(soc)
                break
    raise ToolError(NO_PROBES)
