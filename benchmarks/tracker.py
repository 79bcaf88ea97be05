"""A seeded generator of Redmine's tables, interleaved in time as a database holds them.

python -m benchmarks.tracker FOLDER --journals 1000000
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl

SHAPES = ("plain", "sparse", "shuffled", "backdated", "giant", "csv")
STATUSES = ["New", "In Progress", "Resolved", "Feedback", "Closed", "Rejected"]
CLOSED = [5, 6]
START = 1_420_070_400  # 2015-01-01
YEAR = 365 * 86_400
EXPORTED_AT = START + 10 * YEAR
USERS = 2_000
SLICE = 2_000_000

# A field's chance in one journal, and how many values it can take.
TRACKED = {
    "assigned_to_id": (0.16, USERS),
    "done_ratio": (0.12, 100),
    "fixed_version_id": (0.07, 40),
    "priority_id": (0.04, 5),
    "tracker_id": (0.01, 3),
    "category_id": (0.02, 12),
}
UNTRACKED = [
    ("cf", "1", 0.04),
    ("cf", "2", 0.03),
    ("attr", "description", 0.02),
    ("attr", "parent_id", 0.01),
    ("attachment", None, 0.05),
    ("relation", "relates", 0.03),
]
WORDS = ["login", "export", "fails", "after", "the", "update", "please", "check", "café", "again"]


def generate(folder, journals, *, seed=1, shape="plain"):
    """Write the tables of a tracker with that many journals, and return the folder."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(seed)
    count = max(journals // 7, 1)
    weights = rng.gamma(1.5, size=count)
    if shape == "giant":
        weights[count // 2] = weights.sum() * min(100_000 / journals, 0.5)
    sizes = rng.multinomial(journals, weights / weights.sum())
    issue = np.repeat(np.arange(count, dtype=np.int32), sizes)
    created = np.sort(rng.integers(START, EXPORTED_AT, count))
    pace = np.minimum(1, 50 / np.maximum(sizes, 1))[issue]
    waits = rng.lognormal(10.5, 2.2, journals).clip(0, 2 * YEAR) * pace
    # No journal is later than the export, so recent issues move faster.
    durations = np.bincount(issue, waits, count).clip(1)
    waits = (waits * np.minimum(1, (EXPORTED_AT - created) / durations)[issue]).astype(np.int64)
    elapsed = np.concatenate([[0], np.cumsum(waits)])
    time = created[issue] + elapsed[1:] - elapsed[np.cumsum(sizes) - sizes][issue]
    by_time = np.argsort(time, kind="stable")
    journal_id = np.empty(journals, np.int32)
    journal_id[by_time] = np.arange(1, journals + 1)
    del pace, waits, elapsed

    issues = {"id": np.arange(1, count + 1), "created_on": created}
    details = []

    def track(field, first, rows, values):
        owner = issue[rows]
        old = np.where(np.diff(owner, prepend=-1) != 0, first[owner], np.roll(values, 1))
        issues[field] = first.copy()
        issues[field][owner] = values
        real = old != values
        details.append(_details(journal_id[rows[real]], "attr", field, old[real], values[real]))
        return rows, old

    is_last = np.diff(issue, append=-1) != 0
    rows = np.flatnonzero(rng.random(journals) < np.where(is_last, 0.8, 0.3))
    status = rng.choice(6, len(rows), p=[0.05, 0.4, 0.3, 0.19, 0.05, 0.01]) + 1
    status = np.where(is_last[rows], rng.choice(CLOSED, len(rows), p=[0.85, 0.15]), status)
    _, old = track("status_id", np.where(rng.random(count) < 0.02, 5, 1), rows, status)
    closed_on = np.where(np.isin(issues["status_id"], CLOSED), created, 0)
    closes = rows[np.isin(status, CLOSED) & ~np.isin(old, CLOSED)]
    closed_on[issue[closes]] = time[closes]
    for field, (chance, values) in TRACKED.items():
        rows = np.flatnonzero(rng.random(journals) < chance)
        track(
            field, rng.integers(1, values + 1, count), rows, rng.integers(1, values + 1, len(rows))
        )
    for kind, field, chance in UNTRACKED:
        ids = journal_id[rng.random(journals) < chance]
        values = rng.integers(1, 1000, (2, len(ids)))
        details.append(_details(ids, kind, field, *values))

    details = pl.concat(details).sort("journal_id", maintain_order=True)
    has_details = np.zeros(journals + 1, bool)
    has_details[details["journal_id"].to_numpy()] = True
    has_notes = ~has_details[1:] | (rng.random(journals) < 0.25)
    if shape == "backdated":
        time -= (rng.random(journals) < 0.1) * rng.integers(0, 30 * 86_400, journals)
    team = rng.integers(0, USERS, count)
    phrases = pl.Series([" ".join(rng.choice(WORDS, rng.integers(2, 25))) for _ in range(5_000)])
    stride = 1_000_003 if shape == "sparse" else 1

    def key(name):
        return pl.col(name).cast(pl.Int64) * stride

    def instant(name):
        return pl.from_epoch(pl.col(name).replace(0, None)).dt.replace_time_zone("UTC")

    def phrase(name):
        return pl.lit(phrases).gather(pl.col(name).cast(pl.Int64) * 7919 % len(phrases))

    def write(name, frame, *columns):
        if shape == "shuffled":
            frame = frame.sample(fraction=1, shuffle=True, seed=seed)
        plan = pl.concat(s.lazy().with_columns(*columns) for s in frame.iter_slices(SLICE))
        if shape == "csv":
            plan.sink_csv(folder / f"{name}.csv", datetime_format="%Y-%m-%d %H:%M:%S")
        else:
            plan.sink_parquet(folder / f"{name}.parquet")

    issues |= {"closed_on": closed_on, "author_id": team + 1, "project_id": team % 8 + 1}
    write("issues", pl.DataFrame(issues), key("id"), instant("created_on"), instant("closed_on"))
    journal_rows = {
        "id": np.arange(1, journals + 1, dtype=np.int32),
        "journalized_id": issue[by_time] + 1,
        "user_id": ((team[issue] + rng.geometric(0.45, journals) - 1) % USERS + 1)[by_time],
        "notes": has_notes,
        "created_on": time[by_time],
    }
    write(
        "journals",
        pl.DataFrame(journal_rows),
        key("id"),
        key("journalized_id"),
        instant("created_on"),
        pl.when("notes").then(phrase("id")).otherwise(pl.lit("")).alias("notes"),
        pl.lit("Issue").alias("journalized_type"),
    )
    is_text = pl.col("prop_key") == "description"
    is_link = pl.col("property").is_in(["attachment", "relation"])
    write(
        "journal_details",
        details.with_row_index("id", 1),
        key("id"),
        key("journal_id"),
        pl.col("property").cast(pl.String),
        pl.coalesce(pl.col("prop_key").cast(pl.String), pl.col("id").cast(pl.String)),
        pl.when(is_text)
        .then(phrase("old_value"))
        .when(~is_link)
        .then(pl.col("old_value").cast(pl.String))
        .alias("old_value"),
        pl.when(is_text)
        .then(phrase("value"))
        .otherwise(pl.col("value").cast(pl.String))
        .alias("value"),
    )
    statuses = pl.DataFrame({"id": range(1, 7), "name": STATUSES})
    write("issue_statuses", statuses, pl.col("id").is_in(CLOSED).alias("is_closed"))
    fields = {"id": [1, 2], "name": ["Points", "Remark"], "field_format": ["int", "string"]}
    write("custom_fields", pl.DataFrame(fields))
    return folder


def _details(journal_ids, kind, field, old, new):
    columns = {
        "journal_id": journal_ids,
        "old_value": old.astype(np.int16),
        "value": new.astype(np.int16),
    }
    return pl.DataFrame(columns).select(
        "journal_id",
        pl.lit(kind, pl.Categorical).alias("property"),
        pl.lit(field, pl.Categorical).alias("prop_key"),
        "old_value",
        "value",
    )


def write_api_json(folder, path):
    """Write a generated tracker as the API serves it, one issue a line."""
    issues, journals, details, statuses = (
        pl.read_parquet(Path(folder) / f"{name}.parquet")
        for name in ("issues", "journals", "journal_details", "issue_statuses")
    )
    iso = pl.selectors.datetime().dt.to_string("%Y-%m-%dT%H:%M:%SZ")

    def named(column):
        return pl.struct(id=column, name=pl.format("Name {}", column)).alias(
            column.removesuffix("_id")
        )

    details = details.group_by("journal_id").agg(
        details=pl.struct("property", name="prop_key", old_value="old_value", new_value="value")
    )
    journals = (
        journals.with_columns(iso)
        .join(details, left_on="id", right_on="journal_id", how="left", maintain_order="left")
        .group_by("journalized_id")
        .agg(
            journals=pl.struct(
                "id", named("user_id"), "notes", "created_on", pl.col("details").fill_null([])
            )
        )
    )
    references = [c for c in issues.columns if c.endswith("_id") and c != "status_id"]
    status = statuses.select(status_id="id", status=pl.struct(pl.all()))
    issues.with_columns(iso).join(status, on="status_id").join(
        journals, left_on="id", right_on="journalized_id", how="left"
    ).sort("id").select(
        "id",
        "status",
        *map(named, references),
        "done_ratio",
        "created_on",
        "closed_on",
        pl.col("journals").fill_null([]),
    ).write_ndjson(path)
    return path


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--journals", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--shape", choices=SHAPES, default="plain")
    generate(**vars(parser.parse_args()))
