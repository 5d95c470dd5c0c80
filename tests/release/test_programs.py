"""Sources of traces and of faults, written against the first release's interfaces, still plug in."""

import csv
from contextlib import nullcontext

import numpy as np
from scipy import stats

from slhlab.campaign import Execution, capture, tvla, tvla_on_set
from slhlab.campaign.faults import sweep
from slhlab.capture import Experiment, Source
from slhlab.faults import Grade, Injection, Outcome, Survey
from slhlab.traces import open_traces


class OwnBackend:
    """A Backend and its Device. Sample 3 leaks a byte of SK.seed."""

    name, simulated, n_samples, dtype = "own", False, 32, np.dtype(np.uint16)

    def identity(self):
        return {"probe": "A"}

    def provenance(self):
        return {"serial": "17"}

    def open(self):
        return nullcontext(self)

    def acquire(self, inputs, advance):
        traces = np.array([list(each.message) for each in inputs], self.dtype)
        traces[:, 3] += np.array([each.sk_seed[0] for each in inputs], self.dtype)
        advance(len(inputs))
        return traces


class OwnFaults:
    """A FaultSource and its Injector. Every third injection crashes."""

    countermeasure, exhaustive, simulated = "own", False, False

    def settings(self):
        return {"level": "laser", "params": "shake-128f"}

    def open(self):
        return nullcontext(self)

    def survey(self):
        return Survey(1000, ["early", "late"])

    def inject(self, number):
        outcome = Outcome.HARMLESS if number % 3 else Outcome.CRASH
        return Injection(f"pulse:{number}", "early", "core", Grade(outcome))


def test_an_own_backend(tmp_path):
    source = Source(Experiment("accel", traces=400), OwnBackend())
    live = tvla(source, tmp_path / "live", Execution(workers=1))
    assert capture(source, tmp_path / "set.zarr").n_traces == 400
    with open_traces(tmp_path / "set.zarr") as traces:
        stored = tvla_on_set(traces, tmp_path / "stored")
        samples, labels = traces.read().astype(float), traces.field("labels")
    expected = stats.ttest_ind(samples[labels == 0], samples[labels == 1], equal_var=False).statistic
    for result in (live, stored):
        np.testing.assert_allclose(result.assessment.t, expected)
        assert (result.verdict, result.assessment.leaks[0].peak, result.simulated) == ("leak", 3, False)
        assert (result.provenance["backend"], result.provenance["serial"]) == ("own", "17")
    assert live.out == tmp_path / "live"


def test_an_own_source_of_faults(tmp_path):
    result = sweep([OwnFaults()], tmp_path, injections=30)
    assert (result["own"].totals["crash"], result.totals["harmless"], result.simulated) == (10, 20, False)
    with (tmp_path / "injections.csv").open(newline="") as file:
        assert [row["fault"] for row in csv.DictReader(file)] == [f"pulse:{n}" for n in range(30)]
