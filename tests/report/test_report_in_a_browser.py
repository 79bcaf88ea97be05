import shutil
import subprocess

import pytest
from playwright.sync_api import sync_playwright

import eventlog as el
from eventlog import jira, redmine, sap
from tests.helpers import FIXTURES, STATUSES, issue, journal, move, tracker

HOSTILE = [
    "</script><script>alert(1)</script>",
    '<img src="x" onerror=alert(1)>',
    "a&amp;b\\N$x^$\x0b",
]
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
]


MEASURE = """() => {
    const faults = [], sizes = [];
    for (const svg of document.querySelectorAll("svg")) {
        const texts = [...svg.querySelectorAll("text")].map(text => {
            const box = text.getBoundingClientRect();
            const size = parseFloat(getComputedStyle(text).fontSize) * text.getScreenCTM().a;
            // A line's box is taller than its letters.
            const slack = (box.height - 0.75 * size) / 2;
            sizes.push(size);
            return {text: text.textContent, left: box.left, right: box.right,
                top: box.top + slack, bottom: box.bottom - slack};
        });
        const frame = svg.getBoundingClientRect();
        texts.forEach((a, at) => {
            if (a.left < frame.left - 1 || a.right > frame.right + 1) faults.push(`cut: ${a.text}`);
            for (const b of texts.slice(0, at))
                if (a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom)
                    faults.push(`${a.text} covers ${b.text}`);
        });
        for (const arrow of svg.querySelectorAll(".edge path"))
            for (let along = 0; along < arrow.getTotalLength(); along += 2) {
                const {x, y} = arrow.getPointAtLength(along).matrixTransform(arrow.getScreenCTM());
                const hit = texts.find(a => a.left < x && x < a.right && a.top < y && y < a.bottom);
                if (hit) faults.push(`struck: ${hit.text}`);
            }
    }
    return {faults, smallest: Math.min(...sizes), width: document.documentElement.scrollWidth};
}"""


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture(scope="module", params=["lab", "sap", "jira"])
def report(request, tmp_path_factory):
    log = {
        "lab": lambda: redmine.ISSUES.build(redmine.read(FIXTURES / "redmine")),
        "jira": lambda: jira.ISSUES.build(jira.read(FIXTURES / "jira")),
        "sap": lambda: sap.PURCHASE_TO_PAY.build(sap.read(FIXTURES / "sap/plain", time_zone="UTC")),
    }[request.param]()
    path = tmp_path_factory.mktemp("report") / "a.html"
    el.write_report(log, path)
    return path.as_uri()


@pytest.mark.parametrize("width", [1280, 320])
def test_labels_are_large_enough_and_clear(browser, report, width):
    page = browser.new_page(viewport={"width": width, "height": 900})
    page.goto(report)
    found = page.evaluate(MEASURE)
    assert (found["faults"], found["width"]) == ([], width)
    assert found["smallest"] >= 11


@pytest.mark.parametrize("paper", ["A4", "Letter"])
def test_it_prints_whole(browser, report, tmp_path, paper):
    if not shutil.which("pdftotext"):
        pytest.skip("pdftotext is not installed")
    page = browser.new_page()
    page.goto(report)
    page.pdf(path=tmp_path / "a.pdf", format=paper)
    command = ["pdftotext", "-raw", tmp_path / "a.pdf", "-"]
    text = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    sheets = ["".join(sheet.split()) for sheet in text.split("\f")[:-1]]
    assert min(map(len, sheets)) > 100
    for svg in page.locator("svg").all():
        labels = ["".join(each.split()) for each in svg.locator("text").all_text_contents()]
        # This machine may have no font for other scripts.
        labels = [label for label in labels if label.isascii()]
        assert any(all(label in sheet for label in labels) for sheet in sheets)


def test_users_text_stays_text_and_nothing_is_requested(browser, tmp_path):
    statuses = [status | {"name": name} for status, name in zip(STATUSES, HOSTILE, strict=False)]
    issues = issue(1, journal(1, 2, move(1, 2)), journal(2, 3, move(2, 4)), status=4), issue(2)
    log = redmine.STATUSES.build(tracker(*issues, statuses=statuses))
    el.write_report(log, tmp_path / "a.html", title=HOSTILE[0])
    page, noise, requests = browser.new_page(), [], []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda what: noise.append(what))
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "a.html").as_uri())
    for where in ("#waits", "#status-map .map", "#activity-map .map"):
        shown = "".join(page.text_content(where).split())
        assert [name for name in HOSTILE if "".join(name.split()) not in shown] == []
    assert page.locator("script, img").count() == 0
    assert (noise, {*requests}) == ([], {(tmp_path / "a.html").as_uri()})
