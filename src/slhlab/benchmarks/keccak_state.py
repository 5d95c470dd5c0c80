"""Drives keccak_state.sv: 26 cycles fill its guards and masks. A PRF call's start is tested."""

from typing import Any


def drive(dut: Any, x: Any) -> None:
    a, b, c = x.shares("key", 3)
    dut.randomize("random_i")
    dut.set(sk_seed_i=a | b << 256 | c << 512, pk_seed_i=x["seed"], guards_i=1)
    dut.tick()
    dut.set(guards_i=0, load_i=1)
    dut.tick(25)
    dut.trigger()
    dut.set(tweak_i=1, prf_i=1)
    dut.tick()
    dut.set(load_i=0, tweak_i=0, prf_i=0, round_i=1)
    for number in range(5):
        dut.set(number_i=number)
        dut.tick()
