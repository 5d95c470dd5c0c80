"""Fixtures for the tests of the manual, the notebooks and the reports."""

import shutil
from dataclasses import replace

import pytest
from manual.browser import Browser

from slhlab import campaign
from slhlab.campaign import faults
from slhlab.capture import Source
from slhlab.evaluate import faults as fault_check
from slhlab.evaluate import recovery
from slhlab.evaluate.leakage import leaking_registers
from slhlab.faults.sweep import run as sweeps

MOST_TRACES = 100
MOST_INJECTIONS = 16


@pytest.fixture(scope="session")
def browser(tmp_path_factory):
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not program:
        pytest.skip("there is no Chromium on PATH")
    opened = Browser(program, tmp_path_factory.mktemp("chromium"))
    yield opened
    opened.close()


@pytest.fixture
def capped(monkeypatch):
    """Shrink every campaign of this process, so that the manual can show realistic sizes."""
    make_source, sweep, recover = Source.__init__, faults.sweep, recovery.recover

    def small_source(source, experiment, backend=None):
        experiment, params = (
            replace(experiment, traces=min(experiment.traces, MOST_TRACES)),
            experiment.parameter_set,
        )
        if experiment.window in ("sign", "all") and params.standard and not experiment.key:
            experiment = replace(experiment, params=replace(params, h=1, d=1, a=1, k=1))
        make_source(source, experiment, backend)

    def small_sweep(sources, out, injections=None, execution=None):
        most = None if sources[0].exhaustive else min(injections or MOST_INJECTIONS, MOST_INJECTIONS)
        return sweep(sources, out, most, execution)

    def short_recovery(*arguments, trials=None, effort=1.0, **options):
        return recover(
            *arguments, trials=1 if trials is None else min(trials, 1), effort=effort / 50, **options
        )

    monkeypatch.setattr(Source, "__init__", small_source)
    for module in (faults, fault_check, sweeps):
        monkeypatch.setattr(module, "sweep", small_sweep)
    for module in (campaign, recovery):
        monkeypatch.setattr(module, "recover", short_recovery)
    # The traces that a campaign takes for itself: to profile a target, and to find a leak's registers.
    monkeypatch.setattr(recovery.profile, "_CLEAN_TRACES", MOST_TRACES)
    monkeypatch.setattr(leaking_registers, "_ALWAYS_AFFORDABLE", 64)
