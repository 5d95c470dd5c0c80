"""Drives masked_and.v."""


def drive(dut, x):
    (a0, a1), (b0, b1) = x.shares("a", 2), x.shares("b", 2)
    dut.randomize("mask")
    dut.trigger()
    dut.set(a0=a0, a1=a1, b0=b0, b1=b1)
    dut.tick()
    dut.expect(dut["y0"] ^ dut["y1"], x["a"] & x["b"])
