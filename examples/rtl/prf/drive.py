"""Drives prf_unit.sv and prf_duplicated.sv through one PRF call."""


def drive(dut, x):
    dut.set(rst_ni=0)
    dut.tick()
    dut.set(rst_ni=1)

    dut.trigger()
    dut.set(sk_seed_i=x["sk_seed"], pk_seed_i=x["pk_seed"], address_i=x["address"], start_i=1)
    dut.tick()
    dut.set(start_i=0)
    dut.wait("done_o", limit=100)
    dut.answer(dut["prf_o"])  # the lab compares this with the reference
    dut.tick()  # in which an alarm may still rise
