"""The AVX-512 paths, with the real instructions, on processors that Bochs emulates."""

import platform

import emulators
import numpy as np
import pytest
from sim.model.model_support import HERE, inputs_for, random_commands
from slhdsa.signer_support import FLAGS, need, run

from slhlab.sim.model.build import PATHS, SOURCES, compiler_flags
from slhlab.targets.soc import regmap
from slhlab.targets.soc.model_recorder import ModelRecorder


def case_header(model, inputs):
    """What the recorder hands to the native code, as C++."""
    plan = model._plan
    fields = ["kSpans" if name == "spans" else str(getattr(plan, name)) for name, _ in plan._fields_]
    arrays = {
        "uint8_t kImage": model._image.rstrip(b"\0"),
        "uint8_t kRequests": model._begin(inputs),
        "u32 kSpans": plan.spans[: 2 * (plan.key_load_spans + plan.sign_spans)],
    }
    lines = [f"const {name}[] = {{{','.join(map(str, values))}}};" for name, values in arrays.items()]
    return "\n".join([*lines, f"const Plan kPlan = {{{','.join(fields)}}};"])


@pytest.mark.long
@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs a compiler for x86-64")
@pytest.mark.parametrize(
    ("target", "processor", "variant"), [("masked", "corei7_icelake_u", 0), ("accel", "corei7_skylake_x", 1)]
)
def test_avx512_under_bochs(tmp_path, monkeypatch, target, processor, variant):
    need("gcc", "objcopy", "objdump", "bochs")
    recorder = random_commands(tmp_path, target, 3, "0:30000")
    inputs = inputs_for(recorder, 8)
    (tmp_path / "case.h").write_text(case_header(ModelRecorder(recorder), inputs))
    (tmp_path / "soc_map.h").write_text(regmap.c_header(vars(regmap.MAP)))
    flags = [
        *compiler_flags(recorder.design.keccak_shares, PATHS["avx512"][variant]),
        "-Werror",
        "-fno-exceptions",
    ]
    run("g++", *flags, "-I.", f"-I{SOURCES}", "-c", HERE / "bare_model.cpp", cwd=tmp_path)
    code = run("objdump", "-d", "bare_model.o", cwd=tmp_path)
    assert "vpternlogq" in code
    assert "vprolq" in code
    assert ("vpopcntq" in code) == (variant == 0)

    run("gcc", "-O2", "-static", *FLAGS, "bare_model.o", *emulators.BARE, "-o", "elf", cwd=tmp_path)
    monkeypatch.setattr(emulators, "_SETTINGS", emulators._SETTINGS.replace("corei7_skylake_x", processor))
    weights = np.arange(1, recorder.n_samples + 1)
    expected = "".join(f"{int(weights @ recorder.record(*each)):016x}\n" for each in inputs)
    assert expected in emulators.run_under_bochs(tmp_path / "elf")
