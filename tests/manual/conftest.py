"""Fixtures for the tests of the manual, the notebooks and the reports."""

import shutil
from dataclasses import replace

import pytest
from manual.browser import Browser

from slhlab.capture import Source
from slhlab.evaluate import faults as fault_check
from slhlab.evaluate.leakage import leaking_registers
from slhlab.evaluate.recovery import profile
from slhlab.evaluate.recovery.attack import RecoveryCheck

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
    make_source, run_sweep, attack = Source.__init__, fault_check.run_sweep, RecoveryCheck._attack

    def small_source(source, experiment, backend=None):
        experiment, params = (
            replace(experiment, traces=min(experiment.n_traces, MOST_TRACES)),
            experiment.parameter_set,
        )
        if experiment.window in ("sign", "all") and params.standard and not experiment.key:
            experiment = replace(experiment, params=replace(params, h=1, d=1, a=1, k=1))
        make_source(source, experiment, backend)

    def small_sweep(sources, out, injections, execution):
        return run_sweep(sources, out, min(injections, MOST_INJECTIONS), execution)

    def short_attack(check, usual_trials):
        return attack(replace(check, effort=check.effort / 50), min(usual_trials, 1))

    monkeypatch.setattr(Source, "__init__", small_source)
    monkeypatch.setattr(fault_check, "run_sweep", small_sweep)
    monkeypatch.setattr(RecoveryCheck, "_attack", short_attack)
    # The traces that a campaign takes for itself: to profile a target, and to find a leak's registers.
    monkeypatch.setattr(profile, "_CLEAN_TRACES", MOST_TRACES)
    monkeypatch.setattr(leaking_registers, "_ALWAYS_AFFORDABLE", 64)
