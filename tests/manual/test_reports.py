"""Every kind of report opens offline in a real browser, can be read on a phone, and keeps markup as text."""

from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

from slhlab import campaign
from slhlab.capture import Experiment
from slhlab.evaluate.demo import RUNS, demo
from slhlab.report.page import Badge, Facts, Html, Link, Report, Section, Table, Text
from slhlab.traces import StoreWriter, open_traces

# It breaks out of text, of both kinds of attribute and of matplotlib's mathematics, and it is a file's name.
MARKUP = "\"'><marquee><img src=x onerror=console.error(1)>$\\x$&amp;"
CLOSING = f"</title></script></style>{MARKUP}"
ACCEL = ("tvla", "--target", "accel", "--traces", 100, "--workers", 1)
PHONE = 390  # pixels
TINY = "shake:n=16,h=2,d=2,a=2,k=2"


def opened(browser, folder):
    browser.open(folder / "report.html", PHONE).assert_sound()
    page = browser.open(folder / "report.html")
    page.assert_sound()
    assert "marquee" not in page.tags
    assert all(Path(unquote(urlsplit(link).path)).is_file() for link in page.links)
    return page


def test_the_browser_notices_each_kind_of_flaw(browser, tmp_path):
    flaws = "<script>console.error('said')</script><script>thrown()</script><img src=beside.png><marquee>"
    Report("t", "v", "bad", "s", sections=[Section("s", [Html(flaws)])]).write(tmp_path / "report.html")
    page = browser.open(tmp_path / "report.html")
    assert "said" in str(page.errors) and "thrown is not defined" in str(page.errors)
    assert (page.requests, page.broken) == ([(tmp_path / "beside.png").as_uri()], 1)
    assert "marquee" in page.tags


def test_markup_stays_text_in_every_place_of_a_report_and_in_jupyter(browser, tmp_path):
    table = Table([CLOSING], [[CLOSING], [Badge(CLOSING, "good")], [Link(CLOSING, "report.html")]], CLOSING)
    section = Section(CLOSING, [Text(CLOSING), table, Facts({CLOSING: CLOSING})])
    report = Report(CLOSING, CLOSING, "bad", CLOSING, {CLOSING: CLOSING}, [section], [CLOSING], CLOSING)
    report.write(tmp_path / "report.html")
    page = opened(browser, tmp_path)
    assert page.title == f"{CLOSING}: {CLOSING}" and page.text.count(CLOSING) == 16
    (tmp_path / "report.html").write_text(f"<!DOCTYPE html>{report._repr_html_()}")
    assert opened(browser, tmp_path).text.count(CLOSING) == 16


def test_a_stored_set_with_markup_in_its_name_and_its_settings(browser, cli, tmp_path):
    campaign.capture(Experiment("accel", traces=200), tmp_path / "plain")
    with (
        open_traces(tmp_path / "plain") as plain,
        StoreWriter(tmp_path / MARKUP, {CLOSING: CLOSING}) as store,
    ):
        store.append(plain.read(), plain.field("labels"))
    out = tmp_path / f"out{MARKUP}"
    assert cli("tvla", tmp_path / MARKUP, "--out", out).status == 0
    page = opened(browser, out)
    assert page.title == f"TVLA of {MARKUP}: Leak"
    assert CLOSING in page.text and "canvas" in page.tags


@pytest.mark.parametrize(
    ("arguments", "title"),
    [
        ((*ACCEL, "--specific", "theta-output"), "Specific tests"),
        ((*ACCEL, "--flip-flops", "hash.keccak.state"), "Per-flip-flop test"),
        ((*ACCEL, "--bivariate", "1780:1800"), "Bivariate test"),
        ((*ACCEL, "--fixed-keys", 1), "TVLA of accel"),
        (("faults", "sweep", "--params", TINY, "--countermeasure", "none,dual"), "hash level"),
        (("faults", "sweep", "--params", TINY, "--level", "rtl"), "RTL level"),
    ],
    ids=["specific", "flip-flops", "bivariate", "fixed-keys", "hash-faults", "rtl-faults"],
)
def test_the_report_of_a_campaign(browser, cli, capped, tmp_path, arguments, title):
    assert cli(*arguments, "--out", tmp_path / MARKUP).status == 0
    page = opened(browser, tmp_path / MARKUP)
    assert title in page.title and "Simulated" in page.text


def test_the_pages_behind_an_overview_lead_back_to_it(browser, cli, capped, tmp_path):
    campaign.capture(Experiment("accel", traces=100), tmp_path / "set")
    cli("evaluate", tmp_path / "set", "--out", tmp_path / "out")
    overview = opened(browser, tmp_path / "out")
    assert overview.links and "Back to" not in overview.text and "canvas" in overview.tags
    behind = opened(browser, Path(urlsplit(overview.links[0]).path).parent)
    assert set(behind.links) == {(tmp_path / "out/report.html").as_uri()}
    cli("tvla", tmp_path / "set", "--out", tmp_path / "out/own")
    assert "Back to" not in (tmp_path / "out/own/report.html").read_text()


def test_fingers_zoom_both_kinds_of_picture(browser, cli, capped, tmp_path):
    assert cli(*ACCEL, "--out", tmp_path).status == 0
    with browser.tab((tmp_path / "report.html").as_uri(), PHONE) as run:
        run(
            "looks.until(() => window.plot = document.querySelector('canvas')).then(() => "
            "plot.scrollIntoView())"
        )
        assert "FORS" in run("plot.nextSibling.textContent")  # the largest |t| in view, near the end
        y = run("plot.getBoundingClientRect().top") + 150
        for kind, places in (("touchStart", (120, 160)), ("touchMove", (90, 300)), ("touchEnd", ())):
            points = [{"x": x, "y": y, "id": i} for i, x in enumerate(places)]
            run.call("Input.dispatchTouchEvent", type=kind, touchPoints=points)
        run("looks.until(() => !plot.nextSibling.textContent.includes('FORS'))")
        width = "document.querySelector('.still img').clientWidth"
        before = run(width)
        run("document.querySelector('.still img').click()")
        assert run(width) == 2 * before


@pytest.mark.long
def test_the_demonstration_and_a_pass_behind_it(browser, capped, tmp_path):
    demo(tmp_path / MARKUP, campaign.Execution())
    assert len(opened(browser, tmp_path / MARKUP).links) == len(RUNS)
    behind = opened(browser, tmp_path / MARKUP / "masked")
    assert "Masks off" in behind.text and "Back to the overview" in behind.text


def test_the_report_of_a_recovery(browser, capped, tmp_path):
    campaign.capture(Experiment("accel", traces=4, schedule="one-key"), tmp_path / MARKUP)
    campaign.recover(tmp_path / MARKUP, out=tmp_path / "out")
    page = opened(browser, tmp_path / "out")
    assert "Key recovery" in page.title and MARKUP in page.text
