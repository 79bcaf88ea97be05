"""Fix versions and components: sets, of which an item adds or removes one member.

The tracker's tables have one id per field. A set of one member has that member's id, and a larger
set gets a negative id, whose name lists the members.
"""

from __future__ import annotations

from typing import NamedTuple

import polars as pl

from eventlog.sources.jira.changes import CHANGE_ORDER

INITIAL_STEP, CURRENT_STEP = 0, -1
"""An issue's changes are the steps from 1. These stand for its first set and its current one."""

key, step = pl.col("key"), pl.col("step")
member, is_member = pl.col("member"), pl.col("is_member")


class EncodedSets(NamedTuple):
    changes: pl.DataFrame
    """With the ids of the whole sets as `old_value` and `value`."""
    current_ids: pl.DataFrame
    """The `key` of each issue whose set is not empty, and the set's `id`."""
    lookup: pl.DataFrame


def encode_sets(changes: pl.DataFrame, current_members: pl.DataFrame) -> EncodedSets:
    """Encode one field. `current_members` has each member's issue `key`, `id` and `name`."""
    if changes.is_empty() and current_members.is_empty():
        return EncodedSets(
            changes,
            pl.DataFrame(schema={"key": pl.String, "id": pl.Int64}),
            pl.DataFrame(schema={"id": pl.Int64, "name": pl.String}),
        )
    steps = changes.sort(CHANGE_ORDER).with_columns(step=pl.int_range(1, pl.len() + 1))
    edits = _list_edits(steps)
    current = current_members.select(
        key, step=pl.lit(CURRENT_STEP, pl.Int64), member="id", name="name"
    )
    names = pl.concat([edits["member", "name"], current["member", "name"]])
    names = names.unique("member", keep="last")
    sets = (
        pl.concat([_replay_edits(steps, edits, current), current.drop("name")])
        .join(names, "member")
        .sort("name", member)
        .group_by(key, step)
        .agg(members=member.str.join(","), name=pl.col("name").str.join(", "))
    )
    lookup = (
        pl.concat([names.select(members=member, name="name"), sets["members", "name"]])
        .unique("members")
        .sort("members")
        .with_columns(
            id=pl.col("members").cast(pl.Int64, strict=False).fill_null(-1 - pl.int_range(pl.len()))
        )
    )
    set_ids = sets.join(lookup, "members").select(key, step, "id")
    return EncodedSets(
        _replace_values(steps, set_ids).select(changes.columns),
        set_ids.filter(step == CURRENT_STEP).drop("step"),
        lookup["id", "name"],
    )


def _list_edits(steps: pl.DataFrame) -> pl.DataFrame:
    """Return each addition and removal of a `member` in order, with `is_member` after it."""
    removals = steps.select(key, step, member="old_value", name="fromString", is_member=False)
    additions = steps.select(key, step, member="value", name="toString", is_member=True)
    return pl.concat([removals, additions]).drop_nulls("member").sort(step, is_member)


def _list_states(steps: pl.DataFrame) -> pl.DataFrame:
    """Return the `key` and `step` of each state of a set: the initial one, and one per change."""
    initial = steps.select(key.unique()).with_columns(step=pl.lit(INITIAL_STEP, pl.Int64))
    return pl.concat([initial, steps.select(key, step)])


def _replay_edits(steps: pl.DataFrame, edits: pl.DataFrame, current: pl.DataFrame) -> pl.DataFrame:
    """Return the `key`, `step` and `member` of every member in every state."""
    # An initial member is one that its first edit removes, or a current one that has no edit.
    first_edits = edits.unique(["key", "member"], keep="first")
    initial = pl.concat(
        [
            current.select(key, member, was_member=True),
            first_edits.select(key, member, was_member=~is_member),
        ]
    ).unique(["key", "member"], keep="last")
    last_edits = edits.drop("name").unique(["step", "member"], keep="last")
    return (
        _list_states(steps)
        .join(initial, "key")
        .join(last_edits, ["key", "step", "member"], "left")
        .sort(step)
        .filter(is_member.forward_fill().over(key, member).fill_null(pl.col("was_member")))
        .select(key, step, member)
    )


def _replace_values(steps: pl.DataFrame, set_ids: pl.DataFrame) -> pl.DataFrame:
    """Return `steps` with set ids as values. The first change of a save has its whole effect."""
    value = pl.col("value")
    values = (
        _list_states(steps)
        .join(
            set_ids.select(key, step, value=pl.col("id").cast(pl.String)), ["key", "step"], "left"
        )
        .join(steps["step", "journal_id"], "step", "left")
        .sort(key, step)
        .select(key, step, value.last().over(key, "journal_id"))
        .with_columns(old_value=value.shift())
    )
    return steps.drop("old_value", "value").join(values, ["key", "step"])
