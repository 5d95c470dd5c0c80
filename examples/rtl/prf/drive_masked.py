"""Drives the masked Keccak of the folder above through one PRF call."""


def drive(dut, x):
    dut.randomize("rand_i")
    dut.set(rst_ni=0)
    dut.tick()
    dut.set(rst_ni=1)

    key0, key1 = x.shares("sk_seed", 2)
    dut.trigger()
    dut.set(key0_i=key0, key1_i=key1, nonce_i=x.join(x["pk_seed"], x["address"]), start_i=1)
    dut.tick()
    dut.set(start_i=0)
    dut.wait("done_o", limit=100)
    dut.answer(dut["out0_o"] ^ dut["out1_o"])  # the host recombines the shares
