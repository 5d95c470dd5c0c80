"""The model against Verilator, sample by sample."""

import numpy as np
import pytest
from sim.model.model_support import (
    assert_same,
    inputs_for,
    random_commands,
    random_instructions,
    running,
    tiny,
)

from slhlab import InputError, ToolError
from slhlab.sim import Recorder
from slhlab.sim.model import build
from slhlab.sim.model.build import VectorPath
from slhlab.targets.soc.design import TARGETS, Design
from slhlab.targets.soc.model_recorder import CHECKED_RTL, ModelRecorder, circuit_hash

FAMILIES = ("shake", "sha2", "sha2-keccak-prf")
SIGNERS = [(t, f) for t in ("accel", "masked") for f in FAMILIES if (t, f) != ("masked", "sha2")]


def full(family, size):
    hash_name, dash, variant = family.partition("-")
    return f"{hash_name}-{size}{dash}{variant}"


def test_the_shipped_rtl_is_the_checked_one():
    assert circuit_hash(Design("masked")) == CHECKED_RTL, "see the docstring of CHECKED_RTL"


@pytest.mark.parametrize("n", [16, 24, 32])
@pytest.mark.parametrize(("target", "family"), SIGNERS)
def test_whole_signatures(target, family, n):
    model = assert_same(Recorder(target, tiny(family, n), "all"), 9, compared=[0, n // 8 - 1, 8])
    assert model.restarted == 0


@pytest.mark.parametrize("n", [16, 24, 32])
@pytest.mark.parametrize("family", FAMILIES)
def test_long_windows_on_cpu(family, n):
    model = assert_same(Recorder("cpu", tiny(family, n), "0:400000"), 4, compared=[n // 8 - 1])
    assert model.restarted == 0


@pytest.mark.parametrize("window", ["key-load", "first-prf", "0:1", "70001:70131"])
@pytest.mark.parametrize("target", TARGETS)
def test_windows(target, window):
    recorder = Recorder(target, "shake-128f", window)
    inputs = inputs_for(recorder, 70)  # more than one batch, and a last pack that is not full
    traces = ModelRecorder(recorder).record_many(inputs)
    for row in (0, 63, 69):
        assert np.array_equal(traces[row], recorder.record(*inputs[row]))


def test_masks_off():
    assert_same(Recorder("masked", tiny("shake"), "all"), 2, masks=False)


def test_pieces_are_the_columns_of_whole_traces():
    recorder = Recorder("accel", tiny("shake"), "all")
    model, inputs = ModelRecorder(recorder), inputs_for(recorder, 11)
    pieces = [(first, piece.copy()) for first, piece in model.pieces(inputs, 333)]
    assert [first for first, _ in pieces] == list(range(0, recorder.n_samples, 333))
    assert np.array_equal(np.hstack([piece for _, piece in pieces]), model.record_many(inputs))


@pytest.mark.parametrize("target", ["accel", "masked"])
def test_random_commands_to_the_hash_unit(tmp_path, target):
    assert assert_same(random_commands(tmp_path, target, 1, "0:200000"), 4, compared=[1, 3]).restarted == 0


@pytest.mark.parametrize(
    "path", ["avx2", "portable", VectorPath(8)], ids=["avx2", "portable", "8 generic lanes"]
)
def test_other_vector_paths(tmp_path, monkeypatch, path):
    if path == "avx2" and not build.PATHS[path][-1].runs_here():
        pytest.skip("this processor has no AVX2")
    if isinstance(path, VectorPath):  # optimising vectors that the processor lacks takes the compiler long
        monkeypatch.setattr(build, "_FLAGS", (*build._FLAGS, "-Og"))
    assert_same(random_commands(tmp_path, "masked", 2, "0:60000"), 9, path, compared=[0, 5, 7, 8])
    assert_same(Recorder("masked", tiny("shake"), "all"), 9, path, compared=[1, 6])


@pytest.mark.parametrize("branches", [False, True], ids=["lockstep", "diverging"])
def test_random_instructions(tmp_path, branches):
    model = assert_same(random_instructions(tmp_path, 1, branches), 10)
    assert (model.restarted > 0) == branches


DIVERGING = """
#include "soc.h"
static uint32_t code[2], table[64];
void detour(void) {
    const volatile uint8_t *input = (const volatile uint8_t *)MAILBOX(MESSAGE);
    for (volatile uint32_t wait = 0; wait < 500; wait++) /* some pieces pass in lockstep */
        ((volatile uint8_t *)table)[input[wait % 32]] += input[0];
    REG(COMMAND) = OP_SECRET | (input[0] & 1) << FIELD_STEPS;  /* the unit's timing */
    IO[REG_HEIGHT + (input[1] & 1)] = REG(RESULT);             /* which register */
    for (volatile uint32_t wait = 0; wait < 200; wait++) {}
    code[0] = 0x00000513 | (input[2] & 1) << 20;               /* the instruction: li a0, bit */
    code[1] = 0x00008067;
    __asm__ volatile("" : : : "memory");
    ((void (*)(void))code)();
    REG(CONFIG) = input[3] & 1;
}
"""


def test_traces_that_part_in_the_middle_of_a_window(tmp_path):
    design = running(tmp_path, "accel", "detour.c", DIVERGING)
    main = design.firmware / "soc/main.c"  # it also answers during the boot, when nobody has asked
    main.write_text(main.read_text().replace("int main(void) {", "int main(void) { soc_answer(0);"))
    recorder = Recorder(design, "shake-128f", "100:20000")
    model, inputs = ModelRecorder(recorder), inputs_for(recorder, 24)
    traces = np.hstack([piece.copy() for _, piece in model.pieces(inputs, 1024)])
    assert np.array_equal(traces, [recorder.record(*each) for each in inputs])
    assert model.restarted > 12


MISBEHAVING = """
#include "soc.h"
void detour(void) {
    uint32_t misdeed = *MAILBOX(MESSAGE);
    if (misdeed == 1)
        for (volatile uint32_t wait = 0; wait < 5; wait++) {}
    if (misdeed == 2)
        __asm__("ebreak");
    while (misdeed == 3) {}
}
"""


@pytest.mark.parametrize(
    ("misdeed", "window", "complaint"),
    [
        (1, "first-prf", "timing depends on its input"),
        (1, "sign", "timing depends on its input"),
        (2, "0:5000", "crashed: ebreak"),
        (3, "0:1001000", "hung"),
    ],
)
def test_firmware_that_fails_on_one_input_fails_as_under_verilator(tmp_path, misdeed, window, complaint):
    params = "shake-128f" if ":" in window else tiny("shake")
    recorder = Recorder(running(tmp_path, "accel", "detour.c", MISBEHAVING), params, window)
    model, inputs = ModelRecorder(recorder), inputs_for(recorder, 3)
    good = model.record_many(inputs)
    bad = (inputs[0][0], bytes([misdeed]) + bytes(31), inputs[0][2])
    with pytest.raises(ToolError, match=complaint):
        model.record_many([*inputs, bad])
    assert np.array_equal(model.record_many(inputs), good)


def test_bad_arguments_are_refused():
    recorder = Recorder("accel", "shake-128f", "key-load")
    [(key, message, opt_rand)] = inputs_for(recorder, 1)
    with pytest.raises(InputError, match="length"):
        ModelRecorder(recorder).record_many([(key, message + b"!", opt_rand)])
    with pytest.raises(ValueError, match="shape"):
        ModelRecorder(recorder).record_many([(key, message, opt_rand)], np.empty((1, 5), np.uint16))
    with pytest.raises(InputError, match="vector path"):
        ModelRecorder(recorder, "mmx")


@pytest.mark.long
@pytest.mark.parametrize("size", ["128f", "192f", "256f", "128s", "192s", "256s"])
@pytest.mark.parametrize(("target", "family"), SIGNERS)
def test_full_size_signatures(target, family, size):
    try:
        recorder = Recorder(target, full(family, size), "all")
    except InputError as error:
        if "more than" not in str(error):
            raise
        pytest.skip(str(error))
    assert assert_same(recorder, 2, compared=[1]).restarted == 0


@pytest.mark.long
@pytest.mark.parametrize("size", ["128f", "192f", "256f"])
@pytest.mark.parametrize("family", FAMILIES)
def test_very_long_windows_on_cpu(family, size):
    assert assert_same(Recorder("cpu", full(family, size), "0:10000000"), 2, compared=[1]).restarted == 0
