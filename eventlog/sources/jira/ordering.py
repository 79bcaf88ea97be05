"""Order the saves of one issue that have the same timestamp.

Save ids need not follow time: each node of a cluster allocates its own range, and imports assign
new ones. The values do, since each change starts at the value that the previous one set.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import polars as pl

CHAINED_FIELDS = (
    *("status_id", "project_id", "tracker_id", "priority_id"),
    *("assigned_to_id", "due_date"),
)
"""The single-valued standard fields that have a history."""

key, prop_key = pl.col("key"), pl.col("prop_key")


class Change(NamedTuple):
    created: Any
    journal_id: int
    old_value: str | None
    value: str | None


def order_tied_saves(changes: pl.DataFrame, issues: pl.DataFrame) -> dict[int, int]:
    """Return a `sequence` for each save whose id does not give its order, by save id.

    The sequences of tied saves are a permutation of their ids.
    """
    # Python sees only the histories in which the order of ids breaks a chain at a tie.
    chains: dict[tuple[str, Any], dict[str, list[int]]] = defaultdict(dict)
    for issue_key, field, current_value, rows in _find_broken_histories(changes, issues).rows():
        history = [Change(**row) for row in rows]
        for created, save_ids in _iter_tied_chains(history, current_value):
            chains[issue_key, created][field] = save_ids
    sequences: dict[int, int] = {}
    for chains_by_field in chains.values():
        save_ids = _merge_chains(chains_by_field)
        sequences.update(zip(save_ids, sorted(save_ids), strict=True))
    return sequences


def _find_broken_histories(changes: pl.DataFrame, issues: pl.DataFrame) -> pl.DataFrame:
    """Return `key`, `prop_key`, `current_value` and `changes` for the issues to reorder."""
    is_custom = pl.col("property") == "cf"
    history, moment = (key, prop_key), (key, prop_key, "created")
    tied_keys = (
        changes.lazy()
        .filter(pl.col("created").is_duplicated())
        .group_by(moment)
        .agg(is_tied=pl.col("journal_id").min() != pl.col("journal_id").max())
        .filter("is_tied")
        .select(key.unique())
    )
    current_values = (
        issues.lazy()
        .join(tied_keys, "key", "semi")
        .select(key, pl.col(CHAINED_FIELDS).cast(pl.String))
        .unpivot(index="key", variable_name="prop_key", value_name="current_value")
    )
    value = pl.col("value")
    is_last = pl.col("id") == pl.col("id").last().over(history)
    is_broken = (
        pl.when(is_last)
        .then(~is_custom & value.ne_missing(pl.col("current_value")))
        .otherwise(value.ne_missing(pl.col("old_value").shift(-1).over(history)))
    )
    return (
        changes.lazy()
        .join(tied_keys, "key", "semi")
        .filter(is_custom | prop_key.is_in(CHAINED_FIELDS))
        .join(current_values, ["key", "prop_key"], "left")
        .sort("created", "journal_id", "id")
        .with_columns(is_broken=is_broken)
        .filter(pl.col("is_broken").any().over(key))
        .group_by(*history, maintain_order=True)
        .agg(pl.col("current_value").first(), changes=pl.struct(Change._fields))
        .collect(engine="in-memory")
    )


def _iter_tied_chains(
    history: Sequence[Change], current_value: str | None
) -> Iterator[tuple[Any, list[int]]]:
    """Yield each timestamp whose changes of one field form a chain, with the chain's save ids."""
    next_value = current_value
    for created, group in groupby(reversed(history), lambda change: change.created):
        changes = [*group][::-1]
        chain = _find_chain(changes, next_value)
        if len(chain) > 1:
            yield created, [*dict.fromkeys(change.journal_id for change in chain)]
        next_value = (chain or changes)[0].old_value


def _find_chain(changes: Sequence[Change], next_value: str | None) -> list[Change]:
    """Return `changes` so that each starts where the previous one ended, or else an empty list.

    This is an Eulerian path, built from its end by Hierholzer's algorithm. If the changes form a
    cycle, it ends at `next_value`, the value that the field is known to have afterwards.
    """
    incoming = defaultdict(list)
    for change in changes:
        incoming[change.value].append(change)
    surplus = Counter(c.value for c in changes) - Counter(c.old_value for c in changes)
    end_value = next(iter(surplus), next_value if next_value in incoming else changes[-1].value)
    chain: list[Change] = []
    stack: list[Change] = []
    while stack or incoming[end_value]:
        if candidates := incoming[stack[-1].old_value if stack else end_value]:
            stack.append(candidates.pop())
        else:
            chain.append(stack.pop())
    is_connected = all(first.value == second.old_value for first, second in pairwise(chain))
    return chain if is_connected and len(chain) == len(changes) else []


def _merge_chains(chains_by_field: dict[str, list[int]]) -> list[int]:
    """Return an order of the saves that satisfies every chain, or else that of the status."""
    sorter: TopologicalSorter[int] = TopologicalSorter()
    for save_ids in chains_by_field.values():
        for previous_id, save_id in pairwise(save_ids):
            sorter.add(save_id, previous_id)
    try:
        return [*sorter.static_order()]
    except CycleError:
        return chains_by_field.get("status_id", [])
