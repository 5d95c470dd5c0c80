"""Drives toy_signer.sv, and collects so many words of its signature."""


def drive(dut, x, words=79):
    dut.set(rst_ni=0)
    dut.tick()
    names = ("sk_seed", "sk_prf", "pk_seed", "pk_root", "opt_rand", "message")
    dut.set(rst_ni=1, start_i=1, **{f"{name}_i": x[name] for name in names})
    dut.trigger()
    dut.tick()
    dut.set(start_i=0)
    signature = []
    for _ in range(words):
        dut.wait("valid_o", limit=40_000)
        signature.append(dut["word_o"])
        dut.tick()
    dut.answer(signature)
