"""Real trackers, compared with independently computed figures."""

from datetime import timedelta

import polars as pl
import pytest

import eventlog as el
from eventlog import redmine
from tests.helpers import FIXTURES, assert_matches_truth, rows


def test_bundled_responses_match_redmine(lab):
    assert_matches_truth(lab, FIXTURES / "lab/before/truth_api.csv.gz")


def test_sqlite_file_matches_redmine(lab_sqlite):
    log = redmine.ISSUES.build(redmine.read(lab_sqlite, time_zone="UTC"))
    assert_matches_truth(log, FIXTURES / "lab/before/truth.csv.gz")


@pytest.mark.parametrize(
    ("state", "form", "truth", "event_count"),
    [
        ("before", "api", "truth_api", 3067),
        ("before", "db", "truth", 3263),
        ("after", "api", "truth_api", 3314),
        ("after", "db", "truth", 3510),
    ],
)
def test_captured_lab_matches_redmine(corpus, state, form, truth, event_count):
    directory = corpus / "redmine/lab" / state
    log = redmine.ISSUES.build(redmine.read(directory / form, time_zone="UTC"))
    assert_matches_truth(log, directory / f"{truth}.csv")
    assert rows(log, pl.len()) == [(event_count,)]


def test_etlegacy_matches_reference_figures(etlegacy):
    log = redmine.ISSUES.build(etlegacy)
    assert rows(log, pl.len()) == [(14_770,)]
    assert rows(el.summarize(log), "cases", "done", "running", "unknown", "median") == [
        (1400, 1027, 354, 19, timedelta(seconds=2_114_998))
    ]


def test_no_free_text_reaches_the_log(lab):
    text = el.to_flat(lab).collect().write_csv()
    assert not [word for word in ("invoice", "printer", "Alex Kim", ".txt") if word in text]
