"""What the model's tests share: comparison with Verilator, and firmware that does odd things."""

import re
from pathlib import Path

import numpy as np
from targets.soc.random_programs import generate
from targets.soc.sim_support import altered, random_input

from slhlab.sim import Recorder
from slhlab.targets.soc.model_recorder import ModelRecorder
from slhlab.targets.soc.regmap import MAP

HERE = Path(__file__).parent


def tiny(family, n=16):
    return f"{family}:n={n},h=2,d=1,a=2,k=2"


def inputs_for(recorder, count, masks=True):
    return [random_input(recorder.design.target, recorder.params.n, seed, masks) for seed in range(count)]


def assert_same(recorder, count, path=None, compared=None, masks=True):
    """Record `count` traces with the model, and hold those in `compared` against Verilator."""
    model, inputs = ModelRecorder(recorder, path), inputs_for(recorder, count, masks)
    traces = model.record_many(inputs)
    for row in range(count) if compared is None else compared:
        differences = np.flatnonzero(traces[row] != recorder.record(*inputs[row]))
        assert not len(differences), f"trace {row} differs from sample {differences[0]} on"
    assert len({trace.tobytes() for trace in traces}) == count
    return model


def running(folder, target, name, source):
    """The target with firmware whose sign command first calls `detour`, which `source` defines."""
    old = "static uint32_t sign(void) {"
    design = altered(folder, target, "firmware", "soc/main.c", old, f"void detour(void);\n{old} detour();")
    (design.firmware / "soc" / name).write_text(source)
    return design


def random_commands(folder, target, seed, window):
    source = f"#define SEED {seed}\n" + (HERE / "random_commands.c").read_text()
    recorder = Recorder(running(folder, target, "detour.c", source), tiny("shake"), window)
    assert recorder.record(*inputs_for(recorder, 1)[0])[-2000:].mean() > 50, "the commands are stuck"
    return recorder


def random_instructions(folder, seed, branches):
    """Every instruction of the core, on values that come from the message."""
    text = generate(seed, rounds=4)[0].replace("_start", "detour").replace("ebreak", "j .")
    text = text.replace('.section .reset, "ax"', ".text")
    text = re.sub(
        r"^li (x9|x12|x20), (\d+)$",
        lambda found: (
            f"li {found[1]}, {MAP.MAILBOX_MESSAGE}\nlw {found[1]}, {int(found[2]) % 8 * 4}({found[1]})"
        ),
        text,
        flags=re.MULTILINE,
    )
    if not branches:
        text = re.sub(r"^(c\.)?b(eq|ne|lt|ge)\w* .*$", "", text, flags=re.MULTILINE)
    return Recorder(running(folder, "cpu", "detour.S", text), tiny("shake"), "0:15000")
