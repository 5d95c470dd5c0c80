"""The window first-chains holds whole WOTS+ chains whose values stay secret."""

from pathlib import Path

import pytest

from slhlab.capture import Experiment, Schedule
from slhlab.evaluate.leakage.intermediates import Values, intermediates
from slhlab.targets.capabilities import Registers, Traces

pytestmark = pytest.mark.usefixtures("no_plots")

TINY = "shake:n=16,h=2,d=2,a=2,k=2"
TINY_SIGNER = Path(__file__).parents[2] / "examples/firmware/tiny.toml"


@pytest.mark.parametrize(("target", "chains"), [("accel", 4), ("cpu", 2)])
def test_a_built_in_target_has_whole_chains_that_both_engines_record_alike(target, chains):
    experiment = Experiment(target, params=TINY, window="first-chains")
    inspector = experiment.subject.get(Registers).inspector(experiment.setup)
    calls = [call for call in inspector.timeline.calls if call.function != "T"]
    assert [call.function for call in calls] == ["PRF", *["F"] * 15] * chains
    assert (calls[0].start, calls[-1].stop) == (0, inspector.n_samples) and inspector.timeline.start > 0
    model, inputs = (
        experiment.subject.get(Traces).simulator(experiment.setup, "model"),
        [Schedule(experiment)[1]],
    )
    assert (model.record(inputs, lambda _: None) == inspector.record(inputs, lambda _: None)).all()


@pytest.mark.long
def test_a_signer_that_begins_with_the_signing_key_pair_gets_chains_of_another():
    experiment = Experiment(TINY_SIGNER, window="first-chains")
    timeline, params = (
        experiment.subject.get(Registers).inspector(experiment.setup).timeline,
        experiment.parameter_set,
    )
    found = intermediates(timeline.calls, params, timeline.n_cycles)
    steps, values = (
        [each for each in found if each.name == "chain-value"],
        Values(params, Schedule(experiment).samples()),
    )
    assert len(steps) >= 14 and all(values.counted(each).all() for each in steps)


@pytest.mark.long
@pytest.mark.parametrize(("target", "verdict"), [("accel", "leak"), ("masked", "no-leak-detected")])
def test_a_specific_test_reaches_chain_values(cli, tmp_path, target, verdict):
    options = ("--window", "first-chains", "--specific", "all", "--params", TINY, "--traces", 3000)
    result = cli("tvla", "--target", target, *options, "--out", tmp_path, "--json").json
    leaking = sum(row["n_leaking"] for row in result["intermediates"] if row["name"] == "chain-value")
    assert (result["verdict"], bool(leaking)) == (verdict, verdict == "leak")
    assert result["controls"]["public_values"]["passed"] and "chain values" in result["coverage"]["secrets"]
