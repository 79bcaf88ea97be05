"""How each large table is partitioned by case."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

from eventlog.compiler.scope import ParentKey, PartitionKey, Scope, encode_key
from eventlog.compiler.sources import CompiledSource
from eventlog.compiler.validator import Validator
from eventlog.model.declarations import ProcessDeclaration, Via


def resolve_partition_keys(
    process: ProcessDeclaration,
    sources: Sequence[CompiledSource],
    tables: dict[str, pl.LazyFrame],
    scope: Scope,
    problems: list[str],
) -> dict[str, PartitionKey]:
    """Return the key of each table or view in `Process.by_case`, and of each source with `saves`.

    A parent comes before its children. The tables of those sources are added to `tables`.
    """
    keys: dict[str, PartitionKey] = {}
    for name, key in process.by_case.items():
        if name not in scope:
            continue
        validator = Validator(f"by_case of {name!r}", scope[name].collect_schema(), problems)
        if not isinstance(key, Via):
            is_prefix = len(key) < len(process.cases.id)
            keys[name] = validator.resolve_case_id("key", key, is_prefix=is_prefix).expr
        elif key.parent not in keys:
            validator.report("parent", f"{key.parent!r} must be a table that comes before it.")
        elif parent_key := _resolve_via(key, validator, scope):
            keys[name] = parent_key
    for source in sources:
        if source.saves and not source.by_case:
            keys |= _partition_source(source, tables, scope)
    return keys


def _resolve_via(via: Via, validator: Validator, scope: Scope) -> ParentKey | None:
    parent = Validator(validator.location, scope[via.parent].collect_schema(), validator.problems)
    key, to = validator.resolve("key", via.key), parent.resolve("to", via.to)
    if pl.Null in (key.dtype, to.dtype):
        return None
    if key.dtype.is_integer() != to.dtype.is_integer():
        validator.report("key", f"expected columns of one type, got {key.dtype} and {to.dtype}.")
    return ParentKey(via.parent, encode_key([key]), encode_key([to]))


def _partition_source(
    source: CompiledSource, tables: dict[str, pl.LazyFrame], scope: Scope
) -> dict[str, PartitionKey]:
    """Headers have their case and changes their header's key, so both partition undeclared."""
    assert source.saves is not None
    case_id, header_columns = source.roles["case_id"].expr, source.header_names.values()
    if not source.is_row_wise or not {*case_id.meta.root_names()} <= {*header_columns}:
        source.is_split = False
        return {}
    headers, changes = f"__headers of {source.name}", f"__changes of {source.name}"
    added = {headers: source.build_headers(scope), changes: scope.resolve(source.table)}
    tables.update(added)
    scope.frames.update(added)
    source.table, source.header_table, source.by_case = changes, headers, True
    source.header_names = {name: name for name in header_columns}
    key = encode_key([(pl.col(name), source.change_schema[name]) for name in source.saves.key])
    return {headers: case_id, changes: ParentKey(headers, key, key)}
