import pytest

from slhlab.campaign import TvlaResult
from slhlab.report.page import Report


@pytest.fixture
def no_plots(monkeypatch):
    """Drawing takes longer than most campaigns here."""
    monkeypatch.setattr(TvlaResult, "report", lambda result: Report(result.subject, *result.headline, ""))
