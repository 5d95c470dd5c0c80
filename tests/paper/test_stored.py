"""Long runs, boiled down for the notebooks."""

import json
import shlex
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from slhlab import InputError
from slhlab.campaign import Execution, tvla
from slhlab.capture import Experiment
from slhlab.paper.published import FIGURE_6, FIGURE_7
from slhlab.paper.stored import condense, load_stored, stored_names

pytestmark = pytest.mark.usefixtures("no_plots")


@pytest.fixture
def run(tmp_path):
    experiment = Experiment("accel", window="2000:42000", traces=40, seed=5, backend="model")
    return tvla(experiment, tmp_path / "run", Execution(1))


def test_peaks_survive_and_the_command_repeats_the_run(tmp_path, run, cli):
    stored, t = condense(tmp_path / "run", tmp_path / "run.json"), run.assessment.t
    assert stored.n_traces == 40
    assert (
        stored.summary()
        == f"Simulated: {run.assessment.summary().split('. ')[0]}. Inconclusive: {run.doubts[0].seen}."
    )
    assert len(stored.t) <= 12_000
    assert {t.argmax(), t.argmin()} <= set(stored.samples)
    assert stored.t == pytest.approx(t[stored.samples], rel=1e-4)
    drawn = stored.plot_t().axes[0].lines[0].get_ydata()
    assert (drawn.min(), drawn.max()) == pytest.approx((t.min(), t.max()), rel=1e-4)

    assert cli(*shlex.split(stored.command)[1:-1], tmp_path / "again").status == 0
    assert np.array_equal(np.load(tmp_path / "again/t.npy"), t)


def test_bad_input_is_refused(tmp_path, run):
    path = tmp_path / "run.json"
    condense(tmp_path / "run", path)
    record = json.loads(path.read_text())
    for text, cause in [
        (json.dumps(record | {"format_version": 2}), "newer slhlab"),
        (json.dumps(record | {"t": "1 2"}), "not a stored run"),
        (json.dumps(record)[:500], "not a stored run"),
        ("[]", "not a stored run"),
    ]:
        path.write_text(text)
        with pytest.raises(InputError, match=cause):
            load_stored(path)
    with pytest.raises(InputError, match="no stored run"):
        load_stored("nothing")
    with pytest.raises(InputError, match="own folder"):
        condense(tmp_path / "run", tmp_path / "run" / "result.json")
    np.save(tmp_path / "run" / "t.npy", run.assessment.t / 2)
    with pytest.raises(InputError, match="not of the same run"):
        condense(tmp_path / "run", path)
    command = [sys.executable, "-m", "slhlab.paper.stored", tmp_path, path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)


@pytest.mark.parametrize(("name", "paper"), [("accel-sign", FIGURE_7), ("masked-all", FIGURE_6)])
def test_shipped_runs_have_the_papers_size_and_state_it(name, paper):
    assert name in stored_names()
    stored = load_stored(name)
    assert stored.n_traces == paper.n_traces
    assert f"--traces {stored.n_traces} " in stored.command
    assert stored.n_traces == sum(stored.result["class_counts"]) == stored.growth[-1].n_traces
    assert np.abs(stored.t).max() == pytest.approx(stored.result["max_abs_t"], rel=1e-4)
    # docs/results/comparison.md says that the run of `masked` is of earlier sources.
    assert stored.current == (name != "masked-all"), "run its command again, and condense the result"
    assert stored.summary().startswith("Simulated") and "simulated" in stored.plot_t().axes[0].get_xlabel()
    for lost in ({"firmware_sha256": "other"}, {"rtl_sha256": None}):
        other = stored.result | {"provenance": stored.result["provenance"] | lost}
        assert not replace(stored, result=other).current
