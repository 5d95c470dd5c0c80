"""Drives serial_keccak.sv through a PRF call, whose block the host pads."""


def drive(dut, x):
    dut.set(rst_ni=0)
    dut.tick()
    text = x.join(x["pk_seed"], x["address"], x["sk_seed"])
    block = x.join(text, b"\x1f".ljust(135 - len(text) // 8, b"\0"), b"\x80")
    dut.set(rst_ni=1, write_i=1)
    for at, lane in enumerate(block.words(64)):
        dut.set(at_i=at, lane_i=lane)
        dut.tick()
    dut.trigger()
    dut.set(write_i=0, start_i=1)
    dut.tick()
    dut.set(start_i=0)
    dut.wait("done_o")
    lanes = []
    for at in range(len(x["sk_seed"]) // 64):
        dut.set(at_i=at)
        lanes.append(dut["lane_o"])
    dut.answer(lanes)
