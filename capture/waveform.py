"""One trace of an experiment, as a waveform."""

from pathlib import Path

from slhlab._guard import check_file, is_waveform
from slhlab.capture.experiment import Experiment
from slhlab.capture.schedule import Schedule
from slhlab.errors import InputError
from slhlab.targets.capabilities import Registers


def dump_waveform(experiment: Experiment, path: str | Path, trace: int = 0) -> None:
    """Simulate one trace of an experiment, and write every signal of its window as a VCD file."""
    if not 0 <= trace < experiment.n_traces:
        raise InputError(f"the experiment has the traces 0 to {experiment.n_traces - 1}, not {trace}")
    check_file(Path(path), [experiment.rtl, experiment.firmware], ours=is_waveform)
    experiment.subject.get(Registers).inspector(experiment.setup).waveform(
        Path(path), Schedule(experiment)[trace]
    )
