"""Drives multiplier.v."""

import operator


def drive(dut, x):
    dut.trigger()
    dut.set(a=x["a"], b=x["b"], start=1)
    dut.tick()
    dut.set(start=0)
    dut.wait("done", limit=16)
    dut.expect(dut["product"], x.each(operator.mul, x["a"], x["b"], bits=32))
