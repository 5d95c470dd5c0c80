"""Key recovery on hash units of several shapes, with a profile that is read off their registers."""

import hashlib
from pathlib import Path

import numpy as np
import pytest

from slhlab import slhdsa
from slhlab.campaign import Execution, capture, recover
from slhlab.capture import Experiment
from slhlab.traces import open_traces

HERE = Path(__file__).parent
UNITS = HERE.parents[2] / "examples" / "rtl" / "prf"
long = pytest.mark.long


@pytest.fixture
def captured(tmp_path):
    """Captures a set, and returns it with its key, which follows from `number`."""

    def make(path, number=0, traces=3000, schedule="one-key", **settings):
        params = Experiment(path).parameter_set
        key = slhdsa.keygen(params, hashlib.shake_128(b"%d" % number).digest(3 * params.n))
        own = key if schedule == "one-key" else None
        experiment = Experiment(path, traces=traces, schedule=schedule, key=own, **settings)
        return capture(experiment, tmp_path / f"{schedule}-{number}.zarr", Execution(1)).path, key

    return make


@pytest.fixture
def unit(target):
    def write(top, params, **parameters):
        sources = sorted(UNITS.glob("prf_*.sv")) if top == "prf_unit" else [HERE / f"{top}.sv"]
        driver = UNITS / "drive.py" if top == "prf_unit" else HERE / f"{top}.py"
        table = {
            "top": top,
            "sources": [*map(str, sources)],
            "driver": str(driver),
            "secret": None,
            "public": None,
        }
        return target("pass", **table, computes="prf", params=params, parameters=parameters or None)

    return write


@pytest.mark.parametrize("name", ["plain", "duplicated"])
def test_the_unmasked_examples_give_their_key(captured, name):
    stored, key = captured(path := UNITS / f"{name}.toml")
    result = recover(stored, target=path)
    assert (result.sk_seed, result.warnings) == (key.sk_seed, [])
    (template,) = result.attack.profile.templates.values()
    assert template.points.tolist() == [0, 1, 2] and template.unexplained.max() < 0.1


def test_the_masked_example_gives_nothing_until_its_masks_are_off(captured):
    path = UNITS / "masked.toml"
    result = recover(captured(path)[0], target=path)
    assert result.sk_seed is None and "no sample shows SK.seed" in result.summary
    stored, key = captured(path, 1, masks=False)
    assert recover(stored, target=path).sk_seed == key.sk_seed


SHAPES = [
    ("sha256_unit", "sha2-128f", {}),
    ("sha256_unit", "sha2-256s", {}),
    ("serial_keccak", "shake-256f", {"Step": 4, "Shift": 1}),
    pytest.param("sha256_unit", "sha2-192f", {"Cycles": 2, "Ring": 1}, marks=long),
    pytest.param("serial_keccak", "shake-192s", {"Step": 64}, marks=long),
    pytest.param("serial_keccak", "shake-128f", {"Step": 1}, marks=long),
]


@pytest.mark.parametrize(("top", "params", "parameters"), SHAPES)
def test_other_shapes_give_their_key(captured, unit, top, params, parameters):
    stored, key = captured(path := unit(top, params, **parameters), traces=1500)
    assert recover(stored, target=path).sk_seed == key.sk_seed


def test_the_key_comes_from_the_samples_and_a_measured_set_needs_only_its_addresses(captured, tmp_path):
    path = UNITS / "plain.toml"
    (victim, key), (known, _) = captured(path), captured(path, traces=600, schedule="profile")
    assert recover(victim, known, target=path).sk_seed == key.sk_seed

    def bare(stored, name, *more, order=slice(None)):
        with open_traces(stored) as traces:
            fields = {field: traces.field(field) for field in ("pk_seed", "pk_root", "address", *more)}
            np.savez(tmp_path / name, traces=traces.read()[order] * 0.01 + 3, **fields)
        return tmp_path / name

    found = recover(bare(victim, "victim.npz"), bare(known, "known.npz", "sk_seed"), params=key.params)
    assert found.sk_seed == key.sk_seed
    mixed = bare(victim, "mixed.npz", order=slice(None, None, -1))
    assert recover(mixed, found.attack.profile, params=key.params, effort=0.01).sk_seed is None


@long
@pytest.mark.parametrize("noise", [0, 5])
@pytest.mark.parametrize(
    ("top", "params", "parameters"),
    [
        ("prf_unit", "shake-128f", {}),
        ("prf_unit", "shake-192s", {"N": 24}),
        ("prf_unit", "shake-256f", {"N": 32}),
        ("serial_keccak", "shake-128f", {"Step": 4, "Shift": 1}),
        ("sha256_unit", "sha2-128f", {}),
        ("sha256_unit", "sha2-256s", {}),
    ],
)
def test_five_keys_of_each_shape(captured, unit, top, params, parameters, noise):
    """The figures of docs/results/recovery.md."""
    path, profile, found = unit(top, params, **parameters), None, 0
    for number in range(5):
        stored, key = captured(path, number, noise=noise)
        result = recover(stored, profile, target=path)
        profile, found = result.attack.profile, found + (result.sk_seed == key.sk_seed)
    print(f"\n{top}, {params}, noise {noise}: {found} of 5 keys")
    assert found >= (3 if noise else 5)
