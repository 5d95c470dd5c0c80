"""Drives keccak.sv. `drive` is called once for a batch of traces, which move in step."""

import hashlib


def reference(key, nonce):
    message = key.to_bytes(16, "little") + nonce.to_bytes(8, "little")
    return int.from_bytes(hashlib.shake_256(message).digest(16), "little")


def drive(dut, x):
    dut.randomize("rand_i")  # fresh bits at every tick; zeros with masks off
    dut.set(rst_ni=0)
    dut.tick(2)
    dut.set(rst_ni=1)

    k0, k1 = x.shares("key", 2)  # a fresh sharing; (key, 0) with masks off
    dut.trigger()  # the trace starts here, and ends when drive returns
    dut.set(key0_i=k0, key1_i=k1, nonce_i=x["nonce"], start_i=1)
    dut.tick()
    dut.set(start_i=0)
    dut.wait("done_o", limit=100)
    dut.expect(dut["out0_o"] ^ dut["out1_o"], x.each(reference, x["key"], x["nonce"], bits=128))
