"""TVLA on the gate engine's power."""

import pytest

from slhlab import InputError
from slhlab.capture import Experiment


def test_glitches_show_what_settled_nets_hide_and_the_leak_names_its_net(gadget, run):
    target = gadget('dut.set(race_a=join(x.shares("a", 2)), race_r=x.mask(2))\ndut.tick()')
    settled = run("tvla", target, "--leakage", "nets", "--traces", 4000)
    assert (settled["verdict"], settled["controls"]["masks_off"]["passed"]) == ("no-leak-detected", True)
    (leak,) = run("tvla", target, "--leakage", "glitches", "--traces", 4000)["leaks"]
    assert [(net["name"], net["line"]) for net in leak["nets"]] == [("race_y", "gadgets.v:35")]
    assert leak["nets"][0]["difference"] == pytest.approx(-0.5, abs=0.1)


def test_a_liberty_file_gives_other_traces_of_the_same_verdict(examples, run, test_data):
    model = f"glitches,liberty={next((test_data / 'cells').glob('*.lib'))}"
    unit, timed = (
        run("tvla", examples / "multiplier.toml", "--leakage", each) for each in ("glitches", model)
    )
    assert unit["verdict"] == timed["verdict"] == "leak" and unit["max_abs_t"] != timed["max_abs_t"]


@pytest.mark.long
def test_the_key_load_of_masked_leaks_on_its_nets_only_without_masks(run):
    result = run("tvla", "masked", "--leakage", "nets", "--window", "key-load", "--traces", 500)
    assert (result["verdict"], result["controls"]["masks_off"]["passed"]) == ("no-leak-detected", True)


@pytest.mark.parametrize(
    ("model", "cause"), [("nets,gain.cpu=2", "register groups"), ("liberty=a.lib", "only glitches")]
)
def test_settings_that_do_not_go_together(model, cause):
    with pytest.raises(InputError, match=cause):
        Experiment("accel", leakage=model)
