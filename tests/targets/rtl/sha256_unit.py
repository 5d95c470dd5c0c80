"""Drives sha256_unit.sv through the second block of a PRF call. The host has hashed the block of PK.seed."""


def drive(dut, x):
    dut.set(rst_ni=0)
    dut.tick()
    text = x.join(x["compressed_address"], x["sk_seed"])
    size = len(text) // 8
    block = x.join(text, b"\x80".ljust(56 - size, b"\0"), (8 * (64 + size)).to_bytes(8))
    dut.set(rst_ni=1, write_i=1)
    for word in block.swapped(32).words(32):
        dut.set(word_i=word)
        dut.tick()
    dut.trigger()
    dut.set(write_i=0, start_i=1, hash_i=x["seed_state"].swapped(32))
    dut.tick()
    dut.set(start_i=0)
    dut.wait("done_o")
    dut.answer(dut["hash_o"].swapped(32))
