"""The `lifecycle=` option: rows as transitions of the XES standard's lifecycle model.

An execution of an activity is a `start`, any number of `suspend` and `resume` transitions, and a
terminal transition. Executions of one activity in one case may overlap. Each transition then
belongs to the earliest execution that is in a state which allows it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal, get_args

import polars as pl

from eventlog.errors import DeclarationError, format_hint, format_list
from eventlog.model.declarations import Check, Tables, View
from eventlog.sources.event_table import ORDER, EventColumns

LifecycleMode = Literal["pair", "complete", "keep"]
LIFECYCLE_MODES = get_args(LifecycleMode)
END, SUSPENDED = "__end_time", "__suspended_time"
"""The columns that pairing adds."""
SUSPENDED_TIME = "suspended_time"
TERMINAL_TRANSITIONS = ["complete", "ate_abort", "pi_abort", "withdraw"]
STANDARD_TRANSITIONS = [
    *("schedule", "assign", "reassign", "start", "suspend", "resume"),
    *("autoskip", "manualskip", "unknown", *TERMINAL_TRANSITIONS),
]
STEP = pl.Enum(STANDARD_TRANSITIONS)

step, lane, index = pl.col("__step"), pl.col("__lane"), pl.col("__index")
previous, first = pl.col("__previous"), pl.col("__first")
is_start, is_terminal, is_paired = step == "start", pl.col("__terminal"), pl.col("__paired")


def validate_lifecycle(mode: object) -> None:
    if mode not in LIFECYCLE_MODES:
        raise DeclarationError(
            f"lifecycle={mode!r} is invalid. Expected one of {format_list(LIFECYCLE_MODES)}."
        )


@dataclass(frozen=True)
class Lifecycle:
    """Turns transition rows into events. A case's events depend only on that case's rows.

    Attributes:
        transitions: The distinct transitions in the table. Empty if all rows stay as they are.
    """

    columns: EventColumns
    mode: LifecycleMode
    transitions: frozenset[str]

    @classmethod
    def infer(cls, rows: pl.LazyFrame, columns: EventColumns, mode: LifecycleMode) -> Lifecycle:
        """Read the distinct transitions of `rows`, where `mode` depends on them."""
        # Rows with an end are executions already.
        is_paired_already = mode == "pair" and columns.end_timestamp is not None
        if columns.transition is None or mode == "keep" or is_paired_already:
            return cls(columns, mode, frozenset())
        values = rows.select(pl.col(columns.transition).unique()).collect()
        transitions = frozenset(values.select(_normalize(columns.transition)).to_series())
        if mode == "complete" and transitions and "complete" not in transitions:
            option = format_hint("lifecycle='complete'", "--lifecycle complete")
            raise DeclarationError(
                f"{option} would leave no event. The transitions are "
                f"{format_list(sorted(transitions), 12)}."
            )
        has_one_kind = transitions in ({"complete"}, {"start"})
        return cls(columns, mode, frozenset() if has_one_kind else transitions)

    @property
    def changes_rows(self) -> bool:
        return bool(self.transitions)

    @property
    def pairs_rows(self) -> bool:
        """Whether `build_events` adds `END` and `SUSPENDED`."""
        has_terminal = not self.transitions.isdisjoint(TERMINAL_TRANSITIONS)
        return self.mode == "pair" and "start" in self.transitions and has_terminal

    def build_events(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        """Return a row per event. `rows` must have `ORDER`."""
        if not self.changes_rows:
            return rows
        if self.mode == "complete":
            return rows.filter(self._transition == "complete")
        if self.pairs_rows:
            rows = self._merge_executions(self._link_transitions(rows), rows.collect_schema())
        activity = pl.col(self.columns.activity).cast(pl.String)
        suffix = pl.format(" ({})", self._transition)
        # An exported log has the suffix already.
        keeps_name = (self._transition == "complete") | activity.str.ends_with(suffix)
        name = pl.when(keeps_name | (activity == "")).then(activity).otherwise(activity + suffix)
        return rows.with_columns(name)

    def list_checks(self, get_rows: View, *, by_case: bool) -> list[Check]:
        """Return the audit's checks on the rows that `build_events` receives."""
        finders: dict[str, tuple[str, Callable[[pl.LazyFrame], pl.LazyFrame]]] = {}
        if self.changes_rows and self.mode == "complete":
            meaning = "A row's transition is not complete, so it was left out."
            finders["excluded_transitions"] = meaning, self._find_incomplete
        elif self.changes_rows:
            meaning = "A transition is not in the XES standard, so it is an activity of its own."
            finders["unknown_transitions"] = meaning, self._find_unknown
        if self.pairs_rows:
            meaning = "An execution lacks its start or its end, so it has no duration."
            finders["unpaired_transitions"] = meaning, self._find_unpaired
            meaning = "An activity started again before it ended, so the pairs are uncertain."
            finders["overlapping_executions"] = meaning, self._find_overlapping
        return [
            Check(name, meaning, partial(self._run_check, find, get_rows), by_case=by_case)
            for name, (meaning, find) in finders.items()
        ]

    def _run_check(
        self, find: Callable[[pl.LazyFrame], pl.LazyFrame], get_rows: View, tables: Tables
    ) -> pl.LazyFrame:
        return self.columns.select_findings(find(get_rows(tables)))

    def _find_incomplete(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        return rows.filter(self._transition != "complete")

    def _find_unknown(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        return rows.filter(~self._transition.is_in(STANDARD_TRANSITIONS))

    def _find_unpaired(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        # Many logs record only the completion of some activities.
        lacks_start = (step == "complete") & is_start.any().over(lane)
        needs_pair = step.is_in(["start", "suspend", "resume"]) | lacks_start
        return self._link_transitions(rows).filter(needs_pair & ~is_paired)

    def _find_overlapping(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        open_count = _count_in_lane(is_start) - _count_in_lane(is_terminal & is_paired)
        return self._link_transitions(rows).filter(is_start & (open_count > 1))

    @property
    def _transition(self) -> pl.Expr:
        assert self.columns.transition is not None
        return _normalize(self.columns.transition)

    def _sort_into_lanes(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        """Sort `rows` by lane and time. A lane holds the rows that may belong to one execution."""
        columns = self.columns
        keys = [*columns.case, columns.activity, *filter(None, [columns.instance])]
        has_time = pl.col(columns.timestamp).is_not_null()
        rows = rows.with_columns(
            __step=pl.when(has_time)
            .then(self._transition)
            .cast(STEP, strict=False)
            .fill_null(pl.lit("unknown", STEP))
        )
        if columns.user is None:
            return _number_lanes(rows.sort(*keys, columns.timestamp, ORDER), keys)
        # If each user ends all that they start, users tell overlapping executions apart.
        rows = rows.sort(*keys, columns.user, columns.timestamp, ORDER)
        rows = _number_lanes(rows, keys).rename({"__lane": "__group"})
        balance = _count_in_lane(is_start) - _count_in_lane(step.is_in(TERMINAL_TRANSITIONS))
        minimum = step.is_in(["suspend", "resume"]).cast(pl.Int64)
        is_last = lane.ne_missing(lane.shift(-1))
        return (
            _number_lanes(rows, ["__group", columns.user])
            .with_columns(__balance=balance)
            .with_columns(
                __balanced=pl.when(is_last)
                .then((pl.col("__balance") == 0) & (minimum == 0))
                .otherwise(pl.col("__balance") >= minimum)
            )
            .with_columns(
                __key=pl.when(pl.col("__balanced").all().over("__group"))
                .then(lane)
                .otherwise("__group")
            )
            .sort("__key", columns.timestamp, ORDER)
            .pipe(_number_lanes, ["__key"])
        )

    def _link_transitions(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        """Add the indices of each row's `previous` and `first` row in its execution.

        `is_paired` says whether that execution has both its start and its end.
        """
        is_suspend, is_resume = step == "suspend", step == "resume"
        leaves_schedule = step.is_in(["start", "withdraw", "manualskip"])
        scheduled, suspended, running = map(pl.col, ("__scheduled", "__suspended", "__running"))
        resumes = suspended.is_not_null()
        return (
            self._sort_into_lanes(rows)
            .with_row_index("__index")
            .pipe(_match_earliest, "__scheduled", step == "schedule", leaves_schedule)
            .with_columns(
                __terminal=step.is_in(TERMINAL_TRANSITIONS)
                & ~((step == "withdraw") & scheduled.is_not_null())
            )
            .pipe(_match_earliest, "__suspended", is_suspend, is_resume)
            .pipe(_match_earliest, "__running", is_start | resumes, is_suspend | is_terminal)
            .pipe(
                _match_earliest,
                "__previous",
                is_suspend & running.is_not_null(),
                resumes | (is_terminal & running.is_null()),
            )
            .with_columns(__previous=pl.coalesce(running, previous, index))
            .with_columns(__first=previous.map_batches(_find_roots, pl.get_index_type()))
            .with_columns(__paired=is_start.gather(first) & is_terminal.any().over(first))
        )

    def _merge_executions(self, linked: pl.LazyFrame, schema: pl.Schema) -> pl.LazyFrame:
        """Replace the rows of each execution by one row, with each column's last value."""
        time = pl.col(self.columns.timestamp)
        suspension = pl.when((step == "suspend").gather(previous)).then(
            time - time.gather(previous)
        )
        # Doubling leaves room to put an execution directly after its own start row.
        linked = linked.with_columns(pl.col(ORDER).cast(pl.Int64) * 2, suspension.alias(SUSPENDED))
        aggregations = {name: pl.col(name).last(ignore_nulls=True) for name in schema}
        assert self.columns.transition is not None
        aggregations |= {
            self.columns.transition: pl.col(self.columns.transition).last(),
            self.columns.timestamp: time.first(),
            ORDER: pl.col(ORDER).first() + 1,
            END: time.last(),
            SUSPENDED: pl.col(SUSPENDED).sum(),
        }
        groups = linked.filter(is_paired).group_by(first, maintain_order=True)
        executions = groups.agg(expr.alias(name) for name, expr in aggregations.items())
        is_separate = ~is_paired
        if self.columns.user is not None:
            # An event has one user, so merging another user's row would lose that user.
            user = pl.col(self.columns.user)
            named_user = pl.when(user.cast(pl.String) != "").then(user)
            is_separate |= named_user != named_user.last(ignore_nulls=True).over(first)
        others = linked.filter(is_separate).select(schema.names())
        return pl.concat([executions.drop("__first"), others], how="diagonal")


def _normalize(transition_column: str) -> pl.Expr:
    """Return the transition in lower case. A row with none is a completion."""
    text = pl.col(transition_column).cast(pl.String).str.strip_chars().str.to_lowercase()
    return pl.when(text != "").then(text).otherwise(pl.lit("complete"))


def _number_lanes(rows: pl.LazyFrame, keys: list[str]) -> pl.LazyFrame:
    """Add `lane`, the index of the first row of each run of equal `keys`."""
    row_index = pl.int_range(pl.len())
    has_changed = pl.any_horizontal(pl.col(key).ne_missing(pl.col(key).shift()) for key in keys)
    return rows.with_columns(__lane=pl.when(has_changed).then(row_index).otherwise(0).cum_max())


def _count_in_lane(condition: pl.Expr) -> pl.Expr:
    """Return a running count. A window over many short lanes would take ten times as long."""
    count = condition.cast(pl.Int64).cum_sum()
    return count - count.shift(fill_value=0).gather(lane)


def _match_earliest(
    rows: pl.LazyFrame, name: str, enters: pl.Expr, leaves: pl.Expr
) -> pl.LazyFrame:
    """Treat a state as a queue in each lane. `name` is the index of the row that each exit takes.

    It is null where the queue is empty. The rows must be sorted by lane.
    """
    entry_count, exit_count, matched_count = map(pl.col, ("__entries", "__exits", "__matched"))
    # The deepest deficit so far is the number of exits that found the queue empty. No deficit
    # exceeds its lane's length, so adding the lane's first index restarts the maximum.
    unmatched_count = ((exit_count - entry_count).clip(0) + lane).cum_max() - lane
    is_matched = matched_count > pl.when(index == lane).then(0).otherwise(matched_count.shift())
    entries_before_lane = enters.cum_sum() - entry_count
    entry_number = pl.when(is_matched).then(entries_before_lane + matched_count - 1)
    return (
        rows.with_columns(__entries=_count_in_lane(enters), __exits=_count_in_lane(leaves))
        .with_columns(__matched=exit_count - unmatched_count)
        .with_columns(index.filter(enters).gather(entry_number).alias(name))
    )


def _find_roots(parents: pl.Series) -> pl.Series:
    """Follow parent indices to their roots. Each round doubles the distance covered."""
    while not (grandparents := parents.gather(parents)).equals(parents):
        parents = grandparents
    return parents
