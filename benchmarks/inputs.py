"""Generated inputs, made once in a folder and used again."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

import eventlog as el
from benchmarks import other_trackers, purchasing, tracker
from eventlog import redmine

STEPS = ["Insert", "Assign", "Take in charge", "Wait", "Upgrade", "Escalate", "Resolve", "Close"]


@dataclass(frozen=True)
class Inputs:
    root: Path
    journals: int
    seed: int = 1
    own: Path | None = None
    """A folder of the user's own Redmine tables, in place of the generated ones."""

    def _made(self, name, make):
        path = self.root / f"{name}-{self.journals}-{self.seed}"
        if not path.exists():
            draft = path.with_suffix(".draft")
            draft.mkdir(parents=True, exist_ok=True)
            make(draft)
            draft.rename(path)
        return path

    def tracker(self, shape="plain"):
        if self.own and shape == "plain":
            return self.own
        return self._made(
            shape, lambda to: tracker.generate(to, self.journals, seed=self.seed, shape=shape)
        )

    def api_json(self, layout="lines"):
        """Seven journals an issue, so 700,000 journals are 100,000 issues."""

        def lines(to):
            tracker.write_api_json(self.tracker(), to / "issues.jsonl")

        def array(to):
            issues = self.api_json().read_bytes().splitlines()
            (to / "issues.json").write_bytes(b"[" + b",".join(issues) + b"]")

        def files(to):
            for at, issue in enumerate(self.api_json().read_bytes().splitlines()):
                (to / f"{at}.json").write_bytes(b'{"issue":%b}' % issue)

        made = self._made(
            f"json-{layout}", {"lines": lines, "array": array, "files": files}[layout]
        )
        return made if layout == "files" else next(made.iterdir())

    def jira(self, name):
        def make(to):
            other_trackers.write_jira(self.tracker(), to, is_bare=name == "jira-bare")

        return self._made(name, make)

    def snapshots(self):
        def make(to):
            other_trackers.write_snapshots(self.tracker(), to / "snapshots.parquet")

        return self._made("snapshots", make)

    def xes(self):
        return self._made("xes", lambda to: el.write_xes(self.log(), to / "log.xes")) / "log.xes"

    def purchasing(self):
        return self._made("sap", lambda to: purchasing.generate(to, self.journals, seed=self.seed))

    def tickets(self):
        """A plain audit table whose case keys are text, in no relation to time."""

        def make(to):
            def key(name):
                return pl.format("TICKET-{}", pl.col(name) * 7919 % 1_000_000_007).alias("ticket")

            issues, journals = (
                pl.scan_parquet(self.tracker() / f"{name}.parquet")
                for name in ("issues", "journals")
            )
            issues.select(key("id")).sink_parquet(to / "tickets.parquet")
            journals.select(
                "id", key("journalized_id"), "user_id", "created_on", noted=pl.col("notes") != ""
            ).sink_parquet(to / "audit.parquet")

        return self._made("tickets", make)

    def log(self, shape="plain"):
        return redmine.ISSUES.build(redmine.read(self.tracker(shape), time_zone="UTC"))

    def helpdesk(self, variants):
        """A log of 1.5 events a journal whose cases repeat a number of variants, unevenly."""
        rng = np.random.default_rng(self.seed)
        middles = [
            rng.choice(STEPS[1:-1], 1 + rng.integers(2 + at.bit_length())).tolist()
            for at in range(variants)
        ]
        paths = pl.Series([[STEPS[0], *middle, STEPS[-1]] for middle in middles])
        weights = 1 / np.arange(1, variants + 1) ** (1.6 if variants < 1000 else 0.5)
        cases = int(1.5 * self.journals / np.average(paths.list.len(), weights=weights))
        rows = pl.DataFrame(
            {"activity": paths.gather(rng.choice(variants, cases, p=weights / weights.sum()))}
        )
        rows = rows.with_row_index("case").explode("activity")
        rows = rows.with_columns(at=pl.from_epoch(tracker.START + pl.int_range(pl.len()) * 97))
        return el.from_frame(
            rows, case="case", activity="activity", timestamp="at", time_zone="UTC"
        )
