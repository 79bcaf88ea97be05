"""Small literal inputs."""

import json
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl

import eventlog as el
from eventlog import redmine

ROOT = Path(__file__).parents[1]
FIXTURES = ROOT / "fixtures"
STATUSES = [
    {"id": 1, "name": "New", "is_closed": False},
    {"id": 2, "name": "In Progress", "is_closed": False},
    {"id": 4, "name": "Feedback", "is_closed": False},
    {"id": 5, "name": "Closed", "is_closed": True},
    {"id": 6, "name": "Rejected", "is_closed": True},
]


def day(number):
    """Day 1 is Monday 2024-01-01."""
    return datetime(2024, 1, 1, tzinfo=UTC) + timedelta(days=number - 1)


def stamp(when):
    return when if isinstance(when, str) else f"{day(when):%Y-%m-%dT%H:%M:%SZ}"


def attr(name, old, new, kind="attr"):
    old, new = (None if value is None else str(value) for value in (old, new))
    return {"property": kind, "name": str(name), "old_value": old, "new_value": new}


def move(old, new):
    return attr("status_id", old, new)


def journal(id_, when, *details, user=2, notes=""):
    by = {} if user is None else {"user": {"id": user, "name": f"Person {user}"}}
    return {"id": id_, **by, "notes": notes, "created_on": stamp(when), "details": list(details)}


def issue(id_, *journals, status=1, created=1, **fields):
    return {
        "id": id_,
        "status": {"id": status},
        "author": {"id": 1, "name": "Person 1"},
        "subject": "A subject",
        "created_on": stamp(created),
        "updated_on": stamp(created),
        "journals": list(journals),
        **fields,
    }


def tracker(*issues, statuses=STATUSES, fields=(), **options):
    with tempfile.TemporaryDirectory() as name:
        documents = {"issues": issues, "issue_statuses": statuses, "custom_fields": fields}
        for key, rows in documents.items():
            Path(name, f"{key}.json").write_text(json.dumps({key: list(rows)}))
        return redmine.read(name, **options)


def issue_log(*issues, **options):
    return redmine.ISSUES.build(tracker(*issues, **options))


def flat(*rows, **options):
    """A log from (case, activity, day) or (case, activity, day, user)."""
    names = ["case", "step", "at", "who"][: len(rows[0])]
    frame = pl.DataFrame([(*row[:2], day(row[2]), *row[3:]) for row in rows], names, orient="row")
    user = "who" if "who" in names else None
    return el.from_frame(frame, case="case", activity="step", timestamp="at", user=user, **options)


def traces(*words):
    """A log with a case for each word and an event for each letter."""
    return flat(
        *((case, step, at) for case, word in enumerate(words) for at, step in enumerate(word, 1))
    )


def rows(frame, *columns):
    frame = frame.events if isinstance(frame, el.EventLog) else frame
    return frame.select(columns or pl.all()).collect().rows()


def build_lazy_frames(log):
    """Return the frames of `log.plan()`: plain Polars, with no partitions or index look-ups."""
    frames = log.pipeline.build_lazy_frames(log.pipeline.select().projection)
    return el.LogFrames(frames, frames.__getitem__)


def steps(log):
    return [step for (step,) in rows(log, "activity")]


def assert_matches_truth(log, path):
    """Compare every issue with the figures that Redmine's own models gave."""
    truth = pl.read_csv(path, try_parse_dates=True).sort("id")
    to_last, to_first = (
        el.throughput(log, end=pick("Close Issue")).collect() for pick in (el.last, el.first)
    )
    own = el.throughput(log).collect()
    counts = (
        log.events.group_by("case_id")
        .agg(
            closes=(
                (pl.col("activity") == "Close Issue") & (pl.col("origin_table") != "issues")
            ).sum(),
            born_closed=(
                (pl.col("activity") == "Close Issue") & (pl.col("origin_table") == "issues")
            ).any(),
            reopens=(pl.col("activity") == "Reopen Issue").sum(),
            details=(pl.col("origin_table") == "journal_details").sum(),
            users=pl.col("user").drop_nulls().n_unique(),
        )
        .sort("case_id")
        .collect()
    )
    ours = {
        "id": own["case_id"],
        "created_on": own["start"].dt.truncate("1s"),
        "is_closed": own["state"] == "done",
        "first_close": to_first["end"].dt.truncate("1s"),
        "last_close": to_last["end"].dt.truncate("1s"),
        "users_to_first_close": to_first["users"],
        "users_to_last_close": to_last["users"],
        "n_close": counts["closes"],
        "born_closed": counts["born_closed"],
        "n_reopen": counts["reopens"],
        "n_details": counts["details"],
        "users_total": counts["users"],
    }
    for name, column in ours.items():
        assert column.to_list() == truth[name].to_list(), name


def _largest(folder):
    return max(folder.rglob("*.parquet"), key=lambda path: path.stat().st_size)


def _flip(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 3] ^= 1
    path.write_bytes(data)


DAMAGES = {
    "flipped bit": lambda folder: _flip(_largest(folder)),
    "missing file": lambda folder: _largest(folder).unlink(),
    "cut file": lambda folder: _largest(folder).write_bytes(_largest(folder).read_bytes()[:99]),
    "flipped manifest": lambda folder: _flip(folder / "manifest.json"),
    "cut manifest": lambda folder: (folder / "manifest.json").write_text('{"format_vers'),
    "other manifest": lambda folder: (folder / "manifest.json").write_text(
        '{"format_version": 1, "tables": 3}'
    ),
}
